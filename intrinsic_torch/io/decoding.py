"""Decode each format, checking the size in its header first."""

import io
import struct
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import OpenImageIO as oiio
from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.WebPImagePlugin import WebPImageFile

from intrinsic_torch.errors import InputError
from intrinsic_torch.io import formats
from intrinsic_torch.io.exif import PREFIX, is_adobe_rgb
from intrinsic_torch.io.exif_edits import exif_orientation
from intrinsic_torch.io.exr import exr_metadata
from intrinsic_torch.io.formats import JPEG_SEGMENT, Format, check_channels, check_pixel_count
from intrinsic_torch.io.names import utf8_name
from intrinsic_torch.io.orientation import apply_orientation
from intrinsic_torch.io.picture import Metadata, Picture, plausible_dpi, stretch_bits
from intrinsic_torch.io.png import decode_png
from intrinsic_torch.io.profiles import cmyk_to_srgb
from intrinsic_torch.io.spaces import with_code_points
from intrinsic_torch.io.tiff import decode_tiff
from intrinsic_torch.io.xmp import xmp_orientation

DOTS_PER_UNIT = {"in": 1.0, "cm": 2.54, "m": 0.0254}
# Photoshop's resources for IPTC records, the copyright flag and its address, and the records' digest. The
# others hold a thumbnail, copies of EXIF and XMP, and places in the picture before it was turned.
CREDIT_RESOURCES = (0x0404, 0x040A, 0x040B, 0x0425)
_PILLOWS_LIMIT = threading.Lock()


def decode(path: Path, format: Format) -> list[Picture]:
    """The pages of a file, upright."""
    paged = {formats.TIFF: decode_tiff, formats.EXR: _decode_exr, formats.HEIC: _decode_heic}
    if format in paged:
        return paged[format](path)
    decoders = {
        formats.PNG: decode_png,
        formats.JPEG: _decode_jpeg,
        formats.WEBP: _decode_webp,
        formats.AVIF: _decode_avif,
    }
    picture = decoders.get(format, _decode_bitmap)(path)
    return [apply_orientation(picture, exif_orientation(picture.metadata.exif))]


def _in_pillow(kind: Any, path: Path) -> Any:
    """Pillow's pixel limit is global and cameras exceed it, so it is lifted while the header is read."""
    with _PILLOWS_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return kind(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    config = oiio.ImageSpec()
    config["oiio:UnassociatedAlpha"] = 1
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
    check_channels(spec.nchannels)
    pixels = reader.read_image(spec.format)
    # A truncated JPEG is filled with grey and reported only here. Padding between its segments is harmless.
    complaint = reader.geterror()
    if pixels is None or (complaint and "extraneous bytes" not in complaint):
        raise ValueError(complaint)
    return pixels[..., 0] if spec.nchannels == 1 else pixels


def _decode_jpeg(path: Path) -> Picture:
    """Pillow gives the metadata as stored, but decodes damage silently. OpenImageIO does the reverse."""
    with _in_pillow(JpegImageFile, path) as image:
        check_pixel_count(image.width * image.height)
        with _open(path) as reader:
            pixels = _read_pixels(reader)
        metadata = replace(_metadata_from_info(image.info), iptc=_credits(image.info.get("photoshop", {})))
        if not metadata.icc and image.mode == "RGB" and is_adobe_rgb(metadata.exif):
            metadata = replace(metadata, icc=imagecodecs.cms_profile("adobergb"))
        if image.mode == "CMYK":
            return cmyk_to_srgb(Picture(np.asarray(image), metadata))
    return Picture(pixels, metadata)


def _credits(resources: Mapping[int, bytes]) -> bytes:
    """An APP13 segment with only the captions and credits."""
    kept = b"".join(
        struct.pack(">4sHxxI", b"8BIM", code, len(content)) + content + bytes(len(content) % 2)
        for code, content in resources.items()
        if code in CREDIT_RESOURCES
    )
    return b"Photoshop 3.0\0" + kept if 0 < len(kept) < JPEG_SEGMENT else b""


def _decode_webp(path: Path) -> Picture:
    with _in_pillow(WebPImageFile, path) as image:
        metadata = _still_metadata(image)
        return Picture(np.array(image), metadata)


def _decode_bitmap(path: Path) -> Picture:
    with _open(path) as reader:
        check_pixel_count(reader.spec().image_pixels())
        picture = Picture(_read_pixels(reader), Metadata(dpi=_dpi(reader.spec())))
    # Many 32-bit BMP files do not use their fourth byte, and leave it zero.
    return (
        picture.with_pixels(picture.colour)
        if picture.alpha is not None and not picture.alpha.any()
        else picture
    )


def _decode_exr(path: Path) -> list[Picture]:
    pages, total = [], 0
    with _open(path) as reader:
        for page in range(reader.spec().get_int_attribute("oiio:subimages", 1)):
            reader.seek_subimage(page, 0)
            check_pixel_count(total := total + reader.spec().image_pixels())
            pages.append(Picture(_read_pixels(reader), exr_metadata(reader.spec())))
    return pages


def _decode_avif(path: Path) -> Picture:
    with _in_pillow(AvifImageFile, path) as image:
        metadata = _still_metadata(image)
    content = path.read_bytes()
    pixels = imagecodecs.avif_decode(content)  # Pillow would cut ten bits to eight.
    bits, primaries, transfer = _avif_coding(content)
    if pixels.dtype == np.uint16:
        pixels = stretch_bits(pixels, bits)
    return Picture(pixels, metadata if metadata.icc else with_code_points(metadata, primaries, transfer))


def _avif_coding(content: bytes) -> tuple[int, int, int]:
    """The depth and the colour code points, which neither Pillow nor imagecodecs tells."""
    import av

    try:
        with av.open(io.BytesIO(content), "r", format="mp4") as container:
            coding: Any = container.streams.video[0].codec_context
            return coding.format.components[0].bits, coding.color_primaries, coding.color_trc
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from error


def _decode_heic(path: Path) -> list[Picture]:
    import pillow_heif

    images = pillow_heif.open_heif(path.read_bytes(), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_pixel_count(sum(image.size[0] * image.size[1] for image in images))
    if not len(images):
        raise ValueError("it holds no picture")
    pages = []
    for image in images:
        pixels = np.array(image)
        if pixels.dtype == np.uint16:
            pixels = stretch_bits(pixels, image.info["bit_depth"])
        metadata = replace(_metadata_from_info(image.info), premultiplied=image.premultiplied_alpha)
        if not metadata.icc and (colours := image.info.get("nclx_profile")):
            metadata = with_code_points(
                metadata, colours["color_primaries"], colours["transfer_characteristics"]
            )
        # The container's own rotation is already applied, and the tags only repeat it.
        orientation = max(exif_orientation(metadata.exif), xmp_orientation(metadata.xmp))
        pages.append(apply_orientation(Picture(pixels, metadata), orientation, is_turned=True))
    return pages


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
        dpi=plausible_dpi(*info.get("dpi", (0, 0))),
        comment=info.get("comment", b""),
    )


def _dpi(spec: Any) -> tuple[float, float] | None:
    scale = DOTS_PER_UNIT.get(spec.get_string_attribute("ResolutionUnit"), 0)
    return plausible_dpi(*(scale * spec.get_float_attribute(name) for name in ("XResolution", "YResolution")))
