"""PNG's chunks. Pillow cannot write 16-bit colour, and OpenImageIO rewrites EXIF and misses a full disk.

`imagecodecs.png_encode` writes no metadata, and its zlib is slower on photos than libdeflate, used here.
"""

import logging
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from pathlib import Path

import imagecodecs
import numpy as np

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.exif import PREFIX
from intrinsic_torch.io.formats import check_pixel_count
from intrinsic_torch.io.picture import COLOUR_CHUNKS, Metadata, Picture
from intrinsic_torch.io.profiles import embeddable_profile
from intrinsic_torch.io.spaces import unless_srgb, with_code_points

SIGNATURE = b"\x89PNG\r\n\x1a\n"
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
XMP_KEY = b"XML:com.adobe.xmp"
# ImageMagick and exiv2 keep blocks as hexadecimal text, and ImageMagick repeats their tags as more text.
RAW_KEY = b"Raw profile type "
COPIES = (
    XMP_KEY,
    b"exif:",
    b"tiff:",
    b"xmp:",
    b"Thumb::",
    *(RAW_KEY + name for name in (b"exif", b"APP1", b"app1", b"xmp", b"ic", b"8bim")),
)
INCH = 0.0254
LARGEST_PROFILE = 2**24
FILTER_UP = 2

# libpng remarks on harmless flaws, such as an old profile, that many ordinary files have.
logging.getLogger("imagecodecs").addFilter(lambda record: not record.getMessage().startswith("PNG warning"))


def decode_png(path: Path) -> Picture:
    with path.open("rb") as file:
        check_pixel_count(math.prod(struct.unpack(">16xII", file.read(24))))
    content = path.read_bytes()
    metadata = _metadata(list(_chunks(content)))
    return Picture(imagecodecs.png_decode(content), metadata)


def _metadata(chunks: list[tuple[bytes, bytes]]) -> Metadata:
    found = dict(chunks)
    if b"acTL" in found and found[b"acTL"][:4] != b"\0\0\0\1":
        raise InputError("an animation, not a still image")
    profile = found.get(b"iCCP", b"").partition(b"\0\0")[2]
    x_density, y_density, metric = struct.unpack(">IIB", found.get(b"pHYs", bytes(9)))
    texts = {content.partition(b"\0")[0]: (kind, content) for kind, content in chunks if kind in TEXT_CHUNKS}
    exif = found.get(b"eXIf") or _raw_block(texts, b"exif") or _raw_block(texts, b"APP1")
    metadata = Metadata(
        icc=zlib.decompressobj().decompress(profile, LARGEST_PROFILE) or _raw_block(texts, b"icc"),
        exif=exif.removeprefix(PREFIX),
        xmp=_text(texts, XMP_KEY) or _raw_block(texts, b"xmp"),
        dpi=(x_density * INCH, y_density * INCH) if metric else None,
        density=(x_density, y_density) if x_density and y_density and not metric else None,
        png_chunks=tuple(
            (kind, content)
            for kind, content in chunks
            if kind in COLOUR_CHUNKS or (kind in TEXT_CHUNKS and not content.startswith(COPIES))
        ),
    )
    return _with_colours(metadata, found)


def _with_colours(metadata: Metadata, found: dict[bytes, bytes]) -> Metadata:
    """In the standard's order: code points, the profile, the sRGB mark, then gamma and chromaticities."""
    if b"cICP" in found:
        primaries, transfer, _, full_range = found[b"cICP"]
        return with_code_points(metadata, primaries, transfer, bool(full_range))
    if metadata.icc or b"sRGB" in found:
        return metadata
    points = np.frombuffer(found.get(b"cHRM", b""), ">u4") / 100_000
    chromaticities = unless_srgb(np.roll(points, -2).tolist())  # White comes first.
    encoding = int.from_bytes(found.get(b"gAMA", b"")) / 100_000
    # Most programs label sRGB as gamma 1 / 2.2.
    is_srgb = encoding == 0 or (not chromaticities and abs(encoding - 1 / 2.2) < 0.005)
    return replace(metadata, gamma=None if is_srgb else 1 / encoding, primaries=chromaticities)


def _text(texts: dict[bytes, tuple[bytes, bytes]], key: bytes) -> bytes:
    with suppress(LookupError, zlib.error):
        kind, content = texts[key]
        text = content[len(key) + 1 :]
        is_compressed = kind == b"zTXt" or (kind == b"iTXt" and text[0])
        if kind != b"tEXt":
            text = text[1:] if kind == b"zTXt" else text[2:].split(b"\0", 2)[2]
        return zlib.decompressobj().decompress(text, LARGEST_PROFILE) if is_compressed else text
    return b""


def _raw_block(texts: dict[bytes, tuple[bytes, bytes]], name: bytes) -> bytes:
    with suppress(ValueError):
        _name, _length, digits = _text(texts, RAW_KEY + name).split(maxsplit=2)
        return bytes.fromhex(digits.decode())
    return b""


def write_png(path: Path, picture: Picture) -> None:
    pixels, metadata = np.atleast_3d(picture.pixels), picture.metadata
    height, width, channels = pixels.shape
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, COLOUR_TYPES[channels])
    chunks = [(b"IHDR", header), *metadata.png_chunks]
    is_labelled = any(kind in COLOUR_CHUNKS for kind, _ in chunks)
    if profile := (embeddable_profile(picture) if metadata.primaries and not is_labelled else metadata.icc):
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)))
    elif metadata.gamma and not is_labelled:
        chunks.append((b"gAMA", round(100_000 / metadata.gamma).to_bytes(4)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    if metadata.xmp:
        chunks.append((b"iTXt", XMP_KEY + bytes(5) + metadata.xmp))
    if metadata.dpi:
        chunks.append((b"pHYs", struct.pack(">IIB", *(round(dots / INCH) for dots in metadata.dpi), 1)))
    elif metadata.density and (shape := Fraction(metadata.density[0] / metadata.density[1])) != 1:
        chunks.append((b"pHYs", struct.pack(">IIB", *shape.limit_denominator(1000).as_integer_ratio(), 0)))
    compressed = imagecodecs.deflate_encode(_filtered(pixels).data, level=1)  # type: ignore[arg-type]
    data = ((b"IDAT", compressed[start : start + 2**20]) for start in range(0, len(compressed), 2**20))
    with path.open("wb") as file:
        file.write(SIGNATURE)
        for kind, content in chain(chunks, data, [(b"IEND", b"")]):
            checksum = zlib.crc32(content, zlib.crc32(kind))
            file.writelines([len(content).to_bytes(4), kind, content, checksum.to_bytes(4)])


def _filtered(pixels: np.ndarray) -> np.ndarray:
    """Each row's bytes less those of the row above. On photos, other filters save little."""
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = FILTER_UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    if pixels.dtype != pixels.dtype.newbyteorder(">"):
        filtered[:, 1:].view(pixels.dtype).byteswap(inplace=True)
    return filtered


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Every chunk but the pixels. Metadata may come after them."""
    start = len(SIGNATURE)
    while True:
        if start + 8 > len(content):
            raise ValueError("it ends too soon")
        length, kind = struct.unpack_from(">I4s", content, start)
        if kind == b"IEND":
            return
        if kind != b"IDAT":
            yield kind, content[start + 8 : start + 8 + length]
        start += 12 + length
