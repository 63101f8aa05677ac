"""The `train` and `evaluate` commands: their arguments, help and exit codes. Imports nothing heavy."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from intrinsic_torch.errors import IntrinsicError
from intrinsic_torch.io.console import escape_what_cannot_print

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package; a clone keeps them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_DESCRIPTIONS = {
    "train": "Train a model. To resume a run, repeat its command with its hydra.run.dir.",
    "evaluate": "Score a model beside its baselines: the shipped one, unless checkpoint= names another.",
}
_SETTINGS = """settings:
  experiment=NAME     {experiments}
  data=NAME           {data}
  data.root=DIR       where the data lies; without it, a public set is downloaded
  init=MODEL          train: start from a shipped model or a model file
  checkpoint=MODEL    evaluate: the model to score
  device=NAME         auto, cpu, cuda, cuda:N or mps
  hydra.run.dir=DIR   the run's folder (default: a new one under outputs/)

`experiment=NAME --cfg job` lists all of an experiment's settings."""


def choices(group: str) -> list[str]:
    """The experiments or the data sets that there are."""
    return sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))


def main(command: str, overrides: Sequence[str]) -> int:
    """Run "train" or "evaluate" with its command-line arguments, and return the exit code."""
    escape_what_cannot_print()
    parser = argparse.ArgumentParser(
        prog=program(command),
        description=_DESCRIPTIONS[command],
        epilog=_SETTINGS.format(
            experiments=", ".join(choices("experiment")), data=", ".join(choices("data"))
        ),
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


def program(command: str) -> str:
    """How the user runs `command`: by the scripts of a clone, or as installed."""
    script = Path(sys.argv[0])
    if script.name not in ("train.py", "evaluate.py"):
        return f"intrinsic-torch {command}"
    return shlex.join(["python", str(script.with_name(f"{command}.py"))])
