# @package _global_
# The paper's table and its three criteria. Add data=mit for the MIT objects, over both folds.
defaults:
  - shading
  - _self_

compare: [basic, lorentzian, classification]
both_folds: true
boost:
  n_experts: 1000
  samples: 400000
crop_size: 127
train:
  steps: 300
  validate_every: 50
