# @package _global_
# The shipped grey denoiser.
defaults:
  - override /data: bsd
kind: learned_denoising
channels: 1
stage: {widths: [48, 96, 160], blocks: [2, 3, 3], solver_steps: 6, refined_regressors: false}
noise: {white: 0.84, camera: 0.12, real: 0.04}
crop: 96
bulk: 64
train:
  steps: 20000
  batch_size: 64
  learning_rate: 0.003
  weight_decay: 0.05
  warmup_steps: 100
  log_every: 200
  validate_every: 10000
  checkpoint_seconds: 60
  accelerate: true
