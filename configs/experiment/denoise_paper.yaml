# @package _global_
# The paper's denoising protocol: 64 Berkeley photos, σ = 10, and 2,400 experts.
defaults:
  - denoise
  - override /data: bsd_paper
  - _self_

boost:
  n_experts: 2400
  samples: 600000
