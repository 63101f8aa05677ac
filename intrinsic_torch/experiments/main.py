"""The `train` and `evaluate` commands: their arguments, help and exit codes. Imports nothing heavy."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from intrinsic_torch.errors import IntrinsicError
from intrinsic_torch.experiments.locations import experiments, program
from intrinsic_torch.io.console import escape_what_cannot_print

_DESCRIPTIONS = {
    "train": "Train a model. To resume a run, repeat its command with its hydra.run.dir.",
    "evaluate": "Score a model beside its baselines: the shipped one, unless checkpoint= names another.",
}
_SETTINGS = """settings:
  experiment=NAME     {experiments}
  data=NAME           a data set, such as bsd, mit or folder
  data.root=DIR       where the data lies; without it, a public set is downloaded
  init=MODEL          train: start from a shipped model or a model file
  checkpoint=MODEL    evaluate: the model to score
  device=NAME         auto, cpu, cuda, cuda:N or mps
  hydra.run.dir=DIR   the run's folder (default: a new one under outputs/)

`experiment=NAME --cfg job` lists all of an experiment's settings."""


def main(command: str, overrides: Sequence[str]) -> int:
    """Run "train" or "evaluate" with its command-line arguments, and return the exit code."""
    escape_what_cannot_print()
    parser = argparse.ArgumentParser(
        prog=program(command),
        description=_DESCRIPTIONS[command],
        epilog=_SETTINGS.format(experiments=", ".join(experiments())),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the resolved settings and stop")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder with your own experiment/ and data/")
    arguments = parser.parse_intermixed_args(overrides)
    try:
        from intrinsic_torch.experiments.launch import launch

        launch(command, arguments)
    except IntrinsicError as error:
        print(f"{command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
