"""What the user sees of a run: a progress bar, one line for each failure, and the exit code."""

import sys
from pathlib import Path
from typing import Self

from tqdm import tqdm

from intrinsic_torch.errors import IntrinsicError


def say(message: object) -> None:
    """Print one line on stderr, above any progress bar. Control characters in file names are escaped."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(message))
    tqdm.write(f"intrinsic-torch: {text}", file=sys.stderr)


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


class Report:
    """Counts the outcomes of `total` inputs. Use it in a `with` block, which ends with a summary."""

    def __init__(self, total: int, unit: str = "file") -> None:
        self.total, self.unit = total, unit
        self.done = self.skipped = self.failed = 0
        # On a terminal the bar shows at once. In a log it would be noise, so it waits and is rare.
        pause = 0.1 if sys.stderr.isatty() else 10
        self._bar = tqdm(
            total=total, unit=unit, leave=False, disable=total < 2, delay=pause, mininterval=pause
        )

    def succeed(self) -> None:
        self.done += 1
        self._bar.update()

    def skip(self) -> None:
        self.skipped += 1
        self._bar.update()

    def fail(self, message: str) -> None:
        self.failed += 1
        say(message)
        self._bar.update()

    @property
    def exit_code(self) -> int:
        return int(self.failed > 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._bar.close()
        if error_type is None and (self.total > 1 or self.skipped):
            counts = {"done": self.done, "skipped": self.skipped, "failed": self.failed}
            outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
            print(f"{self.total} {self.unit}{'s' * (self.total > 1)}: {outcomes}")
