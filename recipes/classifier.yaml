# The default for classifiers, whose wide layers lose far less to a low rank than to missing channels.
# Aims at 2.5x the speed. Each `factorise` finds the best basis anew for what the last round left.
version: 1
steps:
  - activation
  - stem
  - factorise
  - prune: {speedup: 1.8, limit: 0.55}
  - factorise
  - prune: {speedup: 2.25, limit: 0.7}
  - recover: {share: 0.2, rate: 0.003, batch: 16}
  - factorise
  - prune: {speedup: 2.65, limit: 0.8}
  - recover: {rate: 0.004, batch: 16}
  - head
