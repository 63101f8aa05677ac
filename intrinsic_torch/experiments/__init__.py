"""Training and scoring runs, configured by Hydra."""
