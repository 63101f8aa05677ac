"""The image formats, and what each can hold."""

from dataclasses import dataclass
from pathlib import Path

from intrinsic_torch.errors import InputError


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    dtypes: tuple[str, ...]
    """The pixel types that it stores, narrowest first."""
    largest_side: int
    alpha: bool = True
    pages: bool = False
    metadata: bool = True


INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32")

PNG = Format("PNG", (".png",), ("uint8", "uint16"), 1_000_000)
JPEG = Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), ("uint8",), 65_500, alpha=False)
TIFF = Format("TIFF", (".tif", ".tiff"), (*INTEGERS, "float16", "float32", "float64"), 2**20, pages=True)
BMP = Format("BMP", (".bmp",), ("uint8",), 65_535, metadata=False)
WEBP = Format("WebP", (".webp",), ("uint8",), 16_383)
EXR = Format("EXR", (".exr",), ("float16", "float32"), 2**20)

WRITABLE = {suffix: format for format in (PNG, JPEG, TIFF, BMP, WEBP, EXR) for suffix in format.suffixes}
READ_ONLY = (".heic", ".heif", ".hif", ".avif", ".pgm", ".ppm")


def is_image_name(path: str | Path) -> bool:
    suffix = Path(path).suffix.lower()
    return suffix in WRITABLE or suffix in READ_ONLY


def output_format(path: str | Path) -> Format:
    """The format that the suffix of `path` asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITABLE:
        raise InputError(f"{path}: cannot write this format; use .png, .jpg, .tif, .bmp, .webp or .exr")
    return WRITABLE[suffix]
