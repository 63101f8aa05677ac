# @package _global_
# `general`, fine-tuned on one fold of MIT and scored on the other. MIT is for research, so this is not shipped.
defaults:
  - override /data: mit

kind: learned_shading
from_shipped: true
shipped: general
data: {all_lights: true}
mix: {objects: 12, packets: 8, measured: 15, recoloured: 35, repainted: 30, takes: 1}
crop: 160
solver_steps: 6
train:
  steps: 3000
  batch_size: 4
  learning_rate: 1e-3
  weight_decay: 0.05
  momentum: 0.85
  expert_speed: 2
  log_every: 50
  validate_every: 500
  checkpoint_seconds: 60
  accelerate: true
further:
  converged:
    solver_steps: 10
    train: {steps: 0}
