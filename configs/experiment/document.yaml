# @package _global_
# The shipped `document` model, from scratch, on generated pages and open photos alone.
defaults:
  - override /data: open

kind: learned_shading
shipped: document
subject: page
mix: &mix {pages: 1, measured: 0, takes: 4}
fine:
  widths: [32, 64, 96, 128, 96]
  blocks: [2, 2, 3, 2, 2]
  bandwidth: 1
  regressors: 6
  solver_steps: 6
  preconditioner: spectral
# Small pictures teach more in the same time, so most steps are taken on them.
crop: 160
bulk: 8
train:
  steps: 5000
  batch_size: 8
  learning_rate: 1.4e-3
  weight_decay: 0.1
  momentum: 0.85
  expert_speed: 2
  warmup_steps: 50
  log_every: 100
  validate_every: 2000
  checkpoint_seconds: 60
  accelerate: true
further:
  second:
    mix: *mix
    crop: 320
    train:
      steps: 1100
      batch_size: 4
      learning_rate: 6e-4
      weight_decay: 0.1
      momentum: 0.85
      expert_speed: 2
      warmup_steps: 50
      log_every: 100
      validate_every: 2000
      checkpoint_seconds: 60
      accelerate: true
