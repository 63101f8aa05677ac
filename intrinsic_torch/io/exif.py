"""Camera metadata: reading EXIF, and EXIF as the named tags that EXR files carry."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Any

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

PREFIX = b"Exif\0\0"
UNCALIBRATED = 0xFFFF
MAIN_TAGS = [
    ExifTags.Base[name]
    for name in ("ImageDescription", "Make", "Model", "Software", "DateTime", "Artist", "Copyright")
]
CAMERA_DIRECTORIES = (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)
RENAMED = {
    "ExposureTime": "ExposureTime",
    "FNumber": "FNumber",
    "ISOSpeedRatings": "Exif:PhotographicSensitivity",
}
# OpenImageIO's name for each (directory, tag).
NAMES: dict[tuple[int, int], str] = {
    **{(0, tag): tag.name for tag in MAIN_TAGS},
    **{
        (ExifTags.IFD.Exif, tag): RENAMED.get(tag.name, f"Exif:{tag.name}")
        for tag in ExifTags.Base
        if tag.name in RENAMED or (0x8822 <= tag <= 0xA500 and tag not in set(ExifTags.IFD))
    },
    **{(ExifTags.IFD.GPSInfo, tag): f"GPS:{tag.name.removeprefix('GPS')}" for tag in ExifTags.GPS},
}


def is_adobe_rgb(exif: bytes) -> bool:
    """Cameras mark Adobe RGB with two tags, and embed no profile."""
    with ignoring_damage():
        tags = Image.Exif()
        tags.load(exif)
        camera = tags.get_ifd(ExifTags.IFD.Exif)
        if camera.get(ExifTags.Base.ColorSpace) == UNCALIBRATED and ExifTags.IFD.Interop in camera:
            return tags.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
    return False


@contextmanager
def ignoring_damage() -> Iterator[None]:
    """Damaged metadata is common, and no reason to refuse the pixels."""
    with suppress(SyntaxError, ValueError, TypeError, ArithmeticError, IndexError, struct.error):
        yield


def parse_exif(exif: bytes) -> dict[int, dict[int, Any]]:
    """The tags of the main directory, under 0, and of the two camera directories."""
    keys = (0, *CAMERA_DIRECTORIES)
    with ignoring_damage():
        tags = Image.Exif()
        tags.load(exif)
        tags.tobytes()  # What cannot be written again counts as damaged.
        return {key: dict(tags.get_ifd(key) if key else tags) for key in keys}
    return {key: {} for key in keys}


def exif_to_attributes(exif: bytes) -> dict[str, tuple[str, Any]]:
    """The text and number tags of an EXIF block, as name: (OpenImageIO type, value)."""
    directories = parse_exif(exif)
    attributes: dict[str, tuple[str, Any]] = {}
    for (directory, tag), name in NAMES.items():
        value = directories[directory].get(tag)
        if isinstance(value, str):
            attributes[name] = ("string", value.rstrip("\0"))
        elif isinstance(value, int) and abs(value) < 2**31:
            attributes[name] = ("int", value)
        elif isinstance(value, IFDRational):
            attributes[name] = ("float", float(value))
        elif isinstance(value, tuple) and value and isinstance(value[0], IFDRational):
            attributes[name] = (f"float[{len(value)}]", tuple(map(float, value)))
    return attributes


def attributes_to_exif(attributes: dict[str, tuple[str, Any]]) -> bytes:
    """An EXIF block with the camera's tags among `attributes`."""
    tags = Image.Exif()
    for (directory, tag), name in NAMES.items():
        if name in attributes:
            with ignoring_damage():  # Each is tried alone, so that one bad value costs only itself.
                value = _exif_value(attributes[name][1])
                _set_tag(Image.Exif(), directory, tag, value).tobytes()
                _set_tag(tags, directory, tag, value)
    return tags.tobytes().removeprefix(PREFIX) if len(tags) else b""


def _set_tag(tags: Image.Exif, directory: int, tag: int, value: Any) -> Image.Exif:
    (tags.setdefault(directory, {}) if directory else tags)[tag] = value
    return tags


def _exif_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_exif_value, value))
    return IFDRational(Fraction(value).limit_denominator(100_000)) if isinstance(value, float) else value
