"""The file formats, what each can hold, and the size limit."""

import re
from dataclasses import dataclass
from pathlib import Path

from intrinsic_torch.errors import InputError

MAX_PIXELS = 300_000_000
JPEG_SEGMENT = 65_500
RAW_SUFFIX = re.compile(
    r"\.(3fr|arw|cr[23w]|dcr|dng|erf|iiq|kdc|mef|mos|mrw|nef|nrw|orf|pef|raf|rw[2l]|sr[2fw]|x3f)"
)
RAW_REFUSAL = "a camera RAW file, which cannot be read; develop it to a 16-bit TIFF first"


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    """A pattern for a file's first bytes. Names mislead: phones give HEIC files the suffix .jpg."""
    dtypes: tuple[str, ...] = ()
    """The pixel types that can be written, narrowest first."""
    largest_side: int = 1_000_000
    alpha: bool = True


TIFF_DTYPES = ("uint8", "int8", "uint16", "int16", "float16", "uint32", "int32", "float32", "float64")

PNG = Format("PNG", (".png",), rb"\x89PNG", ("uint8", "uint16"))
JPEG = Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), rb"\xff\xd8", ("uint8",), 65_500, alpha=False)
TIFF = Format("TIFF", (".tif", ".tiff"), rb"II[*+]\x00|MM\x00[*+]", TIFF_DTYPES)
BMP = Format("BMP", (".bmp",), rb"BM", ("uint8",))
WEBP = Format("WebP", (".webp",), rb"RIFF....WEBP", ("uint8",), 16_383)
EXR = Format("EXR", (".exr",), rb"v/1\x01", ("float16", "float32"))
AVIF = Format("AVIF", (".avif",), rb"....ftyp(....)*?avi[fs]")
HEIC = Format("HEIC", (".heic", ".heif", ".hif"), rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)")
PNM = Format("PNM", (".pgm", ".ppm"), rb"P[1-6]\s")

FORMATS = (PNG, JPEG, TIFF, BMP, WEBP, EXR, AVIF, HEIC, PNM)
TAGGED = (TIFF, EXR)  # They hold floats, pages and premultiplied alpha.
BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}
VIDEO_CONTAINERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".avi": "avi",
    ".ts": "mpegts",
}
"""FFmpeg's name for each kind of video that can be written."""


def is_video_name(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_CONTAINERS


def is_image_name(path: str | Path) -> bool:
    return Path(path).suffix.lower() in BY_SUFFIX


def is_writable_name(path: str | Path) -> bool:
    return is_image_name(path) and bool(BY_SUFFIX[Path(path).suffix.lower()].dtypes)


def output_format(path: str | Path) -> Format:
    """The format that the suffix of `path` asks for."""
    if not is_writable_name(path):
        raise InputError(f"{path}: cannot write this format; use .png, .jpg, .tif, .bmp, .webp or .exr")
    return BY_SUFFIX[Path(path).suffix.lower()]


def input_format(path: Path) -> Format:
    """The format of an existing file, by its first bytes."""
    if path.exists() and not path.is_file():
        raise InputError("not an ordinary file")
    with path.open("rb") as file:
        start = file.read(40)
    if not start:
        raise InputError("the file is empty")
    found = next((format for format in FORMATS if re.match(format.signature, start, re.DOTALL)), None)
    # Many RAW files are TIFF files whose first page is a preview.
    if found in (TIFF, None) and (RAW_SUFFIX.fullmatch(path.suffix.lower()) or start[8:11] == b"CR\2"):
        raise InputError(RAW_REFUSAL)
    if found:
        return found
    raise InputError(f"not an image in a known format ({', '.join(format.name for format in FORMATS)})")


def check_pixel_count(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(
            f"too large: {pixels / 1e6:,.0f} megapixels, and the limit is {MAX_PIXELS // 10**6} megapixels"
        )


def check_channels(channels: int) -> None:
    if channels > 4:
        raise InputError(f"it has {channels} channels, and at most 4 (colour and alpha) can be read")
