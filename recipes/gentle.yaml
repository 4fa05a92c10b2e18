# For models with little to spare: many classes, small objects, or few pictures to learn from.
version: 1
steps:
  - prune: {speedup: 1.3, limit: 0.4}
  - recover: {rate: 0.002}
