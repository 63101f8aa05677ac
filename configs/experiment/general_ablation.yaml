# @package _global_
# `general` from scratch for a fixed time, to compare its parts. docs/shading.md lists the variants.
defaults:
  - general
shipped: null
rounds: [training]
mix: {traced_scenes: 15, traced_redecorated: 50, traced_objects: 5, objects: 12, scenes: 12, posters: 6}
views: 1120
train:
  steps: 1000000
  minutes: 20
  batch_size: 4
  learning_rate: 1e-3
  validate_every: 1000000
