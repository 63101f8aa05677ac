# @package _global_
# A grey denoiser at one noise level, for a fixed time on a GPU. docs/denoising.md lists the variants.
defaults:
  - override /data: bsd
kind: learned_denoising
noise: {white: 1, camera: 0, real: 0, lowest_sigma: 25, highest_sigma: 25}
stage: {widths: [48, 96, 160], blocks: [2, 3, 3], solver_steps: 5}
sigmas: [25]
bulk: 64
train:
  steps: 1000000
  minutes: 1.2
  batch_size: 48
  learning_rate: 0.004
  weight_decay: 0.05
  warmup_steps: 30
  log_every: 200
  validate_every: 4000
  checkpoint_seconds: 60
  accelerate: true
