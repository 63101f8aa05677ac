# @package _global_
# The shipped `general` model: generated objects and scenes, and fold 1 of MIT. Needs a GPU.
defaults:
  - override /data: mit

kind: learned_shading
shipped: general
data: {fold: 1, all_lights: true}
mix: {objects: 28, scenes: 34, measured: 4, recoloured: 12, repainted: 22}
fine:
  widths: [48, 64, 96, 128, 96]
  blocks: [2, 4, 3, 2, 2]
  solver_steps: 6
  preconditioner: spectral
crop: 256
bulk: 32
train:
  steps: 7054
  batch_size: 12
  learning_rate: 1.2e-3
  weight_decay: 0.05
  warmup_steps: 50
  log_every: 100
  validate_every: 4000
  checkpoint_seconds: 60
  accelerate: true
