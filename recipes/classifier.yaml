# For detectors, and for models whose outputs compress does not know. About 3x the speed.
version: 1
steps:
  - ghost
  - activation
  - stem
  - prune: {speedup: 2.2, limit: 0.65}
  - recover: {share: 0.15, rate: 0.005}
  - prune: {speedup: 3.2, limit: 0.85}
  - recover
