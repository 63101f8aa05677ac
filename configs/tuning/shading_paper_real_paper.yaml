# @package _global_
# What `experiment=shading_paper` changes for `data=real_paper`: the rows of the paper's table, from one sheet.
compare: [basic]
boost:
  n_experts: 400
  samples: 200000
train:
  steps: 120
  validate_every: 120
