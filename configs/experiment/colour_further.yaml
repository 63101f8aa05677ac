# @package _global_
# The second phase of the shipped colour denoiser. First run experiment=colour with hydra.run.dir=first_phase.
defaults:
  - grey_further
channels: 3
noise: {white: 0.72, camera: 0.20, real: 0.08}
train: {steps: 14000}
