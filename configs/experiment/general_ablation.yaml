# @package _global_
# `general`'s network with new experts, trained for a fixed time. docs/shading.md lists the variants.
defaults:
  - general
shipped: null
network_from: general
rounds: [training]
mix: {traced_scenes: 15, traced_redecorated: 50, traced_objects: 5, objects: 12, scenes: 12, posters: 6}
views: 1120
train:
  steps: 1000000
  minutes: 36
  batch_size: 4
  learning_rate: 5e-4
  validate_every: 1000000
