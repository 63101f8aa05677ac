# @package _global_
# The first phase of the shipped grey denoiser; grey_further is the second.
defaults:
  - override /data: bsd
kind: learned_denoising
channels: 1
stage: {widths: [48, 96, 128], blocks: [2, 3, 2], solver_steps: 5, feature_gain: 12}
noise: {white: 0.88, camera: 0.09, real: 0.03}
crop: 96
bulk: 8
train:
  steps: 13000
  batch_size: 12
  learning_rate: 0.002
  weight_decay: 0.15
  momentum: 0.85
  expert_speed: 3
  warmup_steps: 50
  log_every: 200
  validate_every: 4000
  checkpoint_seconds: 60
  accelerate: true
