"""Read and write image files with their depth, alpha, colour profile and camera metadata."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from intrinsic_torch.errors import InputError
from intrinsic_torch.io import formats
from intrinsic_torch.io.atomic import atomic_write
from intrinsic_torch.io.decoding import decode
from intrinsic_torch.io.encoding import encode
from intrinsic_torch.io.formats import Format, input_format, output_format
from intrinsic_torch.io.picture import Picture, convert_depth, white_level
from intrinsic_torch.io.profiles import is_grey_profile

__all__ = ["Picture", "check_fits", "read_image", "read_pages", "write_image", "write_pages"]

DECODER_ERRORS = (
    ValueError,
    RuntimeError,
    LookupError,
    ArithmeticError,
    TypeError,
    AttributeError,
    SyntaxError,
    EOFError,
    OSError,
    struct.error,
    zlib.error,
)


def read_image(path: str | Path) -> Picture:
    """The one picture in a file."""
    pages = read_pages(path)
    if len(pages) > 1:
        raise InputError(f"{path}: it has {len(pages)} pages, where one picture is needed")
    return pages[0]


def read_pages(path: str | Path) -> list[Picture]:
    """Every page of a file, upright. Palettes and CMYK come as RGB, and fewer than eight bits as eight."""
    try:
        format = input_format(Path(path))
        try:
            return decode(Path(path), format)
        except InputError:
            raise
        except DECODER_ERRORS as error:
            cause = str(error).strip().partition("\n")[0].replace(f' ("{Path(path).absolute()}")', "")
            raise InputError(f"damaged or truncated {format.name} file ({cause or 'unreadable'})") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_image(path: str | Path, picture: Picture | np.ndarray, *, allow_loss: bool = False) -> None:
    """Write a picture, whole or not at all, in the format that the suffix names.

    A format that cannot hold the depth or the alpha is refused, unless `allow_loss` is set.
    """
    write_pages(path, [picture if isinstance(picture, Picture) else Picture(picture)], allow_loss=allow_loss)


def write_pages(path: str | Path, pages: Sequence[Picture], *, allow_loss: bool = False) -> None:
    """As `write_image`, for one page or more."""
    check_fits(path, pages, allow_loss=allow_loss)
    format = output_format(path)
    with atomic_write(path, keep_suffix=False) as temporary:
        encode(temporary, format, [_fit(page, format) for page in pages])


def check_fits(path: str | Path, pages: Sequence[Picture], *, allow_loss: bool = False) -> None:
    """Raise unless the format of `path` can hold these pages."""
    format = output_format(path)
    if len(pages) > 1 and format is not formats.TIFF:
        raise InputError(f"{path}: {format.name} cannot hold {len(pages)} pages; write a .tif file")
    for page in pages:
        if max(page.pixels.shape[:2]) > format.largest_side:
            raise InputError(f"{path}: {format.name} cannot hold a side over {format.largest_side:,} pixels")
        if not allow_loss and (lost := _loss(page, format)):
            better = ".png" if page.pixels.dtype.name in formats.PNG.dtypes else ".tif"
            raise InputError(
                f"{path}: {format.name} cannot hold {lost}; write a {better} file, or pass --allow-loss"
            )


def _loss(picture: Picture, format: Format) -> str | None:
    dtype, alpha = picture.pixels.dtype, picture.alpha
    if not np.can_cast(dtype, _stored_type(dtype, format)):
        return f"the depth of {8 * dtype.itemsize}-bit {'float ' * (dtype.kind == 'f')}pixels"
    if alpha is not None and not format.alpha and alpha.min() < white_level(dtype):
        return "the alpha channel"
    if (
        format is formats.BMP
        and picture.metadata.icc
        and b"sRGB" not in picture.metadata.icc.replace(b"\0", b"")
    ):
        return "the colour profile"
    return None


def _stored_type(dtype: np.dtype, format: Format) -> np.dtype:
    if dtype.name in format.dtypes:
        return np.dtype(dtype.name)
    return np.dtype(next((name for name in format.dtypes if np.can_cast(dtype, name)), format.dtypes[-1]))


def _fit(picture: Picture, format: Format) -> Picture:
    """The picture with the channels and the pixel type that `format` stores."""
    colour, alpha, metadata = picture.colour, picture.alpha, picture.metadata
    dtype = _stored_type(colour.dtype, format)
    if alpha is not None and (not format.alpha or (metadata.premultiplied and format not in formats.TAGGED)):
        opacity, colour = (convert_depth(part, np.dtype(np.float32)) for part in (alpha, colour))
        if not format.alpha:  # Onto white, as a viewer shows it: what clear pixels hide stays hidden.
            colour, alpha = (colour if metadata.premultiplied else colour * opacity) + 1 - opacity, None
        else:
            colour = colour / np.where(opacity > 0, opacity, 1)
    if colour.shape[2] == 1 and (format is formats.WEBP or (format is formats.BMP and alpha is not None)):
        colour = colour.repeat(3, axis=2)
    if is_grey_profile(metadata.icc) and colour.shape[2] == 3:
        metadata = replace(metadata, icc=b"")
    if np.may_share_memory(colour, picture.pixels) and (alpha is None) == (picture.alpha is None):
        colour, alpha = (
            np.atleast_3d(picture.pixels),
            None,
        )  # Nothing changed, so they need not be joined again.
    pixels = convert_depth(colour, dtype)
    if alpha is not None:
        pixels = np.dstack([pixels, convert_depth(alpha, dtype)])
    return Picture(pixels[..., 0] if pixels.shape[2] == 1 else pixels, metadata)
