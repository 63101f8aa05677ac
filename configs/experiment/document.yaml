# @package _global_
# A page model like `document`, from scratch, on generated pages and open photos alone.
defaults:
  - override /data: open

kind: learned_shading
shipped: document
subject: page
mix: {pages: 1, measured: 0}
fine:
  widths: [48, 64, 96, 128, 96]
  blocks: [2, 4, 3, 2, 2]
  solver_steps: 6
  preconditioner: spectral
crop: 288
bulk: 8
train:
  steps: 12000
  batch_size: 4
  learning_rate: 8e-4
  weight_decay: 0.1
  momentum: 0.85
  expert_speed: 5
  warmup_steps: 50
  log_every: 100
  validate_every: 4000
  checkpoint_seconds: 60
  accelerate: true
