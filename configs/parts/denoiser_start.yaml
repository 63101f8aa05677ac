# The first two rounds of the shipped denoisers: the whole model, and then its gauge.
noise:
  white: 0.30
  camera: 0.17
  real: 0.16
  photons: 0.11
  grain: 0.05
  compressed: 0.03
  banding: 0.06
  hot_pixels: 0.02
  uneven: 0.03
  stars: 0.03
  none: 0.04
  graphics: 0.13
train:
  steps: 9600
  batch_size: 12
  learning_rate: 0.002
  weight_decay: 0.15
  momentum: 0.85
  expert_speed: 3
  warmup_steps: 50
  log_every: 200
  validate_every: 2400
  checkpoint_seconds: 60
  accelerate: true
gauge_noise:
  white: 0.17
  camera: 0.1
  real: 0.17
  photons: 0.08
  few_photons: 0.13
  grain: 0.04
  compressed: 0.03
  banding: 0.04
  hot_pixels: 0.02
  uneven: 0.02
  stars: 0.03
  none: 0.1
  rulings: 0.08
  graphics: 0.27
gauge_train:
  steps: 3000
  batch_size: 24
  learning_rate: 0.002
  weight_decay: 0.05
  momentum: 0.85
  log_every: 100
  validate_every: 500
  checkpoint_seconds: 60
