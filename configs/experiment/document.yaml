# @package _global_
# The shipped `document` model: generated pages alone.
defaults:
  - override /data: generated

kind: learned_shading
shipped: document
subject: page
mix: {pages: 1, measured: 0}
fine:
  widths: [32, 48, 64, 64, 64]
  blocks: [1, 2, 2, 2, 2]
  solver_steps: 5
  preconditioner: spectral
  feature_gain: 2
bound_weights: true
crop: 256
bulk: 8
train:
  steps: 4000
  batch_size: 4
  learning_rate: 3e-3
  weight_decay: 0.1
  momentum: 0.85
  expert_speed: 3
  warmup_steps: 50
  log_every: 100
  validate_every: 1000
  checkpoint_seconds: 60
  accelerate: true
