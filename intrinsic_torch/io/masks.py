"""Masks that users paint: image files that are black or transparent outside the marked places."""

from pathlib import Path

import numpy as np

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


def is_visible(picture: Picture) -> np.ndarray:
    return np.array(True) if picture.alpha is None else picture.alpha[..., 0] > 0
