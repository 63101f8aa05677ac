# @package _global_
# Reproduces intrinsic_torch/scene/segmenter.safetensors, the network behind Scene.foreground.
defaults:
  - override /data: photos

kind: foreground
train:
  steps: 4000
  batch_size: 16
  learning_rate: 0.006
  weight_decay: 0.01
