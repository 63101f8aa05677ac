"""TIFF files, through tifffile. OpenImageIO misreads 64-bit floats and does not write the ISO speed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from tifffile import PHOTOMETRIC

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.exif import (
    CAMERA_DIRECTORIES,
    MAIN_TAGS,
    PREFIX,
    ignoring_damage,
    parse_exif,
    turn_upright,
)
from intrinsic_torch.io.formats import check_channels, check_pixel_count
from intrinsic_torch.io.picture import Metadata, Picture, plausible_dpi, stretch_bits, white_level
from intrinsic_torch.io.profiles import cmyk_to_srgb, embeddable_profile

CLASSIC_LIMIT = 2**32 - 2**25
JPEG_COMPRESSIONS = (6, 7)  # Their decoder turns YCbCr into RGB.
POINTER_NAMES = {ExifTags.IFD.Exif: "ExifTag", ExifTags.IFD.GPSInfo: "GPSTag"}


def decode_tiff(path: Path) -> list[Picture]:
    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError(f"page {len(pages) + 1} cannot be read")
        pages = [page for page in pages if not page.is_reduced] or pages  # A scanner's preview is no page.
        check_pixel_count(sum(page.imagelength * page.imagewidth * page.imagedepth for page in pages))
        return [_decode_page(page) for page in pages]


def _decode_page(page: tifffile.TiffPage) -> Picture:
    check_channels(page.samplesperpixel * page.imagedepth)
    check_pixel_count(page.tilelength * page.tilewidth)
    pixels = (
        page.asarray(squeeze=False).transpose(1, 2, 3, 0, 4).reshape(page.imagelength, page.imagewidth, -1)
    )
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = (page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T).astype(np.uint8)
        pixels = np.dstack([colours[pixels[..., 0].astype(np.uint16)], pixels[..., 1:].astype(np.uint8)])
    elif pixels.dtype == bool or (pixels.dtype.kind == "u" and page.bitspersample < 8 * pixels.itemsize):
        pixels = stretch_bits(pixels, page.bitspersample)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = white_level(pixels.dtype) - pixels[..., 0]
    picture = Picture(pixels[..., 0] if pixels.shape[2] == 1 else pixels, _metadata(page))
    if page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel == 4:
        picture = cmyk_to_srgb(picture)
    elif page.photometric > PHOTOMETRIC.PALETTE and page.compression not in JPEG_COMPRESSIONS:
        raise InputError("its colours are not grey, RGB, palette or CMYK; export it as one of those")
    return turn_upright(picture, page.tags.valueof("Orientation", 1))


def _metadata(page: tifffile.TiffPage) -> Metadata:
    xmp = page.tags.valueof("XMP")
    return Metadata(
        icc=page.iccprofile or b"",
        exif=_exif(page),
        xmp=xmp if isinstance(xmp, bytes) else b"",
        dpi=None if page.resolutionunit == 1 else plausible_dpi(*page.get_resolution("inch")),
        premultiplied=page.extrasamples[:1] == (tifffile.EXTRASAMPLE.ASSOCALPHA,),
    )


def _exif(page: tifffile.TiffPage) -> bytes:
    stored, camera = Image.Exif(), Image.Exif()
    stored.endian, stored.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
    with ignoring_damage(), Path(page.parent.filehandle.path).open("rb") as file:
        stored.load_from_fp(file, page.offset)
        camera.update({tag: stored[tag] for tag in MAIN_TAGS if tag in stored})
        camera.update({key: tags for key in CAMERA_DIRECTORIES if (tags := _portable(stored.get_ifd(key)))})
        return camera.tobytes().removeprefix(PREFIX) if camera else b""
    return b""


def write_tiff(path: Path, pages: Sequence[Picture]) -> None:
    big = sum(page.pixels.nbytes for page in pages) > CLASSIC_LIMIT
    with tifffile.TiffWriter(path, bigtiff=big, byteorder="<") as writer:
        pointers = _write_directories(writer.filehandle, pages[0].metadata.exif, big)
        for number, page in enumerate(pages):
            _write_page(writer, page, [] if number else pointers)


def _write_directories(file: tifffile.FileHandle, exif: bytes, big: bool) -> list[Any]:
    """tifffile writes no EXIF directories, so Pillow's go before the pages. Returns their pointer tags."""
    directories, pointers = parse_exif(exif), []
    for key, name in POINTER_NAMES.items():
        if tags := _portable(directories[key]):
            directory = ImageFileDirectory_v2(
                b"II+\0\x08" + bytes(11) if big else b"II*\0" + bytes(4), group=key
            )
            directory.update(tags)
            pointers.append((name, "I", 1, file.tell(), False))
            file.write(directory.tobytes(file.tell()))
    return pointers


def _write_page(writer: tifffile.TiffWriter, page: Picture, pointers: list[Any]) -> None:
    metadata = page.metadata
    main = parse_exif(metadata.exif)[0]
    # Pillow reads these as Latin-1, so this gives back the bytes that the camera wrote.
    texts = {tag: main[tag].encode("latin-1") for tag in MAIN_TAGS if isinstance(main.get(tag), str)}
    software = texts.pop(ExifTags.Base.Software, False)
    description = texts.pop(ExifTags.Base.ImageDescription, None)
    tags: list[Any] = [(int(tag), "s", 0, text, False) for tag, text in texts.items()]
    if metadata.xmp:
        tags.append((int(ExifTags.Base.XMLPacket), "B", len(metadata.xmp), metadata.xmp, False))
    alpha = "assocalpha" if metadata.premultiplied else "unassalpha"
    writer.write(
        page.pixels,
        photometric="rgb" if page.colour.shape[2] == 3 else "minisblack",
        planarconfig="contig" if page.pixels.ndim == 3 else None,
        extrasamples=None if page.alpha is None else [alpha],
        compression=None if page.pixels.dtype.kind == "f" else "zlib",
        compressionargs={"level": 1},
        predictor=page.pixels.dtype.kind == "u",
        resolution=metadata.dpi,
        iccprofile=embeddable_profile(page) or None,
        software=software,
        description=description,
        metadata=None,
        extratags=tags + pointers,
    )


def _portable(tags: dict[int, Any]) -> dict[int, Any]:
    """Without the one tag that is an offset into the file it came from."""
    return {tag: value for tag, value in tags.items() if tag != ExifTags.IFD.Interop}
