"""What a format would lose of a picture, and the picture as that format stores it."""

from dataclasses import replace

import numpy as np

from intrinsic_torch.io import formats
from intrinsic_torch.io.formats import Format
from intrinsic_torch.io.picture import Metadata, Picture, convert_depth, white_level
from intrinsic_torch.io.profiles import as_linear, as_rgb_profile, is_linear, is_srgb, to_srgb

FLOAT = np.dtype(np.float32)


def loss(picture: Picture, format: Format) -> str | None:
    """What `format` cannot hold of the picture, if anything."""
    dtype, alpha, metadata = picture.pixels.dtype, picture.alpha, picture.metadata
    if metadata.data_channels and format not in formats.TAGGED:
        return "a channel that is neither colour nor alpha"
    if not np.can_cast(dtype, _stored_type(dtype, format)):
        return f"the depth of {8 * dtype.itemsize}-bit {'float ' * (dtype.kind == 'f')}pixels"
    if alpha is not None and not format.alpha and alpha.min() < white_level(dtype):
        return "the alpha channel"
    if not _can_state_colours(metadata, format):
        return "the colour profile"
    return None


def native_format(metadata: Metadata) -> Format:
    """The one format that can state a foreign colour space."""
    return formats.EXR if metadata.exr_layout else formats.PNG


def fit(picture: Picture, format: Format) -> Picture:
    """The picture with the colour space, the channels and the pixel type that `format` stores."""
    dtype = _stored_type(picture.pixels.dtype, format)
    if format not in formats.TAGGED:
        picture = without_data(picture)
    if not _can_state_colours(picture.metadata, format):
        picture = to_srgb(straight(picture))
    elif format is formats.EXR and picture.metadata.icc and not is_srgb(picture.metadata):
        picture = replace(picture, metadata=as_linear(picture.metadata))
    if picture.alpha is not None and not picture.metadata.data_channels:
        if not format.alpha:
            picture = _on_white(picture)
        elif format is formats.EXR:
            picture = _premultiplied(picture)
        elif format is not formats.TIFF:
            picture = straight(picture)
    needs_rgb = format is formats.WEBP or (format is formats.BMP and picture.alpha is not None)
    if needs_rgb and picture.colour.shape[2] == 1:
        picture = picture.with_colour(picture.colour.repeat(3, axis=2))
    if picture.colour.shape[2] == 3 and not picture.metadata.data_channels:
        picture = replace(picture, metadata=as_rgb_profile(picture.metadata))
    pixels = np.atleast_3d(convert_depth(picture.pixels, dtype))
    return picture.with_pixels(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def without_data(picture: Picture) -> Picture:
    """The picture without the channels that are neither colour nor alpha."""
    metadata = picture.metadata
    if not metadata.data_channels:
        return picture
    layout = {name: value for name, value in metadata.exr_layout.items() if name != "channelnames"}
    return Picture(
        np.ascontiguousarray(picture.pixels[..., : -metadata.data_channels]),
        replace(metadata, data_channels=0, premultiplied=False, exr_layout=layout),
    )


def straight(picture: Picture) -> Picture:
    """The picture with colours that are not multiplied by its alpha, in floats if they were."""
    if picture.alpha is None or not picture.metadata.premultiplied:
        return picture
    pixels = _float_copy(picture)
    pixels[..., :-1] /= np.where(pixels[..., -1:] > 0, pixels[..., -1:], 1)
    return Picture(pixels, replace(picture.metadata, premultiplied=False))


def _premultiplied(picture: Picture) -> Picture:
    if picture.metadata.premultiplied:
        return picture
    pixels = _float_copy(picture)
    pixels[..., :-1] *= pixels[..., -1:]
    return Picture(pixels, replace(picture.metadata, premultiplied=True))


def _on_white(picture: Picture) -> Picture:
    """As a viewer shows it: what clear pixels hide stays hidden."""
    pixels = convert_depth(_premultiplied(picture).pixels, FLOAT)
    return picture.with_pixels(pixels[..., :-1] + 1 - pixels[..., -1:])


def _float_copy(picture: Picture) -> np.ndarray:
    return picture.pixels.copy() if picture.pixels.dtype == FLOAT else convert_depth(picture.pixels, FLOAT)


def _can_state_colours(metadata: Metadata, format: Format) -> bool:
    if metadata.foreign_space:
        return format is native_format(metadata)
    if format is formats.EXR:
        is_named = "colorInteropID" in metadata.exr_attributes
        return is_named or is_srgb(metadata) or is_linear(metadata)
    return format is not formats.BMP or is_srgb(metadata)


def _stored_type(dtype: np.dtype, format: Format) -> np.dtype:
    if dtype.name in format.dtypes:
        return np.dtype(dtype.name)
    return np.dtype(next((name for name in format.dtypes if np.can_cast(dtype, name)), format.dtypes[-1]))
