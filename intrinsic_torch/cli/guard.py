"""Decide which outputs may be written, before any work is done."""

import os
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

from intrinsic_torch.errors import InputError


class OutputGuard:
    """Protects `inputs` (under any name or link), existing files, and outputs already claimed in this run."""

    def __init__(self, inputs: Iterable[str | Path], *, overwrite: bool, skip_existing: bool) -> None:
        self._inputs = {identity(path) for path in inputs} - {None}
        self._overwrite, self._skip_existing = overwrite, skip_existing
        self._claimed: set[str] = set()

    def claim_all(self, outputs: dict[Any, Path], inputs: Iterable[Path]) -> dict[Any, Path]:
        """Those outputs of one job that are to be written."""
        own = {identity(path) for path in inputs}
        return {part: path for part, path in outputs.items() if self.claim(path, own)}

    def claim(self, output: Path, own: Container[object] | None = None) -> bool:
        """True if `output` is to be written and false if it is to be skipped. Otherwise raise InputError.

        `own` has the identities of the inputs that it is made from, where there are others too.
        """
        place = os.path.realpath(output)
        if place in self._claimed:
            raise InputError(f"{output}: another input is written there; run the two separately")
        self._claimed.add(place)
        found = identity(place)  # "new/../a.png" is a.png once the folder is made.
        if found is None:
            _check_writable(output)
            return True
        if Path(place).is_dir():
            raise InputError(f"{output}: cannot write: it is a folder")
        resuming = self._skip_existing and own is not None and found not in own
        if found in self._inputs and not resuming:
            raise InputError(
                f"{output}: it is an input, and inputs are never overwritten; choose another output"
            )
        if self._skip_existing:
            return False
        if not self._overwrite:
            raise InputError(f"{output}: already exists; pass --overwrite or --skip-existing")
        _check_writable(output)
        return True


def identity(path: str | Path) -> tuple[int, int] | None:
    """What tells a file from all others, whatever it is called; None if there is no such file."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def existing_ancestor(path: Path) -> Path:
    return next(folder for folder in path.absolute().parents if identity(folder))


def _check_writable(output: Path) -> None:
    folder = existing_ancestor(output)
    if not folder.is_dir():
        raise InputError(f"{output}: cannot write: {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{output}: cannot write: no permission for the folder {folder}")
