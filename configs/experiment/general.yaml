# @package _global_
# The shipped `general` model, from scratch. Train it with data=renders data.root=DIR; MIT only scores it.
defaults:
  - override /data: mit

kind: learned_shading
shipped: general
fine:
  widths: [32, 64, 96, 128, 128]
  blocks: [1, 2, 4, 4, 2]
  regressors: 6
  solver_steps: 6
  preconditioner: spectral
bulk: 12
mix: {traced_scenes: 54, traced_objects: 12, objects: 18, scenes: 16, measured: 0, takes: 2}
crop: 128
views: 480
train:
  steps: 3600
  batch_size: 6
  learning_rate: 2e-3
  weight_decay: 0.1
  momentum: 0.85
  expert_speed: 5
  warmup_steps: 50
  log_every: 100
  validate_every: 600
  checkpoint_seconds: 60
  accelerate: true
