# @package _global_
# The colour denoiser: the grey one's recipe, after that recipe's first two rounds in grey.
defaults:
  - grey
  - /parts@grey: denoiser_start
channels: 3
train:
  steps: 4200
  learning_rate: 0.0014
  validate_every: 4200
gauge_train:
  steps: 2400
gauge_noise:
  monochrome: 0.09
  colour_screens: 0.08
further:
  second:
    noise:
      white: 0.27
      camera: 0.23
      real: 0.24
      photons: 0.04
      microscope: 0.02
      grain: 0.03
      banding: 0.03
      hot_pixels: 0.01
      uneven: 0.02
      stars: 0.015
      none: 0.02
      rulings: 0.01
      colour_screens: 0.02
      monochrome: 0.015
    train:
      steps: 11200
      validate_every: 11200
  third:
    noise:
      white: 0.26
      camera: 0.14
      in_camera: 0.15
      real: 0.16
      overlaid: 0.09
      photons: 0.03
      microscope: 0.02
      grain: 0.025
      banding: 0.025
      hot_pixels: 0.01
      uneven: 0.02
      stars: 0.015
      none: 0.02
      rulings: 0.01
      colour_screens: 0.015
      monochrome: 0.01
    train:
      steps: 8000
      validate_every: 8000
  fourth:
    # The zeros keep out kinds that the grey rounds of these names would hand down.
    noise: &cameras
      white: 0.24
      camera: 0.12
      in_camera: 0.16
      real: 0.20
      overlaid: 0.11
      photons: 0.025
      microscope: 0.015
      few_photons: 0
      grain: 0.02
      compressed: 0
      banding: 0.02
      hot_pixels: 0.01
      uneven: 0.015
      stars: 0.01
      none: 0.02
      rulings: 0.01
      colour_screens: 0.015
      monochrome: 0.01
      graphics: 0.1
    train:
      steps: 7000
  fifth:
    noise:
      <<: *cameras
      grain: 0.03
    train:
      steps: 8000
