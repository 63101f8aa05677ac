# @package _global_
# The shipped `general` model, from scratch. Train it with data=renders data.root=DIR; MIT only scores it.
defaults:
  - override /data: mit

kind: learned_shading
shipped: general
fine:
  widths: [32, 64, 96, 128, 96]
  blocks: [2, 2, 3, 2, 2]
  bandwidth: 1
  regressors: 6
  solver_steps: 6
  preconditioner: spectral
bulk: 6
# Small pictures teach more in the same time, so most steps are taken on them.
mix: {traced_scenes: 50, traced_objects: 8, objects: 20, scenes: 22, measured: 0, takes: 1}
crop: 128
views: 984
train:
  steps: 6600
  batch_size: 12
  learning_rate: 1.4e-3
  weight_decay: 0.1
  momentum: 0.85
  expert_speed: 2
  warmup_steps: 50
  log_every: 100
  validate_every: 1100
  checkpoint_seconds: 60
  accelerate: true
further:
  second:
    mix:
      traced_scenes: 14
      traced_grainy: 30
      traced_objects: 4
      objects: 22
      scenes: 16
      posters: 14
      measured: 0
      takes: 1
    crop: 192
    views: 984
    train: &later
      steps: 700
      batch_size: 8
      learning_rate: 4e-4
      weight_decay: 0.1
      momentum: 0.85
      expert_speed: 2
      log_every: 100
      validate_every: 1000
      checkpoint_seconds: 60
      accelerate: true
  third:
    mix: &redecorated
      traced_scenes: 15
      traced_redecorated: 50
      traced_objects: 5
      objects: 12
      scenes: 12
      posters: 6
      measured: 0
      takes: 1
    crop: 128
    views: 1120
    solver_steps: 6
    train:
      <<: *later
      steps: 2900
      batch_size: 12
      learning_rate: 1e-3
      warmup_steps: 50
      validate_every: 10000
  fourth:
    mix: *redecorated
    crop: 192
    views: 1120
    train:
      <<: *later
      steps: 1000
      learning_rate: 3e-4
  # The two rounds above teach hard shadows, and dark print is then mistaken for them.
  fifth:
    mix:
      traced_scenes: 6
      traced_redecorated: 36
      traced_objects: 4
      objects: 30
      scenes: 8
      posters: 16
      measured: 0
      takes: 1
    crop: 192
    views: 1120
    solver_steps: 6
    train:
      <<: *later
      steps: 300
      learning_rate: 2e-4
  sixth:
    mix:
      traced_scenes: 6
      traced_redecorated: 42
      traced_objects: 4
      objects: 18
      packets: 13
      scenes: 7
      posters: 10
      measured: 0
      takes: 1
    crop: 192
    views: 1120
    solver_steps: 6
    train:
      <<: *later
      steps: 2400
      learning_rate: 5e-4
      warmup_steps: 50
      validate_every: 10000
  # The views past the first 1,640 are mostly homes, whose colour schemes tint the light.
  seventh:
    mix:
      traced_scenes: 16
      traced_matched: 50
      traced_objects: 3
      objects: 12
      packets: 9
      scenes: 4
      posters: 6
      measured: 0
      takes: 1
    crop: 128
    views: 3000
    solver_steps: 6
    train:
      <<: *later
      steps: 4200
      batch_size: 12
      learning_rate: 9e-4
      warmup_steps: 50
      validate_every: 10000
  eighth:
    mix:
      traced_scenes: 10
      traced_matched: 42
      traced_objects: 4
      objects: 17
      packets: 13
      scenes: 5
      posters: 9
      measured: 0
      takes: 1
    crop: 192
    views: 3000
    solver_steps: 6
    train:
      <<: *later
      steps: 1000
      learning_rate: 3e-4
      warmup_steps: 50
      validate_every: 10000
  converged:
    solver_steps: 10
    train: {steps: 0}
