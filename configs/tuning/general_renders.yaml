# @package _global_
# What `experiment=general` changes for `data=renders`: open and generated data alone, at a size for a CPU.
mix:
  traced_scenes: 58
  traced_objects: 18
  objects: 16
  scenes: 8
  measured: 0
  recoloured: 0
  repainted: 0
  takes: 2
crop: 192
bulk: 12
train:
  steps: 16000
  batch_size: 4
  learning_rate: 1e-3
  weight_decay: 0.1
  momentum: 0.85
  expert_speed: 5
  validate_every: 2000
