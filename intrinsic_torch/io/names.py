"""File names for libraries that take only UTF-8."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def utf8_name(path: str | Path) -> Iterator[str]:
    """An absolute name for `path`: its own, or a temporary link if its own is in some older encoding."""
    name = str(Path(path).absolute())
    if name.encode(errors="replace").decode() == name:
        yield name
        return
    with TemporaryDirectory() as folder:
        link = Path(folder, "link")
        link.symlink_to(name)
        yield str(link)
