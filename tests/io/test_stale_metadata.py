"""Nothing in an output describes the input's old shape, or a part that was dropped."""

import io
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin

from intrinsic_torch.io.exif_edits import update_exif
from intrinsic_torch.io.images import read_image, write_image

Tag = ExifTags.Base
PIXELS = np.random.default_rng(0).integers(0, 255, (16, 24, 3), np.uint8)
IMAGE = Image.fromarray(PIXELS)
SUBJECT_AREA = 0x9214
TARGETS = [".jpg", ".png", ".tif", ".webp"]


def packet(attributes="", elements=""):
    spaces = {
        "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
        "xmp": "http://ns.adobe.com/xap/1.0/",
        "tiff": "http://ns.adobe.com/tiff/1.0/",
        "exif": "http://ns.adobe.com/exif/1.0/",
        "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
        "Camera": "http://ns.google.com/photos/1.0/camera/",
        "Box": "http://ns.google.com/photos/1.0/container/",
        "gain": "http://ns.adobe.com/hdr-gain-map/1.0/",
    }
    declared = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in spaces.items())
    description = f'<rdf:Description xmp:Label="Été" {attributes}>{elements}</rdf:Description>'
    return f"<rdf:RDF {declared}>{description}</rdf:RDF>".encode()


def properties(path):
    (description,) = ElementTree.fromstring(Image.open(path).info["xmp"])
    found = description.attrib | {element.tag: element.text for element in description}
    return {name.rpartition("}")[2]: value for name, value in found.items()}


def convert(source, suffix):
    write_image(path := source.with_name(f"out{suffix}"), read_image(source))
    return path


def preview():
    IMAGE.resize((8, 8)).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def with_thumbnail(content, tags):
    first = struct.pack("<HHHII", 1, Tag.Orientation, 3, 1, 1) + struct.pack("<I", 26)
    second = struct.pack("<HHHIIHHIII", 2, tags[0], 4, 1, 56, tags[1], 4, 1, len(content), 0)
    return b"Exif\0\0II*\0\x08\0\0\0" + first + second + content


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("place", ["exif", "strips", "maker's note", "photoshop"])
def test_no_thumbnail_is_left(tmp_path, suffix, place):
    content, exif = preview() if place != "strips" else PIXELS[:4].tobytes(), Image.Exif()
    exif[ExifTags.IFD.Exif] = {Tag.MakerNote: b"note" + content}
    resource = b"Photoshop 3.0\0" + struct.pack(">4sHxxI", b"8BIM", 0x040C, len(content)) + content + b"\0"
    options = {
        "exif": {"exif": with_thumbnail(content, (Tag.JpegIFOffset, Tag.JpegIFByteCount))},
        "strips": {"exif": with_thumbnail(content, (Tag.StripOffsets, Tag.StripByteCounts))},
        "maker's note": {"exif": exif},
        "photoshop": {"extra": b"\xff\xed" + (2 + len(resource)).to_bytes(2) + resource},
    }
    IMAGE.save(source := tmp_path / "in.jpg", **options[place])
    path = convert(source, suffix)
    assert content[-30:] in source.read_bytes() and content[-30:] not in path.read_bytes()
    assert not Image.open(path).getexif().get_ifd(ExifTags.IFD.IFD1)


@pytest.mark.parametrize("suffix", TARGETS)
def test_claims_of_dropped_parts_go_and_the_rest_stays(tmp_path, suffix):
    xmp = packet(
        'gain:Version="1.0" Camera:MotionPhoto="1"',
        "<Camera:MicroVideoOffset>9</Camera:MicroVideoOffset><Box:Directory><rdf:Seq/></Box:Directory>"
        "<xmp:Thumbnails/><mwg-rs:Regions>a face</mwg-rs:Regions>",
    )
    IMAGE.save(tmp_path / "in.jpg", xmp=xmp)
    path = convert(tmp_path / "in.jpg", suffix)
    assert properties(path) == {"Label": "Été", "Regions": "a face"}
    assert b"hdr-gain-map" not in path.read_bytes()


@pytest.mark.parametrize("source", [".jpg", ".heic"])
@pytest.mark.parametrize("suffix", TARGETS)
def test_sizes_and_places_follow_a_turn(tmp_path, source, suffix):
    exif = Image.Exif()
    exif[Tag.Orientation] = 6
    exif[ExifTags.IFD.Exif] = {
        SUBJECT_AREA: (20, 3),
        Tag.ExifImageWidth: 24,
        Tag.ExifImageHeight: 16,
        Tag.FocalPlaneXResolution: 100.0,
        Tag.FocalPlaneYResolution: 200.0,
    }
    xmp = packet(
        "tiff:Orientation='6' exif:PixelXDimension='24'",
        "<tiff:ImageLength>16</tiff:ImageLength><mwg-rs:Regions>a face</mwg-rs:Regions>",
    )
    path = tmp_path / f"in{source}"
    if source == ".heic":
        pillow_heif.encode("RGB", IMAGE.size, IMAGE.tobytes(), path, exif=exif.tobytes(), xmp=xmp)
    else:
        IMAGE.save(path, exif=exif, xmp=xmp)
    result = Image.open(path := convert(path, suffix))
    assert result.size == (16, 24)
    assert result.getexif().get_ifd(ExifTags.IFD.Exif) == {
        Tag.ExifImageWidth: 16,
        Tag.ExifImageHeight: 24,
        Tag.FocalPlaneXResolution: 200,
        Tag.FocalPlaneYResolution: 100,
    }
    assert properties(path) == {
        "Label": "Été",
        "Orientation": "1",
        "PixelXDimension": "16",
        "ImageLength": "24",
    }


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize(("name", "compressed"), [("exif", False), ("exif", True), ("APP1", True)])
def test_exif_in_a_pngs_text_turns_it_once(tmp_path, suffix, name, compressed):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({Tag.Orientation: 6, Tag.Make: "Maker"})
    block = exif.tobytes()
    text.add_text(f"Raw profile type {name}", f"\n{name}\n{len(block):8}\n{block.hex()}\n", compressed)
    text.add_text("exif:Orientation", "6")
    text.add_itxt("XML:com.adobe.xmp", packet('tiff:Orientation="6"').decode(), zip=compressed)
    IMAGE.save(tmp_path / "in.png", pnginfo=text)
    result = Image.open(path := convert(tmp_path / "in.png", suffix))
    assert (result.size, dict(result.getexif())) == ((16, 24), {Tag.Orientation: 1, Tag.Make: "Maker"})
    assert properties(path)["Orientation"] == "1"
    assert not [key for key in result.info if key.startswith(("Raw", "exif:"))]


def test_a_turned_tiff_loses_its_stated_shape_and_swaps_its_scale(tmp_path):
    turn = [(Tag.Orientation, "H", 1, 6, False)]
    tifffile.imwrite(tmp_path / "in.tif", PIXELS, resolution=(1, 2), resolutionunit=1, extratags=turn)
    with tifffile.TiffFile(convert(tmp_path / "in.tif", ".tif")) as file:
        assert (file.asarray().shape, file.pages.first.description) == ((24, 16, 3), "")
        assert file.pages.first.resolution == (2, 1)
    assert Image.open(convert(tmp_path / "in.tif", ".png")).info["aspect"] == (2, 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(6, 61), st.integers(0, 255), st.integers(1, 8))
def test_damage_to_exif_never_raises_or_grows_the_block(place, value, orientation):
    block = bytearray(with_thumbnail(zlib.compress(bytes(99)), (Tag.JpegIFOffset, Tag.JpegIFByteCount)))
    block[place] = value
    assert len(update_exif(bytes(block[6:]), (70_000, 9), orientation)) <= len(block) - 6
