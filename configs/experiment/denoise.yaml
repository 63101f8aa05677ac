# @package _global_
# A quick version of the paper's denoiser. It trains the shipped `denoise_small`.
defaults:
  - override /data: photos

kind: paper_denoising
crop_size: 64
boost:
  n_experts: 300
  shared_prototypes: true
  random_share: 0.9  # the largest errors are mostly just the largest noise
train:
  steps: 60
  batch_size: 4
  learning_rate: 0.05
  warmup_steps: 0
  validate_every: 30
