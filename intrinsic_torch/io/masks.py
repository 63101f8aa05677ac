"""Masks that users paint: image files that are black or transparent outside the marked places."""

from pathlib import Path

import numpy as np

from intrinsic_torch.errors import InputError
from intrinsic_torch.io import formats
from intrinsic_torch.io.fitting import without_data
from intrinsic_torch.io.images import read_image
from intrinsic_torch.io.picture import Picture


def read_mask(path: Path) -> np.ndarray:
    """(H, W) booleans."""
    picture = without_data(read_image(path))
    # JPEG leaves the black around an edge not quite black.
    black = picture.colour.max() // 2 if formats.input_format(path) is formats.JPEG else 0
    return (picture.colour > black).any(axis=2) & is_visible(picture)


def check_mask_size(path: Path, mask: np.ndarray, size: tuple[int, ...], what_is: str) -> None:
    """`what_is` says what has this height and width, as in "the image is"."""
    if mask.shape != size:
        found, needed = ("{1}×{0}".format(*each) for each in (mask.shape, size))
        raise InputError(f"the mask {path} is {found} but {what_is} {needed}")


def is_visible(picture: Picture) -> np.ndarray:
    return np.array(True) if picture.alpha is None else picture.alpha[..., 0] > 0
