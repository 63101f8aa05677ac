# @package _global_
# A grey denoiser for every kind of noise, from scratch, on open and generated data alone.
defaults:
  - /parts@_global_: denoiser_start
  - override /data: open
kind: learned_denoising
channels: 1
stage: {widths: [32, 64, 128], blocks: [2, 4, 3], solver_steps: 5, feature_gain: 12}
gauge_width: 32
local_gauge: true
crop: 96
bulk: 16
crops_of_each_kind: 24
further:
  second:
    noise:
      white: 0.38
      camera: 0.12
      real: 0.10
      photons: 0.10
      microscope: 0.07
      few_photons: 0.01
      grain: 0.04
      compressed: 0.02
      banding: 0.04
      hot_pixels: 0.02
      uneven: 0.025
      stars: 0.02
      none: 0.03
      rulings: 0.015
      graphics: 0.11
    train:
      steps: 9600
      batch_size: 12
      learning_rate: 0.0014
      weight_decay: 0.1
      momentum: 0.85
      expert_speed: 3
      warmup_steps: 100
      log_every: 200
      validate_every: 9600
      checkpoint_seconds: 60
      accelerate: true
  third:
    noise:
      white: 0.40
      camera: 0.12
      real: 0.04
      overlaid: 0.04
      photons: 0.10
      microscope: 0.09
      few_photons: 0.01
      grain: 0.04
      compressed: 0.02
      banding: 0.03
      hot_pixels: 0.015
      uneven: 0.03
      stars: 0.02
      none: 0.025
      rulings: 0.01
      graphics: 0.1
    train:
      steps: 10400
      batch_size: 12
      learning_rate: 0.0009
      weight_decay: 0.08
      momentum: 0.85
      expert_speed: 2
      warmup_steps: 100
      log_every: 200
      validate_every: 10400
      checkpoint_seconds: 60
      accelerate: true
  fourth:
    noise: &late_noise
      white: 0.44
      camera: 0.10
      real: 0.03
      overlaid: 0.03
      photons: 0.10
      microscope: 0.11
      few_photons: 0.01
      grain: 0.035
      compressed: 0.02
      banding: 0.025
      hot_pixels: 0.015
      uneven: 0.03
      stars: 0.02
      none: 0.025
      rulings: 0.01
      graphics: 0.1
    train: &late
      steps: 9000
      batch_size: 12
      learning_rate: 0.0005
      weight_decay: 0.05
      momentum: 0.85
      expert_speed: 2
      warmup_steps: 100
      log_every: 200
      validate_every: 100000
      checkpoint_seconds: 60
      accelerate: true
  fifth:
    noise: *late_noise
    train:
      <<: *late
      steps: 10000
      learning_rate: 0.0004
