# @package _global_
# The grey denoiser at one noise level, for a fixed time. docs/models.md lists the variants.
defaults:
  - grey
noise: {white: 1, camera: 0, real: 0, lowest_sigma: 25, highest_sigma: 25}
stage: {solver_steps: 5, refined_regressors: true}
sigmas: [25]
train: {steps: 1000000, minutes: 1.2, batch_size: 48, learning_rate: 0.004, warmup_steps: 30}
