# @package _global_
# The second phase of the shipped grey denoiser. First run experiment=grey with hydra.run.dir=first_phase.
defaults:
  - grey
init: first_phase/model.safetensors
seed: 1
train: {steps: 21000, learning_rate: 0.0012}
