# @package _global_
# The second phase of the shipped colour denoiser. To repeat it, give the model of experiment=colour as init.
defaults:
  - grey_further
channels: 3
noise: {white: 0.72, camera: 0.20, real: 0.08}
train: {steps: 14000}
