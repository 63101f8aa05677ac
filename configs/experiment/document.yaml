# @package _global_
# The shipped `document` model: generated pages alone. Needs a GPU.
defaults:
  - override /data: generated

kind: learned_shading
shipped: document
subject: page
mix: {pages: 1, measured: 0}
fine:
  widths: [48, 64, 96, 128, 96]
  blocks: [2, 4, 3, 2, 2]
  solver_steps: 6
  preconditioner: spectral
crop: 320
bulk: 32
train:
  steps: 4434
  batch_size: 8
  learning_rate: 2e-3
  weight_decay: 0.05
  warmup_steps: 50
  log_every: 100
  validate_every: 4000
  checkpoint_seconds: 60
  accelerate: true
