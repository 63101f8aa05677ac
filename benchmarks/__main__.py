"""Time every feature beside its peers in one run."""

import argparse
import importlib
import os
import platform
from pathlib import Path

import torch

from benchmarks.harness import Settings, measure
from benchmarks.report import plot, replace_table, table
from intrinsic_torch.devices import resolve_device

TOPICS = ("estimator", "solver", "denoising", "shading", "pages", "scenes")
# Their results stand on their jobs' pages, not in the table.
ON_REQUEST = ("real_noise", "footage", "events", "endurance")
DOCS = Path(__file__).resolve().parents[1] / "docs"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "topics",
        nargs="*",
        metavar="TOPIC",
        help=f"any of {', '.join(TOPICS)} (the default), {', '.join(ON_REQUEST)}",
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to check that everything runs")
    parser.add_argument(
        "--write", action="store_true", help="put the table and the plot into docs/benchmarks.md"
    )
    options = parser.parse_args()
    if unknown := set(options.topics) - {*TOPICS, *ON_REQUEST}:
        parser.error(f"unknown topic {min(unknown)}")
    if options.write and (options.topics or options.quick):
        parser.error("--write takes a full run")

    settings = Settings(resolve_device(options.device), options.data, options.quick)
    results = []
    for topic in options.topics or TOPICS:
        for comparison in importlib.import_module(f"benchmarks.{topic}").comparisons(settings):
            results.append([measure(comparison, each, settings.device) for each in comparison.contenders])
            print(table(results[-1:], heading=len(results) == 1), flush=True)
    machine = _machine(settings.device)
    print(machine)
    if options.write:
        replace_table(DOCS / "benchmarks.md", f"{machine}\n\n{table(results)}")
        plot(results, DOCS / "pictures" / "quality_against_time.png")


def _machine(device: torch.device) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    processor = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
    accelerator = f"{torch.cuda.get_device_name(device)}, " if device.type == "cuda" else ""
    software = f"Python {platform.python_version()}, torch {torch.__version__}"
    return f"Measured on {accelerator}{os.cpu_count()} cores of {processor}, with {software}."


if __name__ == "__main__":
    main()
