"""A module for each `kind` of experiment.

Each offers `Config`, a dataclass built on `ExperimentConfig`, and `train(config, run)` and
`evaluate(config, run)`, which return the run's metrics.
"""
