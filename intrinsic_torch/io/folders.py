"""Find the images in a folder."""

import os
from collections.abc import Callable
from pathlib import Path

from natsort import natsort_keygen, ns

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.formats import is_image_name

_natural = natsort_keygen(alg=ns.IGNORECASE)


def list_images(folder: str | Path, on_error: Callable[[InputError], object] | None = None) -> list[Path]:
    """Every image in `folder` and its subfolders, in natural order (2 before 10).

    Files are chosen by their suffix. Hidden files and folders, where systems keep thumbnails, are
    left out. Linked folders are followed, each once. A folder that cannot be listed raises, unless
    `on_error` takes the error.
    """

    def report(error: OSError) -> None:
        problem = InputError(f"{error.filename}: cannot list the folder: {error.strerror}")
        if on_error is None:
            raise problem from error
        on_error(problem)

    images: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=report, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and Path(parent, name).resolve() not in visited
        ]
        images += (Path(parent, name) for name in names if is_image_name(name) and not name.startswith("."))
    return sorted(images, key=lambda path: ([_natural(part) for part in path.with_suffix("").parts], path))
