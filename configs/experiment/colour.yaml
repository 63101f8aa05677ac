# @package _global_
# A colour denoiser, by the same recipe as the grey one.
defaults:
  - grey
channels: 3
