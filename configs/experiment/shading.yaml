# @package _global_
# A quick version of the paper's shading estimator. It trains the shipped `shading_small`.
defaults:
  - override /data: paper

kind: paper_shading
compare: [basic]
crop_size: 96
boost:
  n_experts: 400
  bandwidth: 60
  samples: 200000
  random_share: 0.5
  ridge: 2
train:
  steps: 100
  batch_size: 4
  learning_rate: 0.1
  warmup_steps: 0
  validate_every: 50
