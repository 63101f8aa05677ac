# @package _global_
# The shipped `guided` model: `general`, trained on with a guide. Train it with data=renders data.root=DIR.
defaults:
  - override /data: mit

kind: learned_shading
shipped: guided
# The shipped model starts from only six of its rounds: see docs/shading.md.
base: general
add_guide: 128
bulk: 6
mix:
  traced_scenes: 14
  traced_redecorated: 48
  traced_objects: 4
  objects: 12
  packets: 9
  scenes: 7
  posters: 6
  measured: 0
  takes: 1
crop: 160
views: 1520
solver_steps: 6
train: &train
  steps: 3600
  batch_size: 8
  learning_rate: 9e-4
  weight_decay: 0.1
  momentum: 0.85
  expert_speed: 2
  warmup_steps: 50
  log_every: 100
  validate_every: 10000
  checkpoint_seconds: 60
  accelerate: true
further:
  second:
    mix:
      traced_scenes: 10
      traced_redecorated: 44
      traced_objects: 4
      objects: 16
      packets: 11
      scenes: 7
      posters: 8
      measured: 0
      takes: 1
    crop: 224
    views: 1520
    train:
      <<: *train
      steps: 480
      batch_size: 6
      learning_rate: 3e-4
  # The views past the first 1,640 are mostly homes, whose colour schemes tint the light.
  third:
    mix:
      traced_scenes: 18
      traced_matched: 50
      traced_objects: 3
      objects: 11
      packets: 8
      scenes: 4
      posters: 6
      measured: 0
      takes: 1
    crop: 160
    views: 3000
    solver_steps: 6
    train:
      <<: *train
      steps: 3600
      learning_rate: 8e-4
  fourth:
    mix:
      traced_scenes: 14
      traced_matched: 42
      traced_objects: 4
      objects: 16
      packets: 11
      scenes: 5
      posters: 8
      measured: 0
      takes: 1
    crop: 224
    views: 3000
    solver_steps: 6
    train:
      <<: *train
      steps: 480
      batch_size: 6
      learning_rate: 2e-4
  converged:
    solver_steps: 10
    train: {steps: 0}
