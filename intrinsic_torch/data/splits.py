"""Training, validation and test splits, and images read as training examples."""

from pathlib import Path
from typing import TypeVar

from torch import Tensor

from intrinsic_torch.arrays import unpack
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.images import read_image

SPLITS = ("train", "validation", "test")
Item = TypeVar("Item")


def choose(split: str, *, train: Item, validation: Item, test: Item) -> Item:
    if split not in SPLITS:
        raise InputError(f"unknown split {split!r}: choose from {', '.join(SPLITS)}")
    return (train, validation, test)[SPLITS.index(split)]


def read_pixels(path: Path) -> Tensor:
    """`(C, H, W)` float32 with one or three channels, nominally 0 to 1, as the file encodes them."""
    picture = read_image(path)
    try:
        return unpack(picture.pixels).pixels[0]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
