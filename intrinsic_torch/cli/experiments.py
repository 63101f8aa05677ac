"""The `train` and `evaluate` commands, which hand their arguments to Hydra."""

import argparse
from functools import partial
from typing import Any

SUMMARIES = {
    "train": "train or fine-tune a model",
    "evaluate": "score a model beside its baselines",
}


def add_commands(commands: Any) -> None:
    for name, summary in SUMMARIES.items():
        parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        parser.add_argument("overrides", nargs=argparse.REMAINDER, metavar="KEY=VALUE")
        parser.set_defaults(run=partial(_run, name))


def _run(command: str, options: argparse.Namespace) -> None:
    from intrinsic_torch.experiments.main import main

    main(command, options.overrides)
