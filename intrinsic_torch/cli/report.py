"""What the user sees of a run: a progress bar, one line for each failure, and the exit code."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Self, TypeVar

from tqdm import tqdm

from intrinsic_torch.errors import IntrinsicError

Item = TypeVar("Item")

PREFIX = "intrinsic-torch: "
LOG_SECONDS = 10
REASONS_SHOWN = 6


def printable(text: object) -> str:
    """With the control characters that a file name may hold escaped."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(message: object) -> None:
    """Print one line on stderr, above any progress bar."""
    tqdm.write(PREFIX + printable(message), file=sys.stderr)


def describe(error: BaseException, source: Path | None = None) -> str:
    """One line for a failure, naming `source`."""
    cause = str(error)
    if isinstance(error, MemoryError) or "can't allocate memory" in cause or "out of memory" in cause:
        cause = "not enough memory"
    elif isinstance(error, OSError) and error.filename:
        cause = f"{error.filename}: {error.strerror}"
    elif not isinstance(error, IntrinsicError):
        cause = f"{type(error).__name__}: {cause.strip().splitlines()[0] if cause.strip() else 'no details'}"
    return cause if source is None or cause.startswith(f"{source}:") else f"{source}: {cause}"


def passed_over_line(passed_over: Counter[str]) -> str:
    """How many files in a folder were no inputs, and why.

    >>> passed_over_line(Counter({"hidden": 1, "camera RAW (.dng)": 2}))
    'passed over 3 files: 2 camera RAW (.dng), 1 hidden'
    """
    total, commonest = passed_over.total(), (+passed_over).most_common(REASONS_SHOWN)
    reasons = [f"{count} {reason}" for reason, count in commonest]
    if rest := total - sum(count for _, count in commonest):
        reasons.append(f"{rest} of other kinds")
    return f"passed over {total} file{'s' * (total > 1)}: {', '.join(reasons)}"


def with_progress(items: Iterable[Item], total: int, doing: str, unit: str = "frame") -> Iterable[Item]:
    """The same items, with a bar on a terminal for the progress within one job."""
    return tqdm(items, doing, total, leave=False, unit=unit, disable=not sys.stderr.isatty())


class Report:
    """Counts the outcomes of `total` inputs. Use it in a `with` block, which ends with a summary."""

    def __init__(self, total: int, unit: str = "file") -> None:
        self.total, self.unit = total, unit
        self.done = self.skipped = self.failed = 0
        self._bar = tqdm(total=total, unit=unit, leave=False, disable=total < 2 or not sys.stderr.isatty())
        self._started = self._logged = time.monotonic()

    def record(self, source: Path | None, outcome: BaseException | str | None) -> None:
        """Count a failure, or a success with what there is to say about it."""
        if isinstance(outcome, BaseException):
            self.failed += 1
            say(describe(outcome, source))
        else:
            self.done += 1
            if outcome:
                tqdm.write(printable(f"{source}: {outcome}"), file=sys.stdout)
        self._advance()

    def skip(self) -> None:
        self.skipped += 1
        self._advance()

    def _advance(self) -> None:
        """A terminal gets a bar, and a log an occasional line."""
        self._bar.update()
        finished, now = self.done + self.skipped + self.failed, time.monotonic()
        if self._bar.disable and finished < self.total and now - self._logged > LOG_SECONDS:
            self._logged = now
            print(
                tqdm.format_meter(finished, self.total, now - self._started, unit=self.unit, ascii=True),
                flush=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._bar.close()
        if error_type is None and (self.total > 1 or self.skipped):
            counts = {"done": self.done, "skipped": self.skipped, "failed": self.failed}
            outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
            print(f"{self.total} {self.unit}{'s' * (self.total > 1)}: {outcomes}")
