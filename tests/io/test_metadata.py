import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import ExifTags, Image, IptcImagePlugin, PngImagePlugin
from PIL.TiffImagePlugin import IFDRational

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.images import read_image, write_image
from intrinsic_torch.io.picture import Metadata, Picture

PIXELS = np.arange(6 * 8 * 3, dtype=np.uint8).reshape(6, 8, 3)
PROFILE = imagecodecs.cms_profile("adobergb")
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><a tiff:Orientation="6" xmp:Rating="4"/></x:xmpmeta>'
Tag = ExifTags.Base
MAIN = {Tag.Make: "Maker", Tag.Model: "Mark II", Tag.Copyright: "Mine", Tag.DateTime: "2020:01:02 03:04:05"}
CAMERA = {
    Tag.ExposureTime: IFDRational(1, 250),
    Tag.ExposureBiasValue: IFDRational(-1, 3),
    Tag.ISOSpeedRatings: 3200,
    Tag.DateTimeOriginal: "2020:01:02 03:04:05",
    Tag.LensModel: "50 mm",
}
NOTE = {Tag.MakerNote: b"a maker's private note"}
GPS = {1: "N", 2: (IFDRational(51), IFDRational(30), IFDRational(5, 2))}


def photo(path):
    exif = Image.Exif()
    exif.update({**MAIN, Tag.Orientation: 6, ExifTags.IFD.Exif: CAMERA | NOTE, ExifTags.IFD.GPSInfo: GPS})
    Image.fromarray(PIXELS).save(path, exif=exif.tobytes(), icc_profile=PROFILE, dpi=(300, 150), xmp=XMP)
    return path


def assert_has_tags(path, camera):
    exif = Image.open(path).getexif()
    assert {tag: exif.get(tag) for tag in MAIN} == MAIN
    assert {tag: exif.get_ifd(ExifTags.IFD.Exif).get(tag) for tag in camera} == camera
    assert exif.get_ifd(ExifTags.IFD.GPSInfo) == GPS
    assert exif.get(Tag.Orientation, 1) == 1


@pytest.mark.parametrize("source", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("target", [".jpg", ".png", ".tif", ".webp"])
def test_metadata_passes_between_formats(tmp_path, source, target):
    output = tmp_path / f"out{target}"
    write_image(output, read_image(photo(tmp_path / f"in{source}")))
    assert_has_tags(output, CAMERA | NOTE)
    info = Image.open(output).info
    assert info["icc_profile"] == PROFILE
    if source in (".jpg", ".webp", ".avif"):
        assert info["xmp"] == XMP.replace(b'"6"', b'"1"')
    if source in (".jpg", ".png", ".tif") and target != ".webp":
        assert info["dpi"] == pytest.approx((150, 300), abs=0.1)


def test_camera_tags_pass_through_exr(tmp_path):
    write_image(tmp_path / "a.exr", read_image(photo(tmp_path / "a.jpg")), allow_loss=True)
    write_image(tmp_path / "b.png", read_image(tmp_path / "a.exr"), allow_loss=True)
    assert_has_tags(tmp_path / "b.png", CAMERA)


def test_exr_keeps_its_window_channels_and_attributes(tmp_path):
    spec = oiio.ImageSpec(8, 6, 4, "half")
    spec.x, spec.full_width, spec.channelnames, spec["shot"] = 3, 20, ("R", "G", "B", "Z"), "010"
    typed = {
        "smpte:TimeCode": ("timecode", (18356486, 0)),
        "FramesPerSecond": ("rational", (24000, 1001)),
        "worldtocamera": ("matrix", tuple(map(float, range(16)))),
        "views": ("string[2]", ("left", "right")),
    }
    for name, (kind, value) in typed.items():
        spec.attribute(name, kind, value)
    writer = oiio.ImageOutput.create("exr")
    writer.open(str(tmp_path / "a.exr"), spec)
    writer.write_image(np.ones((6, 8, 4), np.float16))
    writer.close()
    write_image(tmp_path / "b.exr", read_image(tmp_path / "a.exr"))
    kept = oiio.ImageInput.open(str(tmp_path / "b.exr")).spec()
    assert (kept.x, kept.full_width, kept.channelnames, kept["shot"]) == (3, 20, spec.channelnames, "010")
    assert {name: kept[name] for name in typed} == {name: value for name, (_, value) in typed.items()}


def test_jpeg_keeps_its_caption_and_comment(tmp_path):
    record = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0\0\0\0\x0a" + b"\x1c\2\x78\0\5Dawn!"
    segment = b"\xff\xed" + (2 + len(record)).to_bytes(2) + record
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", extra=segment, comment="roll 4")
    write_image(tmp_path / "b.jpg", read_image(tmp_path / "a.jpg"))
    kept = Image.open(tmp_path / "b.jpg")
    assert (IptcImagePlugin.getiptcinfo(kept), kept.info["comment"]) == ({(2, 120): b"Dawn!"}, b"roll 4")


def test_png_keeps_text_and_gamma(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Title", "Spring")
    chunks.add(b"gAMA", (100_000).to_bytes(4))
    Image.fromarray(PIXELS).save(tmp_path / "a.png", pnginfo=chunks)
    write_image(tmp_path / "b.png", read_image(tmp_path / "a.png"))
    assert read_image(tmp_path / "a.png").metadata.gamma == 1
    assert Image.open(tmp_path / "b.png").info == {"Title": "Spring", "gamma": 1}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".exr"])
@pytest.mark.parametrize("exif", [b"nonsense", b"II*\0\xff\xff\0\0", b"MM\0*\0\0\0\x08\0\x09\x01\x0f"])
def test_damaged_exif_does_not_cost_the_pixels(tmp_path, suffix, exif):
    write_image(tmp_path / f"a{suffix}", Picture(PIXELS, Metadata(exif=exif)))
    assert read_image(tmp_path / f"a{suffix}").pixels.shape == PIXELS.shape


def test_bmp_does_not_drop_a_profile_silently(tmp_path):
    with pytest.raises(InputError, match="colour profile"):
        write_image(tmp_path / "a.bmp", Picture(PIXELS, Metadata(icc=PROFILE)))
