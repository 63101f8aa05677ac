"""Training, validation and test splits, and images read as training examples."""

from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.layouts import unpack
from intrinsic_torch.io.images import read_image
from intrinsic_torch.io.profiles import linear_planes

SPLITS = ("train", "validation", "test")
Item = TypeVar("Item")


def choose(split: str, *, train: Item, validation: Item, test: Item) -> Item:
    if split not in SPLITS:
        raise InputError(f"unknown split {split!r}: choose from {', '.join(SPLITS)}")
    return (train, validation, test)[SPLITS.index(split)]


def read_pixels(path: Path) -> Tensor:
    """`(C, H, W)` float32 with one or three channels, nominally 0 to 1, as the file encodes them."""
    return _as_tensor(read_image(path).pixels, path)


def read_light(path: Path) -> Tensor:
    """As `read_pixels`, decoded to linear light by the file's own profile or gamma, or else as sRGB."""
    picture = read_image(path)
    try:
        planes = linear_planes(picture.colour, picture.metadata)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return _as_tensor(planes.transpose(1, 2, 0), path)


def _as_tensor(pixels: np.ndarray, path: Path) -> Tensor:
    try:
        return unpack(pixels).pixels[0]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
