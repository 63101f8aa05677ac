# @package _global_
# Reproduces intrinsic_torch/weights/auxiliary/light.safetensors, the network that tells a fixed camera's light from its content.
defaults:
  - override /data: open

kind: foreground
train:
  steps: 15000
  batch_size: 16
  learning_rate: 0.004
  weight_decay: 0.03
  momentum: 0.9
  warmup_steps: 50
  log_every: 100
  validate_every: 2000
  checkpoint_seconds: 60
