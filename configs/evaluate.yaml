# Scoring takes the same settings as training, so one experiment describes both.
defaults:
  - train
  - _self_
