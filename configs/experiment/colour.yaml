# @package _global_
# The first phase of the shipped colour denoiser; colour_further is the second.
defaults:
  - grey
channels: 3
noise: {white: 0.66, camera: 0.24, real: 0.10}
train: {steps: 12000}
