# @package _global_
# Adapt `general` to your own image and shading pairs, on a CPU. For pages, add init=document.
defaults:
  - override /data: folder

kind: learned_shading
shipped: general
from_shipped: true
crop: 128
train:
  steps: 300
  batch_size: 4
  learning_rate: 3e-4
  validate_every: 150
