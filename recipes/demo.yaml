# `compress demo`: one round of each main pass, short enough to watch.
version: 1
steps:
  - ghost
  - activation
  - stem
  - prune: {speedup: 2.5}
  - recover: {steps: 1200, rate: 0.01}
