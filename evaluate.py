"""Run `python evaluate.py --help` for the settings."""

import sys

from intrinsic_torch.experiments.main import main

if __name__ == "__main__":
    sys.exit(main("evaluate", sys.argv[1:]))
