# @package _global_
# The paper's table and its three criteria, beside a learned descriptor on the same images.
# Add data=real_paper for photographs of paper, or data=mit for the MIT objects, each over both folds.
defaults:
  - shading
  - _self_

compare: [basic, lorentzian, classification, learned]
both_folds: true
boost:
  n_experts: 1000
  samples: 300000
train:
  steps: 160
  validate_every: 80
