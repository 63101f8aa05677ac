"""Find the images in a folder."""

import os
from pathlib import Path

from natsort import natsort_keygen, ns

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.formats import is_image_name

_natural = natsort_keygen(alg=ns.IGNORECASE)


def list_images(folder: str | Path) -> list[Path]:
    """Every image in `folder` and its subfolders, in natural order (2 before 10).

    Files are chosen by their suffix. Hidden files and folders, where systems keep thumbnails, are
    left out. Linked folders are followed, each once.
    """
    images: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and Path(parent, name).resolve() not in visited
        ]
        images += (Path(parent, name) for name in names if is_image_name(name) and not name.startswith("."))
    return sorted(images, key=lambda path: ([_natural(part) for part in path.with_suffix("").parts], path))


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot list the folder: {error.strerror}") from error
