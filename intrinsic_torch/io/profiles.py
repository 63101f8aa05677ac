"""Colour profiles: between a file's own encoding and linear light. The primaries are never changed."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import imagecodecs
import numpy as np

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.picture import Metadata, Picture, convert_depth, white_level

LEVELS = np.linspace(0, 1, 2**16)
HALF = len(LEVELS) // 2
SRGB_OFFSET = 0.055
D50 = (0.3457, 0.3585)
D65 = (0.3127, 0.329)
SRGB_PRIMARIES = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
STRIP_VALUES = 2**15  # Strips of this size stay in the processor's cache.


@dataclass(frozen=True)
class ToneCurve:
    """The light that each encoded value stands for."""

    light: np.ndarray
    """Sampled at `LEVELS`."""
    offset: float = 0
    """Above white, the curve goes on as a power of the encoded value plus this."""

    def decode(self, pixels: np.ndarray) -> np.ndarray:
        """Linear light. Outside 0..1 the curve is mirrored and continued."""
        if pixels.dtype in (np.uint8, np.uint16):
            return self._decoding_tables[pixels.itemsize].take(pixels, mode="clip")
        encoded = pixels / np.float64(white_level(pixels.dtype))
        size = np.abs(encoded)
        exponent = np.log(self.light[HALF]) / np.log(self._base(LEVELS[HALF]))
        light = np.where(size > 1, self._base(size) ** exponent, np.interp(size, LEVELS, self.light))
        return np.copysign(light, encoded)

    def encode(self, linear: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Light, clipped to 0..1, as uint8 or uint16."""
        table = self._eight_bit_table if dtype == np.uint8 else self._sixteen_bit_table
        index = np.sqrt(linear.clip(0, 1)) * (len(table) - 1) + 0.5
        return table.take(index.astype(np.intp), mode="clip")

    @cached_property
    def _decoding_tables(self) -> dict[int, np.ndarray]:
        return {1: self.light[::257].astype(np.float32), 2: self.light.astype(np.float32)}

    def _base(self, encoded: np.ndarray) -> np.ndarray:
        return (encoded + self.offset) / (1 + self.offset)

    # The tables are indexed by the square root of the light, which spaces them finely enough near black.
    @cached_property
    def _eight_bit_table(self) -> np.ndarray:
        return convert_depth(np.interp(LEVELS**2, self.light, LEVELS), np.dtype(np.uint8))

    @cached_property
    def _sixteen_bit_table(self) -> np.ndarray:
        return convert_depth(
            np.interp(np.linspace(0, 1, 2**20) ** 2, self.light, LEVELS), np.dtype(np.uint16)
        )


@lru_cache(maxsize=8)
def tone_curve(icc: bytes = b"", gamma: float | None = None) -> ToneCurve:
    """The curve of a profile, or else of a gamma, or else of sRGB."""
    if not icc and gamma is not None:
        return ToneCurve(LEVELS**gamma)
    icc = icc or imagecodecs.cms_profile("srgb")
    greys = np.repeat(LEVELS[:, None], 1 if is_grey_profile(icc) else 3, axis=1)
    light = np.maximum.accumulate(_to_xyz(greys, icc)[:, 1])
    if not light[-1] > light[HALF] > 0:
        raise InputError("its colour profile is damaged")
    like_srgb = abs(light[HALF] / light[-1] - 0.214) < 0.001
    return ToneCurve(light / light[-1], SRGB_OFFSET if like_srgb else 0)


def linear_planes(colour: np.ndarray, metadata: Metadata) -> np.ndarray:
    """A file's (H, W, C) values as the (C, H, W) float32 light that they stand for."""
    planes = np.empty((colour.shape[2], *colour.shape[:2]), np.float32)
    is_linear = metadata.gamma == 1 and not metadata.icc
    for channel, rows in _strips(planes):
        values = colour[rows, :, channel]
        planes[channel, rows] = (
            convert_depth(values, planes.dtype)
            if is_linear
            else tone_curve(metadata.icc, metadata.gamma).decode(values)
        )
    return planes


def encode_planes(planes: np.ndarray, icc: bytes, gain: float, out: np.ndarray) -> None:
    """Write (C, H, W) light, times `gain`, to (H, W, C) integers, in a profile or else in sRGB."""
    for channel, rows in _strips(planes):
        out[rows, :, channel] = tone_curve(icc, None).encode(
            planes[channel, rows] * np.float32(gain), out.dtype
        )


def is_grey_profile(icc: bytes) -> bool:
    return icc[16:20] == b"GRAY"


def as_linear(metadata: Metadata) -> Metadata:
    """`metadata` for the same primaries in linear light, told in the ways that TIFF and EXR readers know."""
    attributes = {name: value for name, value in metadata.exr_attributes.items() if name != "colorInteropID"}
    icc = b""
    if metadata.icc and not is_grey_profile(metadata.icc):
        xyz = _to_xyz(np.eye(3), metadata.icc)
        primaries = (xyz[:, :2] / xyz.sum(axis=1, keepdims=True)).ravel().tolist()
        icc = imagecodecs.cms_profile("rgb", whitepoint=D50, primaries=primaries, gamma=1.0)
        attributes["chromaticities"] = ("float[8]", (*primaries, *D50))
    return replace(metadata, icc=icc, gamma=1.0, exr_attributes=attributes, png_chunks=())


def embeddable_profile(picture: Picture) -> bytes:
    """The picture's profile or, for a format that has no other way to state a gamma, one made from that."""
    icc, gamma = picture.metadata.icc, picture.metadata.gamma
    if icc or gamma is None:
        return icc
    if picture.colour.shape[2] == 1:
        return imagecodecs.cms_profile("gray", whitepoint=D65, gamma=gamma)
    return imagecodecs.cms_profile("rgb", whitepoint=D65, primaries=SRGB_PRIMARIES, gamma=gamma)


def cmyk_to_srgb(picture: Picture) -> Picture:
    """Inks as they look on screen: through the file's profile, or as ideal inks where it has none."""
    inks, icc = picture.pixels, picture.metadata.icc
    if icc[16:20] == b"CMYK":
        srgb = imagecodecs.cms_profile("srgb")
        pixels = imagecodecs.cms_transform(inks, icc, srgb, colorspace="cmyk", outcolorspace="rgb")
    else:
        srgb = b""
        paper = 1 - convert_depth(inks, np.dtype(np.float32))
        pixels = convert_depth(paper[..., :3] * paper[..., 3:], inks.dtype)
    return Picture(pixels, replace(picture.metadata, icc=srgb, premultiplied=False))


def _to_xyz(colours: np.ndarray, icc: bytes) -> np.ndarray:
    grey = colours.shape[1] == 1
    try:
        return imagecodecs.cms_transform(
            (colours.T if grey else colours[None]).astype(np.float32),
            icc,
            imagecodecs.cms_profile("xyz"),
            colorspace="gray" if grey else "rgb",
            outcolorspace="xyz",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )[0].astype(np.float64)
    except imagecodecs.CmsError as error:
        raise InputError("its colour profile is damaged") from error


def _strips(planes: np.ndarray) -> list[tuple[int, slice]]:
    channels, height, width = planes.shape
    rows = max(1, STRIP_VALUES // width)
    return [
        (channel, slice(top, top + rows)) for top in range(0, height, rows) for channel in range(channels)
    ]
