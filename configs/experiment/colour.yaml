# @package _global_
# The shipped colour denoiser.
defaults:
  - grey
channels: 3
stage: {refined_regressors: true}
noise: {white: 0.55, camera: 0.33, real: 0.12}
