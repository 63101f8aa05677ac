"""Colour management around a model: which light a picture stands for, and light as a picture again."""

from dataclasses import replace

import numpy as np

from intrinsic_torch.io import formats
from intrinsic_torch.io.fitting import straight, without_data
from intrinsic_torch.io.picture import Metadata, Picture, convert_depth
from intrinsic_torch.io.profiles import as_linear, check_decodable, encode_planes, is_linear


def holds_floats(format: str) -> bool:
    """Whether the format of this name, such as "exr", holds light exactly."""
    return formats.output_format(f"picture.{format}") in formats.TAGGED


def as_light(picture: Picture, *, linear: bool = False, exact: bool = False) -> Picture:
    """The picture with only colour and alpha, and metadata that say what light its values stand for.

    `linear` overrules the file's tone curve. With `exact`, premultiplied linear light stays as it is.
    """
    picture = without_data(picture)
    if linear:
        picture = replace(picture, metadata=as_linear(picture.metadata))
    check_decodable(picture.metadata)
    if not (exact and picture.metadata.premultiplied and is_linear(picture.metadata)):
        # A tone curve applies to the colours themselves, not to their product with alpha.
        unmixed = straight(picture)
        picture = unmixed.with_pixels(convert_depth(unmixed.pixels, picture.pixels.dtype))
    # A stack's description calibrates the values, and what is made from them has other values.
    return replace(picture, metadata=replace(picture.metadata, stack=None))


def layer_metadata(metadata: Metadata, exact: bool) -> Metadata:
    """`metadata` with the tone curve that `as_layer` uses."""
    if exact:
        return as_linear(metadata)
    if not metadata.icc and metadata.gamma is not None:  # Many viewers ignore a bare gamma.
        return replace(as_linear(metadata), gamma=None)
    return metadata


def as_layer(light: np.ndarray, like: Picture, exact: bool, gain: float = 1) -> Picture:
    """(C, H, W) light with the alpha and metadata of `like`: as floats, or times `gain` for a viewer."""
    metadata = layer_metadata(like.metadata, exact)
    integers = np.uint8 if like.pixels.itemsize == 1 else np.uint16
    pixels = np.empty(np.atleast_3d(like.pixels).shape, np.float32 if exact else integers)
    encode_planes(light, metadata, pixels, 1 if exact else gain)
    if like.alpha is not None:
        pixels[..., -1:] = convert_depth(like.alpha, pixels.dtype)
    return Picture(pixels, metadata)


def with_light(picture: Picture, light: np.ndarray, decoded: Metadata) -> Picture:
    """`picture` with other (C, H, W) light, stored as its own was. `decoded` is what `as_light` gave."""
    if picture.alpha is not None and picture.metadata.premultiplied and not decoded.premultiplied:
        floats = convert_depth(picture.pixels, np.dtype(np.float64)).copy()
        encode_planes(light, decoded, floats)
        floats[..., :-1] *= floats[..., -1:]
        pixels = convert_depth(floats, picture.pixels.dtype)
    else:
        pixels = picture.pixels.copy()
        encode_planes(light, decoded, np.atleast_3d(pixels))
    return Picture(pixels, replace(picture.metadata, stack=None))
