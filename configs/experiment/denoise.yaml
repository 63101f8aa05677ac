# @package _global_
# The paper's denoiser with few experts, refined by gradients. It trains the shipped `denoise_small`.
defaults:
  - override /data: photos

kind: paper_denoising
crop_size: 48
refine_experts: true
boost:
  n_experts: 80
  bandwidth: 300
  samples: 100000
  shared_prototypes: true
  random_share: 0.9  # the largest errors are mostly just the largest noise
train:
  steps: 700
  batch_size: 4
  learning_rate: 0.008
  warmup_steps: 5
  validate_every: 350
