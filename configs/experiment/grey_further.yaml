# @package _global_
# The second phase of the shipped grey denoiser. To repeat it, give the model of experiment=grey as init.
defaults:
  - grey
from_shipped: true
seed: 1
train: {steps: 21000, learning_rate: 0.0012}
