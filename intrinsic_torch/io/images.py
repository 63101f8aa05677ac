"""Read and write image files with their depth, alpha, colour profile and camera metadata."""

import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from intrinsic_torch.errors import InputError
from intrinsic_torch.io import formats
from intrinsic_torch.io.atomic import atomic_write
from intrinsic_torch.io.decoding import decode
from intrinsic_torch.io.encoding import encode
from intrinsic_torch.io.fitting import fit, loss, native_format
from intrinsic_torch.io.formats import input_format, output_format
from intrinsic_torch.io.picture import Metadata, Picture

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

    A format that cannot hold the depth, the alpha or the colour profile is refused, unless `allow_loss` is
    set. A bare array of floats is stored as it is, so for EXR its colours count as premultiplied.
    """
    if not isinstance(picture, Picture):
        as_stored = picture.dtype.kind == "f" and output_format(path) is formats.EXR
        picture = Picture(picture, Metadata(premultiplied=as_stored))
    write_pages(path, [picture], allow_loss=allow_loss)


def write_pages(path: str | Path, pages: Sequence[Picture], *, allow_loss: bool = False) -> None:
    """As `write_image`, for one page or more."""
    check_fits(path, pages, allow_loss=allow_loss)
    format = output_format(path)
    with atomic_write(path, keep_suffix=False) as temporary:
        encode(temporary, format, [fit(page, format) for page in pages])


def check_fits(path: str | Path, pages: Sequence[Picture], *, allow_loss: bool = False) -> None:
    """Raise unless the format of `path` can hold these pages."""
    format = output_format(path)
    if len(pages) > 1 and format is not formats.TIFF:
        raise InputError(f"{path}: {format.name} cannot hold {len(pages)} pages; write a .tif file")
    for page in pages:
        if max(page.pixels.shape[:2]) > format.largest_side:
            raise InputError(f"{path}: {format.name} cannot hold a side over {format.largest_side:,} pixels")
        if (space := page.metadata.foreign_space) and format is not (native := native_format(page.metadata)):
            raise InputError(
                f"{path}: {format.name} cannot hold {space} colours; write a {native.suffixes[0]} file"
            )
        if not allow_loss and (lost := loss(page, format)):
            better = ".tif" if loss(page, formats.PNG) else ".png"
            raise InputError(
                f"{path}: {format.name} cannot hold {lost}; write a {better} file, or pass --allow-loss"
            )
