"""Encode pictures that already fit their format."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import imagecodecs
from PIL import Image

from intrinsic_torch.io import formats
from intrinsic_torch.io.exif import PREFIX, attributes_to_exif, exif_to_attributes
from intrinsic_torch.io.exr import write_exr
from intrinsic_torch.io.formats import JPEG_SEGMENT, Format
from intrinsic_torch.io.picture import Picture
from intrinsic_torch.io.png import INCH, write_png
from intrinsic_torch.io.profiles import embeddable_profile
from intrinsic_torch.io.tiff import write_tiff

JPEG_QUALITY = 97


def encode(path: Path, format: Format, pages: Sequence[Picture]) -> None:
    if format is formats.TIFF:
        write_tiff(path, pages)
    elif format is formats.EXR:
        write_exr(path, pages[0])
    elif format is formats.PNG:
        write_png(path, pages[0])
    else:  # In memory, because on a full disk OpenImageIO's JPEG writer ends the process.
        encoders = {formats.JPEG: _jpeg, formats.WEBP: _webp, formats.BMP: _bmp}
        path.write_bytes(encoders[format](pages[0]))


def _jpeg(picture: Picture) -> bytes:
    metadata = picture.metadata
    exif = metadata.exif
    if len(exif) > JPEG_SEGMENT:
        exif = attributes_to_exif(exif_to_attributes(exif))
    return _with_pillow(
        picture,
        "JPEG",
        quality=JPEG_QUALITY,
        subsampling=0,
        exif=exif and PREFIX + exif,
        xmp=metadata.xmp if len(metadata.xmp) <= JPEG_SEGMENT else b"",
        extra=metadata.iptc and b"\xff\xed" + (2 + len(metadata.iptc)).to_bytes(2) + metadata.iptc,
        comment=metadata.comment,
        dpi=metadata.dpi or (0, 0),
    )


def _webp(picture: Picture) -> bytes:
    # When lossless, `quality` is effort; `exact` keeps the colours under clear pixels.
    exif, xmp = picture.metadata.exif, picture.metadata.xmp
    return _with_pillow(picture, "WEBP", lossless=True, quality=20, method=1, exact=True, exif=exif, xmp=xmp)


def _bmp(picture: Picture) -> bytes:
    dpi = picture.metadata.dpi
    return bytes(imagecodecs.bmp_encode(picture.pixels, ppm=round(dpi[0] / INCH) if dpi else None))


def _with_pillow(picture: Picture, format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(picture.pixels).save(buffer, format, icc_profile=embeddable_profile(picture), **options)
    return buffer.getvalue()
