"""An image's pixels together with everything else that its file said."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")


@dataclass(frozen=True)
class Metadata:
    icc: bytes = b""
    gamma: float | None = None
    """The decoding exponent of a file that gives one in place of a profile: 1 for EXR. None means sRGB."""
    primaries: tuple[float, ...] | None = None
    """Without a profile, the x and y of red, green, blue and white. None means sRGB's."""
    foreign_space: str = ""
    """The name of a colour space that can be copied but not decoded, such as HDR."""
    exif: bytes = b""
    """The block as the camera wrote it, from its byte-order mark on."""
    xmp: bytes = b""
    iptc: bytes = b""
    """A JPEG's APP13 segment, with its captions and credits."""
    dpi: tuple[float, float] | None = None
    density: tuple[float, float] | None = None
    """Pixels to a unit across and down, where the file names no unit. It gives the pixels' shape."""
    comment: bytes = b""
    premultiplied: bool = False
    data_channels: int = 0
    """How many of the last channels hold something other than colour or alpha, such as depth."""
    stack: tuple[bytes, int] | None = None
    """ImageJ's or OME's description of a TIFF's axes and calibration, and the pages that it counts."""
    png_chunks: tuple[tuple[bytes, bytes], ...] = ()
    """Text and colour chunks, as (type, content)."""
    exr_attributes: dict[str, tuple[str, Any]] = field(default_factory=dict)
    """As name: (OpenImageIO type, value)."""
    exr_layout: dict[str, Any] = field(default_factory=dict)
    """Channel names, and the data window's place in the display window."""


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    """(H, W) or (H, W, C), upright, in the file's own type. With two or four channels, the last is alpha."""
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def colour(self) -> np.ndarray:
        """(H, W, 1) or (H, W, 3)."""
        pixels = np.atleast_3d(self.pixels)
        return pixels[..., :-1] if self.alpha is not None else pixels

    @property
    def alpha(self) -> np.ndarray | None:
        """(H, W, 1), if there is an alpha channel."""
        return self.pixels[..., -1:] if self.pixels.shape[2:] in ((2,), (4,)) else None

    def with_pixels(self, pixels: np.ndarray) -> Self:
        return replace(self, pixels=pixels)

    def with_colour(self, colour: np.ndarray) -> Self:
        """With other (H, W, C) colours, and the same alpha in their type."""
        if self.alpha is None:
            return self.with_pixels(colour)
        return self.with_pixels(np.dstack([colour, convert_depth(self.alpha, colour.dtype)]))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of `pixels` with an EXIF orientation, 1 to 8, applied."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def white_level(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def convert_depth(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The same shades in another pixel type. Integers are rounded and clipped."""
    if pixels.dtype == dtype:
        return pixels
    values = pixels.astype(np.result_type(pixels.dtype, dtype, np.float32))
    values *= white_level(dtype)
    values /= white_level(pixels.dtype)
    if dtype.kind != "f":
        np.clip(np.rint(values, out=values), np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
    return values.astype(dtype, copy=False)


def stretch_bits(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Values of so many bits, stretched to the whole range of the integer type that holds them."""
    dtype = np.dtype(f"u{pixels.itemsize}")
    return np.rint(pixels * np.float32(white_level(dtype) / (2**bits - 1))).astype(dtype)


def plausible_dpi(x_dpi: float, y_dpi: float) -> tuple[float, float] | None:
    dpi = (float(x_dpi), float(y_dpi))
    return dpi if all(0 < dots < 1e7 for dots in dpi) else None
