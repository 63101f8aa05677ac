"""A decoded picture turned upright, with only the metadata that will be true of a processed copy."""

from dataclasses import replace

import numpy as np

from intrinsic_torch.io.exif_edits import update_exif
from intrinsic_torch.io.picture import Picture, upright
from intrinsic_torch.io.xmp import update_xmp


def apply_orientation(picture: Picture, orientation: int, *, is_turned: bool = False) -> Picture:
    """Apply an EXIF orientation: to the metadata alone if the decoder has turned the pixels."""
    pixels, metadata = picture.pixels, picture.metadata
    if orientation > 1 and not is_turned:
        pixels = np.ascontiguousarray(upright(pixels, orientation))
    if orientation >= 5:
        dpi, density = metadata.dpi, metadata.density
        metadata = replace(metadata, dpi=dpi and dpi[::-1], density=density and density[::-1])
    size = pixels.shape[0], pixels.shape[1]
    exif = metadata.exif and update_exif(metadata.exif, size, orientation)
    xmp = metadata.xmp and update_xmp(metadata.xmp, size, orientation)
    return Picture(pixels, replace(metadata, exif=exif, xmp=xmp))
