"""Photos of pages from files, and finished pages as files that carry nothing but their pixels and size."""

import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin

from intrinsic_torch.errors import InputError
from intrinsic_torch.io import formats, pdf
from intrinsic_torch.io.atomic import atomic_write
from intrinsic_torch.io.fitting import fit, straight, without_data
from intrinsic_torch.io.images import read_pages
from intrinsic_torch.io.picture import Picture
from intrinsic_torch.io.profiles import check_decodable, is_srgb, to_srgb

FORMATS = {
    suffix: format.name for format in (formats.JPEG, formats.PNG, formats.TIFF) for suffix in format.suffixes
} | {pdf.SUFFIX: "PDF"}
A4, LETTER = (210 / 25.4, 297 / 25.4), (8.5, 11.0)
LOWEST_DPI = 72
"""Tesseract does not believe less."""


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: cannot write this format; use .jpg, .png, .tif or .pdf")
    return FORMATS[path.suffix.lower()]


def holds_many(path: Path) -> bool:
    return format_of(path) in ("TIFF", "PDF")


def read_photos(path: Path) -> Iterator[Picture]:
    """The upright pages of an image file or a PDF, in 8-bit sRGB, with white behind what is clear."""
    if pdf.is_pdf(path):
        yield from pdf.read_pdf(path)
        return
    for page in read_pages(path):
        try:
            check_decodable(page.metadata)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        yield fit(page if is_srgb(page.metadata) else to_srgb(straight(without_data(page))), formats.JPEG)


def dots_per_inch(height: int, width: int) -> int:
    """So that a page of about Letter's proportions is as large as Letter, and any other fits A4.

    >>> dots_per_inch(3508, 2480), dots_per_inch(1700, 2200)
    (300, 200)
    """
    short, long = sorted((height, width))
    sheet = LETTER if math.isclose(long / short, LETTER[1] / LETTER[0], rel_tol=0.04) else A4
    return max(round(max(short / sheet[0], long / sheet[1])), LOWEST_DPI)


def encoded(pixels: np.ndarray, format: str, is_bilevel: bool, quality: int) -> bytes:
    """One page of bytes, for `write_encoded`."""
    if format in ("JPEG", "PDF") and max(pixels.shape[:2]) > formats.JPEG.largest_side:
        raise InputError(f"{format} cannot hold so long a page; write a .png or .tif file")
    image = Image.fromarray(pixels > 127 if is_bilevel and format != "JPEG" else pixels)
    options: dict[str, Any]
    if format == "PNG":
        options = {"format": "PNG", "compress_level": 9 if is_bilevel else 3}
    elif image.mode == "1":  # In one strip, which a PDF can hold as it is.
        options = {"format": "TIFF", "compression": "group4", "strip_size": pixels.size}
    elif format == "TIFF":
        options = {"format": "TIFF", "compression": "tiff_lzw"}
    else:
        options = {"format": "JPEG", "quality": quality, "optimize": True}
    image.save(buffer := io.BytesIO(), dpi=(dots_per_inch(*pixels.shape[:2]),) * 2, **options)
    return buffer.getvalue()


def write_encoded(path: Path, pages: Iterable[bytes]) -> None:
    """Write the pages in the format that the suffix names, whole or not at all."""
    format = format_of(path)
    with atomic_write(path, keep_suffix=False) as temporary, temporary.open("r+b") as file:
        if format == "PDF":
            file.write(pdf.bound(list(pages)))
        elif format == "TIFF":
            with TiffImagePlugin.AppendingTiffWriter(file) as tiff:
                for page in pages:
                    tiff.write(page)
                    tiff.newFrame()
        else:
            for index, page in enumerate(pages):
                if index:
                    raise InputError(f"{path}: {format} cannot hold several pages; write a .pdf or .tif file")
                file.write(page)
