# @package _global_
# The paper's denoising protocol: 64 Berkeley photos, σ = 10, 2,400 experts, and gradients for α alone.
defaults:
  - denoise
  - override /data: bsd_paper
  - _self_

crop_size: 64
refine_experts: false
boost:
  n_experts: 2400
  bandwidth: 384
  samples: 600000
train:
  steps: 60
  learning_rate: 0.05
  warmup_steps: 0
  validate_every: 30
