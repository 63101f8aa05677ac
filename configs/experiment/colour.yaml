# @package _global_
# The colour denoiser: the grey one's recipe, starting from its weights. With init=null it starts from scratch.
defaults:
  - grey
channels: 3
init: grey
train:
  steps: 4200
  learning_rate: 0.0014
  validate_every: 4200
gauge_train:
  steps: 2400
gauge_noise:
  monochrome: 0.09
  colour_screens: 0.08
