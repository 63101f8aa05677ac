"""The `intrinsic-torch` command. Commands import torch only once they run, so that help is immediate."""

import argparse
import logging
import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from intrinsic_torch import __version__
from intrinsic_torch.cli import commands
from intrinsic_torch.cli.report import describe, say
from intrinsic_torch.errors import IntrinsicError
from intrinsic_torch.experiments.main import main as run_experiment
from intrinsic_torch.io.console import escape_what_cannot_print

INTERRUPTED = 130
EXPERIMENT_COMMANDS = {
    "train": "train or fine-tune a model",
    "evaluate": "score a model beside its baselines",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"{message} (see {self.prog} --help)")
        sys.exit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="intrinsic-torch",
        description="Remove noise from photos, shadows from pages, and changing light from camera footage.",
        epilog="Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        import_module(module.name).add_command(parsers)
    for name, summary in EXPERIMENT_COMMANDS.items():
        parsers.add_parser(name, help=summary)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    escape_what_cannot_print()
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in EXPERIMENT_COMMANDS:  # They parse their own arguments.
        return run_experiment(arguments[0], arguments[1:])
    parser = build_parser()
    options = parser.parse_args(arguments)
    if "run" not in options:
        parser.print_help(sys.stderr)
        return 2
    # The decoders remark on harmless flaws in files. What matters reaches the user as an error.
    warnings.filterwarnings("ignore", module="PIL")
    logging.getLogger("tifffile").disabled = True
    # Being told to stop is treated as Ctrl-C, so that unfinished files are removed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return options.run(options) or 0
    except (IntrinsicError, OSError, MemoryError) as error:
        say(describe(error))
        return 1
    except KeyboardInterrupt:
        say("interrupted; every file that was written is whole")
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)
