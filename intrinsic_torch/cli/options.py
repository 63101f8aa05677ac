"""The arguments that commands share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from intrinsic_torch.cli.tasks import Task

IMAGES_HELP = "image files or folders, subfolders included (PNG, JPEG, TIFF, BMP, WebP, EXR, HEIC, AVIF)"


def add_parser(
    commands: Any,
    name: str,
    run: Callable[[argparse.Namespace], int],
    *,
    summary: str,
    description: str,
    examples: str,
) -> argparse.ArgumentParser:
    """Add a command with no arguments yet. `run` returns its exit code."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=description,
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    return parser


def add_file_command(
    commands: Any,
    name: str,
    task: type[Task],
    *,
    output: str,
    inputs: str = IMAGES_HELP,
    output_name: str = "OUT",
    output_required: bool = True,
    **texts: str,
) -> argparse.ArgumentParser:
    """As `add_parser`, with inputs, an output, --device, --overwrite, --skip-existing and --ray.

    The task may raise `argparse.ArgumentError` for options that do not go together.
    """

    def run(options: argparse.Namespace) -> int:
        from intrinsic_torch.cli import runner

        del options.run  # The options may be sent to Ray's workers.
        try:
            return runner.run(task(options))
        except argparse.ArgumentError as error:
            parser.error(str(error))

    parser = add_parser(commands, name, run, **texts)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=inputs)
    parser.add_argument("-o", "--output", required=output_required, metavar=output_name, help=output)
    group = parser.add_argument_group("running")
    add_device(group)
    existing = group.add_mutually_exclusive_group()
    existing.add_argument(
        "--overwrite", action="store_true", help="replace existing outputs; inputs are never replaced"
    )
    existing.add_argument(
        "--skip-existing",
        action="store_true",
        help="keep existing outputs and make the rest, to resume a run",
    )
    group.add_argument(
        "--ray",
        metavar="ADDRESS",
        help="spread the inputs over a Ray cluster whose machines see the same paths: HOST:PORT, "
        "auto for one that runs here, or local to start one",
    )
    return parser


def add_device(parser: Any) -> None:
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")


def add_allow_loss(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-loss",
        action="store_true",
        help="write a format that cannot hold the depth, a channel or the colour profile",
    )


def non_negative(text: str) -> float:
    """An argument type: a finite number, zero or more."""
    try:
        if math.isfinite(value := float(text)) and value >= 0:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number, zero or more, not {text!r}")


def share(text: str) -> float:
    """An argument type: a number from 0 to 1."""
    if (value := non_negative(text)) > 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
    return value


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if text.isdecimal() and low <= int(text) <= high:
            return int(text)
        raise argparse.ArgumentTypeError(f"expected a whole number from {low} to {high}, not {text!r}")

    return parse
