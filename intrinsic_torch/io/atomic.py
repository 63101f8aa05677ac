"""Write a file whole or not at all."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from intrinsic_torch.errors import InputError

LOCK = ".lock"


@contextmanager
def atomic_write(path: str | Path, *, keep_suffix: bool = True) -> Iterator[Path]:
    """Yield a hidden temporary path beside `path`, which takes its place if the block succeeds.

    Missing folders are made. `keep_suffix` is for writers that choose their format by the name.
    """
    path = Path(path)
    suffix = path.suffix if keep_suffix else ""
    name = f"{_partial_prefix(path)}-{secrets.token_hex(4)}.partial"
    temporary, lock = path.parent / (name + suffix), FileLock(path.parent / (name + LOCK), timeout=0)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: cannot write: it is not an ordinary file")
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError, NotImplementedError):  # A disk without locks can still be written to.
            lock.acquire()
        temporary.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, temporary)  # A private file stays private.
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
        _discard(lock)


def write_bytes(path: str | Path, content: bytes) -> None:
    """Write `content` to `path`, whole or not at all."""
    with atomic_write(path, keep_suffix=False) as temporary:
        temporary.write_bytes(content)


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Delete the temporary files that killed runs left while they wrote any of `paths`.

    A run that is still writing holds a lock, which the system frees when the run ends in any way.
    """
    prefixes = {path.parent / _partial_prefix(path) for path in paths}
    for folder in {prefix.parent for prefix in prefixes}:
        for leftover in folder.glob(".*-*.partial*"):
            if folder / leftover.name.partition("-")[0] in prefixes:
                lock = FileLock(folder / f"{leftover.name.partition('.partial')[0]}.partial{LOCK}", timeout=0)
                with suppress(OSError, NotImplementedError):  # Among them, that the lock is held.
                    lock.acquire()
                    with suppress(OSError):
                        leftover.unlink()
                    _discard(lock)


def _discard(lock: BaseFileLock) -> None:
    with suppress(OSError):
        lock.release()
        Path(lock.lock_file).unlink()


def _partial_prefix(path: Path) -> str:
    # A digest, because the name itself may already be as long as the file system allows.
    return "." + hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]
