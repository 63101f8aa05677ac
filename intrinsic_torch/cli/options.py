"""The options that the file commands share."""

import argparse
import math


def add_shared_options(parser: argparse.ArgumentParser, *, ray: bool = True) -> None:
    """Add --device, --overwrite, --skip-existing and, unless `ray` is false, --ray."""
    group = parser.add_argument_group("running")
    group.add_argument("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    existing = group.add_mutually_exclusive_group()
    existing.add_argument(
        "--overwrite", action="store_true", help="replace existing outputs; inputs are never replaced"
    )
    existing.add_argument(
        "--skip-existing",
        action="store_true",
        help="keep existing outputs and make the rest, to resume a run",
    )
    if ray:
        group.add_argument(
            "--ray",
            metavar="ADDRESS",
            help="spread the inputs over a Ray cluster whose machines see the same paths: HOST:PORT, "
            "auto for one that runs here, or local to start one",
        )


def non_negative(text: str) -> float:
    """An argument type: a finite number, zero or more."""
    try:
        if math.isfinite(value := float(text)) and value >= 0:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number, zero or more, not {text!r}")
