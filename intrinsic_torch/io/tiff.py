"""TIFF's camera tags, and its writer. OpenImageIO's writer loses the ISO speed and misses a full disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tifffile
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from intrinsic_torch.io.exif import CAMERA_DIRECTORIES, MAIN_TAGS, PREFIX, ignoring_damage, parse_exif
from intrinsic_torch.io.picture import Picture
from intrinsic_torch.io.profiles import embeddable_profile

CLASSIC_LIMIT = 2**32 - 2**25
POINTER_NAMES = {ExifTags.IFD.Exif: "ExifTag", ExifTags.IFD.GPSInfo: "GPSTag"}


def read_tiff_tags(path: Path) -> tuple[bytes, bytes]:
    """The first page's EXIF and XMP blocks."""
    stored, camera = Image.Exif(), Image.Exif()
    with ignoring_damage(), path.open("rb") as file:
        stored.load_from_fp(file)
        camera.update({tag: stored[tag] for tag in MAIN_TAGS if tag in stored})
        camera.update({key: tags for key in CAMERA_DIRECTORIES if (tags := _portable(stored.get_ifd(key)))})
        xmp = stored.get(ExifTags.Base.XMLPacket, b"")
        return camera.tobytes().removeprefix(PREFIX) if camera else b"", xmp if isinstance(
            xmp, bytes
        ) else b""
    return b"", b""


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
        compression="zlib",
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
