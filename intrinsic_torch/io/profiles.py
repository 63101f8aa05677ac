"""Colour profiles: between a file's encoding and linear light. Only `to_srgb` changes the primaries."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import imagecodecs
import numpy as np

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.picture import COLOUR_CHUNKS, Metadata, Picture, convert_depth, white_level
from intrinsic_torch.io.spaces import D65, SRGB

LEVELS = np.linspace(0, 1, 2**16)
HALF = len(LEVELS) // 2
SRGB_OFFSET = 0.055
D50 = (0.3457, 0.3585)
CURVE_POINTS = 1024
SRGB_TOLERANCE = 2 / 255  # The sRGB profiles in use differ by about one level.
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
        light = np.where(size > 1, self._base(size) ** self._exponent, np.interp(size, LEVELS, self.light))
        return np.copysign(light, encoded)

    def encode(self, linear: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Light as pixels of this type. Integers are clipped, and floats are not."""
        if dtype not in (np.uint8, np.uint16):
            size = np.abs(linear)
            above = size ** (1 / self._exponent) * (1 + self.offset) - self.offset
            encoded = np.where(size > 1, above, np.interp(size, self.light, LEVELS))
            return convert_depth(np.copysign(encoded, linear), dtype)
        table = self._eight_bit_table if dtype == np.uint8 else self._sixteen_bit_table
        index = np.sqrt(linear.clip(0, 1)) * (len(table) - 1) + 0.5
        return table.take(index.astype(np.intp), mode="clip")

    @property
    def _exponent(self) -> float:
        return np.log(self.light[HALF]) / np.log(self._base(LEVELS[HALF]))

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


def check_decodable(metadata: Metadata) -> None:
    if metadata.foreign_space:
        raise InputError(
            f"its {metadata.foreign_space} colours cannot be decoded; export it as sRGB or a linear .exr"
        )


def linear_planes(colour: np.ndarray, metadata: Metadata) -> np.ndarray:
    """A file's (H, W, C) values as the (C, H, W) float32 light that they stand for."""
    check_decodable(metadata)
    planes = np.empty((colour.shape[2], *colour.shape[:2]), np.float32)
    as_stored = metadata.gamma == 1 and not metadata.icc
    for channel, rows in _strips(planes):
        values = colour[rows, :, channel]
        planes[channel, rows] = (
            convert_depth(values, planes.dtype)
            if as_stored
            else tone_curve(metadata.icc, metadata.gamma).decode(values)
        )
    return planes


def encode_planes(planes: np.ndarray, metadata: Metadata, out: np.ndarray, gain: float = 1) -> None:
    """The inverse of `linear_planes`: write (C, H, W) light, times `gain`, to (H, W, C) pixels."""
    as_stored = metadata.gamma == 1 and not metadata.icc
    encode = convert_depth if as_stored else tone_curve(metadata.icc, metadata.gamma).encode
    for channel, rows in _strips(planes):
        out[rows, :, channel] = encode(planes[channel, rows] * np.float32(gain), out.dtype)


def is_grey_profile(icc: bytes) -> bool:
    return icc[16:20] == b"GRAY"


def is_srgb(metadata: Metadata) -> bool:
    """Whether the pixels look the same without their label."""
    if metadata.foreign_space:
        return False
    return _shows_as_srgb(metadata.icc) if metadata.icc else metadata.gamma is None and not metadata.primaries


def is_linear(metadata: Metadata) -> bool:
    if not metadata.icc:
        return metadata.gamma == 1
    return bool(np.abs(tone_curve(metadata.icc).light - LEVELS).max() < 1e-3)


def as_linear(metadata: Metadata) -> Metadata:
    """`metadata` for the same primaries in linear light."""
    attributes = {name: value for name, value in metadata.exr_attributes.items() if name != "colorInteropID"}
    primaries = metadata.primaries
    if metadata.icc and not metadata.foreign_space:
        primaries = None
        if not is_grey_profile(metadata.icc) and not _shows_as_srgb(metadata.icc):
            xyz = _to_xyz(np.eye(3), metadata.icc)
            primaries = (*(xyz[:, :2] / xyz.sum(axis=1, keepdims=True)).ravel().tolist(), *D50)
    return replace(_unlabelled(metadata), gamma=1.0, primaries=primaries, exr_attributes=attributes)


def as_rgb_profile(metadata: Metadata) -> Metadata:
    """`metadata` for grey pixels that are stored as RGB, where a grey profile is not allowed."""
    if not is_grey_profile(metadata.icc):
        return metadata
    return replace(metadata, icc=b"" if is_srgb(metadata) else _rgb_profile(SRGB, metadata.icc, None))


def embeddable_profile(picture: Picture) -> bytes:
    """The picture's profile or else one made from its gamma and primaries, unless those are sRGB's."""
    metadata = picture.metadata
    if metadata.icc or is_srgb(metadata):
        return metadata.icc
    if np.atleast_3d(picture.pixels).shape[2] - metadata.data_channels >= 3:
        return _rgb_profile(metadata.primaries or SRGB, b"", metadata.gamma)
    return (
        b""
        if metadata.gamma is None
        else imagecodecs.cms_profile("gray", whitepoint=D65, gamma=metadata.gamma)
    )


def to_srgb(picture: Picture) -> Picture:
    """A picture with straight alpha as it looks on an sRGB screen, for a format with no label."""
    metadata, colour = as_rgb_profile(picture.metadata), picture.colour
    profile = metadata.icc or _rgb_profile(metadata.primaries or SRGB, b"", metadata.gamma)
    if colour.dtype != np.uint8 or metadata.gamma is not None:  # The 8-bit tables are too coarse near black.
        colour = convert_depth(colour, np.dtype(np.float32))
    colour = imagecodecs.cms_transform(
        np.ascontiguousarray(np.broadcast_to(colour, (*colour.shape[:2], 3))),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="rgb",
        outcolorspace="rgb",
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
    )
    return replace(picture.with_colour(colour), metadata=_unlabelled(metadata))


def _unlabelled(metadata: Metadata) -> Metadata:
    chunks = tuple(chunk for chunk in metadata.png_chunks if chunk[0] not in COLOUR_CHUNKS)
    return replace(metadata, icc=b"", gamma=None, primaries=None, foreign_space="", png_chunks=chunks)


@lru_cache(maxsize=8)
def _rgb_profile(primaries: tuple[float, ...], curve: bytes, gamma: float | None) -> bytes:
    """A profile with these primaries, and the tone curve that `tone_curve` gives."""
    if not curve and gamma is not None:
        tones: dict[str, Any] = {"gamma": gamma}
    else:
        light = np.interp(np.linspace(0, 1, CURVE_POINTS), LEVELS, tone_curve(curve).light)
        tones = {"transferfunction": convert_depth(light, np.dtype(np.uint16))}
    try:
        return imagecodecs.cms_profile("rgb", whitepoint=primaries[6:], primaries=primaries[:6], **tones)
    except imagecodecs.CmsError as error:
        raise InputError("its colour primaries are damaged") from error


@lru_cache(maxsize=8)
def _shows_as_srgb(icc: bytes) -> bool:
    levels = np.linspace(0.1, 0.9, 5)
    grey = is_grey_profile(icc)
    colours = levels[:, None].repeat(3, axis=1) if grey else np.array(list(product(levels, repeat=3)))
    try:
        shown = _to_xyz(colours[:, :1] if grey else colours, icc)
    except InputError:  # Viewers pass over a damaged profile.
        return True
    expected = _to_xyz(colours, imagecodecs.cms_profile("srgb"))
    return bool(np.abs(np.cbrt(shown) - np.cbrt(expected)).max() < SRGB_TOLERANCE)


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
