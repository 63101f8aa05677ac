"""Colour profiles: between a file's own encoding and linear light. The primaries are never changed."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import imagecodecs
import numpy as np

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.picture import Metadata, Picture, convert_depth, white_level

LEVELS = np.linspace(0, 1, 2**16)
D50 = (0.3457, 0.3585)
D65 = (0.3127, 0.329)
SRGB_PRIMARIES = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
STRIP_VALUES = 2**17  # Strips of this size stay in the processor's cache.


@dataclass(frozen=True)
class ToneCurve:
    """The light that each encoded value stands for."""

    light: np.ndarray
    """Sampled at `LEVELS`."""

    def decode(self, pixels: np.ndarray) -> np.ndarray:
        """Linear float32. Outside 0..1 the curve is mirrored and continued as a power."""
        if pixels.dtype in (np.uint8, np.uint16):
            step = 257 if pixels.dtype == np.uint8 else 1
            return self.light[::step].astype(np.float32)[pixels]
        exponent = np.log(self.light[-256]) / np.log(LEVELS[-256])
        linear = np.empty(pixels.shape, np.float32)
        for strip in _strips(pixels):
            encoded = pixels[strip] / np.float64(white_level(pixels.dtype))
            size = np.abs(encoded)
            light = np.where(size > 1, size**exponent, np.interp(size, LEVELS, self.light))
            linear[strip] = np.copysign(light, encoded)
        return linear

    def encode(self, linear: np.ndarray, dtype: np.dtype, gain: float = 1.0) -> np.ndarray:
        """`gain * linear`, clipped to 0..1, as uint8 or uint16."""
        table = self._eight_bit_table if dtype == np.uint8 else self._sixteen_bit_table
        last = len(table) - 1
        encoded = np.empty(linear.shape, dtype)
        for strip in _strips(linear):
            index = np.clip(linear[strip] * np.float32(gain * last**2), 0, last**2)
            np.rint(np.sqrt(index, out=index), out=index)
            table.take(index.astype(np.intp), out=encoded[strip], mode="clip")
        return encoded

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
    if not light[-1] > light[-256] > 0:
        raise InputError("its colour profile is damaged")
    return ToneCurve(light / light[-1])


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


def _strips(pixels: np.ndarray) -> list[slice]:
    rows = max(1, STRIP_VALUES // pixels[0].size)
    return [slice(start, start + rows) for start in range(0, len(pixels), rows)]
