# @package _global_
# `general` with the MIT folds swapped, so that fold 1 can be scored too. It is not shipped.
defaults:
  - general

shipped: null
data: {fold: 2}
train: {steps: 7233, learning_rate: 2e-3}
