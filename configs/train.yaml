# Settings that no YAML file gives take their defaults from the experiment's dataclass.
defaults:
  - _self_
  - data: null
  - experiment: null
  - optional tuning: ${experiment}_${data}  # what an experiment changes for one data set
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: ${hydra:runtime.choices.experiment}

hydra:
  run:
    dir: outputs/${hydra.runtime.choices.experiment}/${now:%Y-%m-%d_%H-%M-%S_%f}_${hydra.job.name}
  sweep:
    dir: multirun/${now:%Y-%m-%d_%H-%M-%S_%f}_${hydra.job.name}
