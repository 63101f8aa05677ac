# @package _global_
# Adapt a shipped denoiser to your own pairs, on a CPU. For grey images, add channels=1.
defaults:
  - override /data: folder
kind: learned_denoising
channels: 3
from_shipped: true
crop: 64
train:
  steps: 300
  batch_size: 8
  learning_rate: 0.0003
  validate_every: 150
