"""Timing contenders side by side.

Each topic module offers `comparisons(settings)`, which yields `Comparison`s one at a time, so that it
can hold temporary files open around a `yield`. Peers are imported inside the functions that use them.
"""

import ctypes
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

_SECONDS_TO_REPEAT_FOR = 2.0
_MOST_REPEATS = 9


@dataclass(frozen=True)
class Settings:
    device: torch.device
    # The public data sets, in the layout of docs/benchmarks.md. Without them, embedded data stands in.
    data: Path | None = None
    # Small inputs only, to check that everything runs.
    quick: bool = False


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[], Any]
    # Turns the result of `run` into a few words, such as "29.21 dB". It is not timed.
    quality: Callable[[Any], str] | None = None
    peer: bool = False
    # How many images, frames or queries one `run` handles. The time is reported for one.
    items: int = 1


@dataclass(frozen=True)
class Comparison:
    """One job on one input. The first contender is ours; the others' times are given relative to it."""

    feature: str
    case: str
    contenders: Sequence[Contender]


@dataclass(frozen=True)
class Measurement:
    feature: str
    case: str
    name: str
    peer: bool
    seconds: float
    peak_megabytes: float | None
    quality: str


def command(*arguments: object) -> Callable[[], None]:
    """A `run` that starts `intrinsic-torch` afresh, as a user would. Pass --overwrite: it runs repeatedly."""
    program = Path(sys.executable).with_name("intrinsic-torch")

    def run() -> None:
        subprocess.run([program, *map(str, arguments)], check=True, capture_output=True)

    return run


def resident_megabytes(process: Path) -> float:
    """Of a process and its descendants, by Linux's /proc."""
    try:
        pages = int((process / "statm").read_text().split()[1])
        children = [pid for each in process.glob("task/*/children") for pid in each.read_text().split()]
    except OSError:
        return 0.0
    return pages * 4096 / 1e6 + sum(resident_megabytes(Path("/proc", pid)) for pid in children)


def _run_watching_memory(run: Callable[[], Any], device: torch.device) -> tuple[Any, float | None]:
    """The result, and the most memory that the run added."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        return run(), (torch.cuda.max_memory_allocated() - held) / 1e6 or None
    # Hand back what earlier runs freed, or this one would reuse it unseen.
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
    readings, finished = [resident_megabytes(Path("/proc/self"))], threading.Event()

    def watch() -> None:
        while not finished.wait(0.02):
            readings.append(resident_megabytes(Path("/proc/self")))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = run()
    finally:
        finished.set()
        watcher.join()
    return result, (max(readings) - readings[0]) or None


def measure(comparison: Comparison, contender: Contender, device: torch.device) -> Measurement:
    """The median of several runs after a first one. A slow contender is timed on its first run alone."""

    def timed(run: Callable[[], Any]) -> tuple[Any, float]:
        started = time.perf_counter()
        result = run()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        return result, time.perf_counter() - started

    (result, peak), first = timed(lambda: _run_watching_memory(contender.run, device))
    times = [first] if first > 4 * _SECONDS_TO_REPEAT_FOR else []
    while sum(times) < _SECONDS_TO_REPEAT_FOR and len(times) < _MOST_REPEATS:
        times.append(timed(contender.run)[1])
    quality = contender.quality(result) if contender.quality else ""
    seconds = statistics.median(times) / contender.items
    return Measurement(
        comparison.feature, comparison.case, contender.name, contender.peer, seconds, peak, quality
    )
