# @package _global_
# What `experiment=shading_paper` changes for `data=mit`. Eight objects are easy to overfit.
data:
  all_lights: true
contrast_jitter: 0.3
boost:
  n_experts: 300
  shared_prototypes: true
  bandwidth: 200
  samples: 200000
  random_share: 0.8
  ridge: 30
train:
  steps: 120
  validate_every: 120
