"""Photographed pages, each with a second shot that has no shadow, as in Jung, Hasan and Kim (2018)."""

from pathlib import Path

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.splits import read_pixels
from intrinsic_torch.errors import InputError
from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.io.folders import list_images

_INK_BLACK = 0.01
"""Keeps the ratio of two shots finite where both are black."""


def documents(root: str | Path) -> list[Pair]:
    """`photo/NAME` and `clean/NAME` pairs, in linear light. The clean shot stands for the albedo.

    `root` holds the two folders, or lies up to two levels above a folder `documents` that does.
    """
    root = Path(root).expanduser()
    places = [root, root / "documents", *sorted(root.glob("*/documents"))]
    folder = next((place for place in places if (place / "photo").is_dir()), root)
    if not (folder / "photo").is_dir() or not (files := list_images(folder / "photo")):
        raise InputError(f"{root}: expected pages in a folder photo/, and their clean shots in clean/")
    pairs: list[Pair] = []
    for file in files:
        name = file.relative_to(folder / "photo")
        photo, clean = (srgb_to_linear(read_pixels(path)) for path in (file, folder / "clean" / name))
        if photo.shape != clean.shape:
            raise InputError(f"{file}: it differs from its clean shot in size or channels")
        pairs.append(Pair(str(name), photo, (photo + _INK_BLACK) / (clean + _INK_BLACK), albedo=clean))
    return pairs
