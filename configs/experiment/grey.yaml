# @package _global_
# The shipped grey denoiser.
defaults:
  - override /data: bsd
kind: learned_denoising
channels: 1
stage: {widths: [48, 96, 160], blocks: [2, 3, 3], solver_steps: 5}
noise: {white: 0.84, camera: 0.12, real: 0.04}
crop: 96
bulk: 64
train:
  steps: 30000
  batch_size: 48
  learning_rate: 0.002
  weight_decay: 0.05
  warmup_steps: 100
  log_every: 200
  validate_every: 10000
  checkpoint_seconds: 60
  accelerate: true
