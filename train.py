"""Run `python train.py --help` for the settings."""

import sys

from intrinsic_torch.experiments.main import main

if __name__ == "__main__":
    sys.exit(main("train", sys.argv[1:]))
