"""Decode each format, checking the size in its header first.

OpenImageIO reads most pixels, because it keeps every depth and notices a damaged JPEG. Pillow's format classes
give the metadata as it was written. They are used directly: `Image.open` has a global, lower pixel limit.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import OpenImageIO as oiio
from PIL.AvifImagePlugin import AvifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.WebPImagePlugin import WebPImageFile

from intrinsic_torch.errors import InputError
from intrinsic_torch.io import formats
from intrinsic_torch.io.exif import PREFIX, split_orientation, turn_upright
from intrinsic_torch.io.exr import exr_metadata
from intrinsic_torch.io.formats import Format, check_pixel_count
from intrinsic_torch.io.names import utf8_name
from intrinsic_torch.io.picture import Metadata, Picture
from intrinsic_torch.io.png import read_png_metadata
from intrinsic_torch.io.profiles import cmyk_to_srgb
from intrinsic_torch.io.tiff import read_tiff_tags

DOTS_PER_UNIT = {"in": 1.0, "cm": 2.54, "m": 0.0254}
SRGB_CODE_POINTS = {(1, 13), (1, 2), (2, 2), (2, 13)}


def decode(path: Path, format: Format) -> list[Picture]:
    """The pages of a file, upright."""
    if format is formats.HEIC:
        return _decode_heic(path)
    if format is formats.AVIF:
        return [_upright_by_exif(_decode_avif(path))]
    if format is formats.WEBP:
        with WebPImageFile(path) as image:
            metadata = _still_metadata(image)
            return [_upright_by_exif(Picture(np.array(image), metadata))]
    with _open(path) as reader:
        if format in formats.TAGGED:
            return list(_decode_pages(reader, path, format))
        check_pixel_count(reader.spec().image_pixels())
        if format is formats.JPEG:
            picture = _decode_jpeg(reader, path)
        elif format is formats.PNG:
            picture = Picture(_read_pixels(reader), read_png_metadata(path))
        else:
            picture = Picture(_read_pixels(reader), Metadata(dpi=_dpi(reader.spec())))
    return [_upright_by_exif(picture)]


@contextmanager
def _open(path: Path, raw_colour: bool = False) -> Iterator[Any]:
    config = oiio.ImageSpec()
    config["oiio:UnassociatedAlpha"] = 1
    config["oiio:RawColor"] = int(raw_colour)
    with utf8_name(path) as name:
        reader = oiio.ImageInput.open(name, config)
        if reader is None:
            raise ValueError(oiio.geterror())
        try:
            yield reader
        finally:
            reader.close()


def _read_pixels(reader: Any) -> np.ndarray:
    spec = reader.spec()
    if spec.nchannels > 4 or spec.depth > 1 or spec.deep:
        raise InputError(f"only flat images with up to 4 channels can be read, and this has {spec.nchannels}")
    pixels = reader.read_image(spec.format)
    # A truncated JPEG is filled with grey and reported only here. Padding between its segments is harmless.
    complaint = reader.geterror()
    if pixels is None or (complaint and "extraneous bytes" not in complaint):
        raise ValueError(complaint)
    return pixels[..., 0] if spec.nchannels == 1 else pixels


def _decode_jpeg(reader: Any, path: Path) -> Picture:
    pixels = _read_pixels(reader)
    with JpegImageFile(path) as image:
        metadata = _metadata_from_info(image.info)
        if image.mode == "CMYK":
            return cmyk_to_srgb(Picture(np.asarray(image), metadata))
    return Picture(pixels, metadata)


def _decode_pages(reader: Any, path: Path, format: Format) -> Iterator[Picture]:
    count = total = 0
    while reader.seek_subimage(count, 0):
        total += reader.spec().image_pixels()
        check_pixel_count(total)
        count += 1
    complaint = reader.geterror()
    if complaint and complaint != f"could not seek to subimage {count}":
        raise ValueError(complaint)
    for page in range(count):
        reader.seek_subimage(page, 0)
        spec = reader.spec()
        if format is formats.EXR:
            metadata = exr_metadata(spec)
        else:
            metadata = _tiff_metadata(spec, *((b"", b"") if page else read_tiff_tags(path)))
        if spec.get_string_attribute("tiff:ColorSpace") == "CMYK":
            with _open(path, raw_colour=True) as inks:  # Its own conversion ignores the profile.
                inks.seek_subimage(page, 0)
                picture = cmyk_to_srgb(Picture(_read_pixels(inks), metadata))
        else:
            picture = Picture(_read_pixels(reader), metadata)
        yield turn_upright(picture, spec.get_int_attribute("Orientation", 1))


def _decode_avif(path: Path) -> Picture:
    with AvifImageFile(path) as image:
        metadata = _still_metadata(image)
    content = path.read_bytes()
    pixels = imagecodecs.avif_decode(content)  # Pillow would cut ten bits to eight.
    if pixels.dtype == np.uint16:
        twelve_bit = content[content.index(b"av1C") + 6] & 0x20
        pixels = _widen(pixels, 12 if twelve_bit else 10)
    return Picture(pixels, metadata)


def _decode_heic(path: Path) -> list[Picture]:
    import pillow_heif

    images = pillow_heif.open_heif(path.read_bytes(), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_pixel_count(sum(image.size[0] * image.size[1] for image in images))
    pages = []
    for image in images:
        pixels = np.array(image)
        if pixels.dtype == np.uint16:
            pixels = _widen(pixels, image.info["bit_depth"])
        metadata = _metadata_from_info(image.info)
        if colours := image.info.get("nclx_profile"):
            code_points = (colours["color_primaries"], colours["transfer_characteristics"])
            if not metadata.icc and code_points not in SRGB_CODE_POINTS:
                metadata = replace(metadata, png_chunks=((b"cICP", bytes([*code_points, 0, 1])),))
        # The container's own rotation is already applied, and the tag only repeats it.
        metadata = replace(metadata, exif=split_orientation(metadata.exif)[1])
        pages.append(turn_upright(Picture(pixels, metadata), 1))
    return pages


def _widen(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Stretch 10- or 12-bit values to the range of 16."""
    return pixels << (16 - bits) | pixels >> (2 * bits - 16)


def _upright_by_exif(picture: Picture) -> Picture:
    orientation, exif = split_orientation(picture.metadata.exif)
    return turn_upright(Picture(picture.pixels, replace(picture.metadata, exif=exif)), orientation)


def _still_metadata(image: AvifImageFile | WebPImageFile) -> Metadata:
    check_pixel_count(image.width * image.height)
    if image.n_frames > 1:
        raise InputError("an animation, not a still image")
    return _metadata_from_info(image.info)


def _metadata_from_info(info: Mapping[Any, Any]) -> Metadata:
    return Metadata(
        icc=info.get("icc_profile") or b"",
        exif=(info.get("exif") or b"").removeprefix(PREFIX),
        xmp=info.get("xmp") or b"",
        dpi=_plausible(*info.get("dpi", (0, 0))),
        comment=info.get("comment", b""),
    )


def _tiff_metadata(spec: Any, exif: bytes, xmp: bytes) -> Metadata:
    profile = spec.getattribute("ICCProfile")
    return Metadata(
        icc=b"" if profile is None else bytes(profile),
        exif=exif,
        xmp=xmp,
        dpi=_dpi(spec),
        premultiplied=spec.alpha_channel >= 0 and not spec.get_int_attribute("oiio:UnassociatedAlpha"),
    )


def _dpi(spec: Any) -> tuple[float, float] | None:
    scale = DOTS_PER_UNIT.get(spec.get_string_attribute("ResolutionUnit"), 0)
    return _plausible(*(scale * spec.get_float_attribute(name) for name in ("XResolution", "YResolution")))


def _plausible(x_dpi: float, y_dpi: float) -> tuple[float, float] | None:
    dpi = (float(x_dpi), float(y_dpi))
    return dpi if all(math.isfinite(dots) and 0 < dots < 1e7 for dots in dpi) else None
