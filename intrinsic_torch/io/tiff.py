"""TIFF files, through tifffile. OpenImageIO misreads 64-bit floats and does not write the ISO speed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.exif import (
    CAMERA_DIRECTORIES,
    MAIN_TAGS,
    PREFIX,
    ignoring_damage,
    parse_exif,
)
from intrinsic_torch.io.formats import RAW_REFUSAL, check_channels, check_pixel_count
from intrinsic_torch.io.orientation import apply_orientation
from intrinsic_torch.io.picture import Metadata, Picture, plausible_dpi, stretch_bits, white_level
from intrinsic_torch.io.profiles import cmyk_to_srgb, embeddable_profile
from intrinsic_torch.io.spaces import unless_srgb

CLASSIC_LIMIT = 2**32 - 2**25
JPEG_COMPRESSIONS = (6, 7)  # Their decoder turns YCbCr into RGB.
SENSOR_COLOURS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
POINTER_NAMES = {ExifTags.IFD.Exif: "ExifTag", ExifTags.IFD.GPSInfo: "GPSTag"}


def decode_tiff(path: Path) -> list[Picture]:
    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError(f"page {len(pages) + 1} cannot be read")
        _check_not_raw(pages)
        pages = [page for page in pages if not page.is_reduced] or pages  # A scanner's preview is no page.
        stacks = _single_header_stacks(file)
        counts = [
            page.imagedepth * (stacks[page.offset].size // page.size if page.offset in stacks else 1)
            for page in pages
        ]
        check_pixel_count(
            sum(count * page.imagelength * page.imagewidth for count, page in zip(counts, pages, strict=True))
        )
        if (
            sum(counts)
            < (stated := (file.imagej_metadata or {}).get("images", 0)) // pages[0].samplesperpixel
        ):
            raise ValueError(f"it holds {sum(counts)} of its {stated} planes")
        pictures = [
            picture for page in pages for picture in _decode_planes(page, stacks.get(page.offset, page))
        ]
        if description := _stack_description(file, pages):
            metadata = replace(pictures[0].metadata, stack=(description, len(pictures)))
            pictures[0] = replace(pictures[0], metadata=metadata)
        return pictures


def _check_not_raw(pages: list[tifffile.TiffPage]) -> None:
    inner = [each.aspage() for page in pages for each in page.pages or ()]
    if pages[0].is_dng or any(page.photometric in SENSOR_COLOURS for page in pages + inner):
        raise InputError(RAW_REFUSAL)
    if max((page.size for page in inner), default=0) > max(page.size for page in pages):
        raise InputError("its pages are only previews, as in a camera RAW file; export it as a plain TIFF")


def _single_header_stacks(file: tifffile.TiffFile) -> dict[int, tifffile.TiffPageSeries]:
    """Stacks that have a header for their first plane only, by that header's place."""
    if not (file.is_imagej or file.is_shaped or file.is_stk):
        return {}
    return {series.keyframe.offset: series for series in file.series if series.is_truncated}


def _stack_description(file: tifffile.TiffFile, pages: list[tifffile.TiffPage]) -> bytes:
    """The description of the pages' axes and calibration, if it will be true of the pages as written."""
    description = pages[0].description
    is_portable = (
        file.is_imagej
        or (file.is_ome and "FileName=" not in description)
        or (file.is_shaped and len(file.series) == 1 and not file.series[0].is_truncated)
    )
    stays_alike = all(
        page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
        and page.tags.valueof("Orientation", 1) == 1
        and page.shaped[:2] == (1, 1)
        and page.bitspersample in (8, 16, 32, 64)
        for page in pages
    )
    return description.encode() if is_portable and stays_alike else b""


def _decode_planes(page: tifffile.TiffPage, stored: Any) -> list[Picture]:
    check_channels(page.samplesperpixel)
    check_pixel_count(page.tilelength * page.tilewidth)
    is_readable = (
        page.photometric <= PHOTOMETRIC.PALETTE
        or (page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel == 4)
        or (page.photometric == PHOTOMETRIC.YCBCR and page.compression in JPEG_COMPRESSIONS)
    )
    if not is_readable:
        raise InputError("its colours are not grey, RGB, palette or CMYK; export it as one of those")
    planes = stored.asarray().reshape(-1, *page.shaped).transpose(0, 2, 3, 4, 1, 5)
    metadata = _metadata(page)
    return [
        _as_picture(pixels, page, metadata)
        for pixels in planes.reshape(-1, page.imagelength, page.imagewidth, page.samplesperpixel)
    ]


def _as_picture(pixels: np.ndarray, page: tifffile.TiffPage, metadata: Metadata) -> Picture:
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = (page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T).astype(np.uint8)
        pixels = np.dstack([colours[pixels[..., 0].astype(np.uint16)], pixels[..., 1:].astype(np.uint8)])
    elif pixels.dtype == bool or (pixels.dtype.kind == "u" and page.bitspersample < 8 * pixels.itemsize):
        pixels = stretch_bits(pixels, page.bitspersample)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = white_level(pixels.dtype) - pixels[..., 0]
    picture = Picture(pixels[..., 0] if pixels.shape[2] == 1 else pixels, metadata)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        picture = cmyk_to_srgb(picture)
    orientation = page.tags.valueof("Orientation", 1)
    return apply_orientation(picture, orientation if orientation in range(1, 9) else 1)


def _metadata(page: tifffile.TiffPage) -> Metadata:
    xmp = page.tags.valueof("XMP")
    fractions = [*page.tags.valueof("PrimaryChromaticities", ()), *page.tags.valueof("WhitePoint", ())]
    points = [top / (bottom or 1) for top, bottom in zip(fractions[::2], fractions[1::2], strict=False)]
    has_unit = page.resolutionunit != 1
    is_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED
    return Metadata(
        icc=page.iccprofile or b"",
        primaries=unless_srgb(points),
        exif=_exif(page),
        xmp=xmp if isinstance(xmp, bytes) else b"",
        dpi=plausible_dpi(*page.get_resolution("inch")) if has_unit else None,
        density=None if has_unit else plausible_dpi(*page.get_resolution()),
        premultiplied=is_alpha and page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA,
        data_channels=0 if is_alpha else min(len(page.extrasamples), page.samplesperpixel - 1),
    )


def _exif(page: tifffile.TiffPage) -> bytes:
    stored, camera = Image.Exif(), Image.Exif()
    stored.endian, stored.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
    with ignoring_damage(), Path(page.parent.filehandle.path).open("rb") as file:
        stored.load_from_fp(file, page.offset)
        camera.update({tag: stored[tag] for tag in MAIN_TAGS if tag in stored})
        if _describes_storage(page):
            camera.pop(ExifTags.Base.ImageDescription, None)
        camera.update({key: tags for key in CAMERA_DIRECTORIES if (tags := _portable(stored.get_ifd(key)))})
        return camera.tobytes().removeprefix(PREFIX) if camera else b""
    return b""


def _describes_storage(page: tifffile.TiffPage) -> bool:
    """Whether the description is a program's account of this very file, and no caption."""
    kinds = ("imagej", "ome", "shaped", "metaseries", "stk", "svs", "scanimage", "fluoview", "qpi", "philips")
    return any(getattr(page, f"is_{kind}") for kind in kinds)


def write_tiff(path: Path, pages: Sequence[Picture]) -> None:
    big = sum(page.pixels.nbytes for page in pages) > CLASSIC_LIMIT
    stack, count = pages[0].metadata.stack or (b"", 0)
    stack = stack if count == len(pages) else b""
    with tifffile.TiffWriter(path, bigtiff=big, byteorder="<") as writer:
        pointers = _write_directories(writer.filehandle, pages[0].metadata.exif, big)
        for number, page in enumerate(pages):
            # ImageJ takes an uncompressed stack to have no headers between its planes.
            compress = page.pixels.dtype.kind != "f" or (len(pages) > 1 and bool(stack))
            _write_page(writer, page, [] if number else pointers, b"" if number else stack, compress)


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


def _write_page(
    writer: tifffile.TiffWriter, page: Picture, pointers: list[Any], stack: bytes, compress: bool
) -> None:
    metadata = page.metadata
    main = parse_exif(metadata.exif)[0]
    # Pillow reads these as Latin-1, so this gives back the bytes that the camera wrote.
    texts = {tag: main[tag].encode("latin-1") for tag in MAIN_TAGS if isinstance(main.get(tag), str)}
    software = texts.pop(ExifTags.Base.Software, False)
    description = texts.pop(ExifTags.Base.ImageDescription, None)
    tags: list[Any] = [(int(tag), "s", 0, text, False) for tag, text in texts.items()]
    if metadata.xmp:
        tags.append((int(ExifTags.Base.XMLPacket), "B", len(metadata.xmp), metadata.xmp, False))
    extras = ["unspecified"] * metadata.data_channels
    if not extras and page.alpha is not None:
        extras = ["assocalpha" if metadata.premultiplied else "unassalpha"]
    writer.write(
        page.pixels,
        photometric="rgb" if np.atleast_3d(page.pixels).shape[2] - len(extras) == 3 else "minisblack",
        planarconfig="contig" if page.pixels.ndim == 3 else None,
        extrasamples=extras or None,
        compression="zlib" if compress else None,
        compressionargs={"level": 1},
        predictor=page.pixels.dtype.kind == "u",
        resolution=metadata.dpi or metadata.density,
        resolutionunit="inch" if metadata.dpi else "none",
        iccprofile=embeddable_profile(page) or None,
        software=software,
        description=stack or description,
        metadata=None,
        extratags=tags + pointers,
    )


def _portable(tags: dict[int, Any]) -> dict[int, Any]:
    """Without the one tag that is an offset into the file it came from."""
    return {tag: value for tag, value in tags.items() if tag != ExifTags.IFD.Interop}
