"""The `intrinsic-torch` command. Commands import torch only once they run, so that help is immediate."""

import argparse
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from intrinsic_torch.cli import experiments, photos, scenes
from intrinsic_torch.cli.report import describe, say
from intrinsic_torch.errors import IntrinsicError

INTERRUPTED = 130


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
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (photos, scenes, experiments):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    options = parser.parse_args(arguments)
    if "run" not in options:
        parser.print_help(sys.stderr)
        return 2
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
