# About 3x the speed with no search, for a detector that is known to have that much to spare.
# Pruning in rounds, with a little recovery between them, loses far less than pruning at once.
version: 1
steps:
  - ghost
  - restructure: {speedup: 2.1}
  - prune: {speedup: 2.1, limit: 0.6}
  - recover: {share: 0.08}
  - prune: {speedup: 2.8, limit: 0.75}
  - recover: {share: 0.15, rate: 0.01}
  - prune: {speedup: 3.4, limit: 0.85}
  - recover: {rate: 0.012}
