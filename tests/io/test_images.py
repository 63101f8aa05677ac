"""Pixels: every format and depth, read and written, checked against other libraries."""

import os
import struct
import zlib

import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from skimage import data

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.images import Picture, read_image, read_pages, write_image, write_pages
from intrinsic_torch.io.picture import Metadata

PHOTO = np.ascontiguousarray(data.astronaut()[40:104, 180:276])
EXACT = [
    *[(".png", dtype) for dtype in ("uint8", "uint16")],
    *[(".tif", dtype) for dtype in ("uint8", "uint16", "int16", "uint32", "float16", "float32", "float64")],
    *[(".exr", dtype) for dtype in ("float16", "float32")],
]


def noise(shape, dtype):
    generator = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return generator.normal(0.5, 2, shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def error(first, second):
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.parametrize(("suffix", "dtype"), EXACT)
@given(height=st.integers(1, 9), width=st.integers(1, 9), channels=st.sampled_from([(), (2,), (3,), (4,)]))
def test_round_trip_is_exact(tmp_path, suffix, dtype, height, width, channels):
    pixels, path = noise((height, width, *channels), dtype), tmp_path / f"a{suffix}"
    write_image(path, pixels)
    np.testing.assert_array_equal(read_image(path).pixels, pixels, strict=True)
    if dtype != "float64":
        np.testing.assert_array_equal(_read_with_oiio(path), pixels, strict=True)


@pytest.mark.parametrize(
    ("suffix", "channels"), [(".bmp", ()), *[(s, (c,)) for s in (".bmp", ".webp") for c in (3, 4)]]
)
def test_bmp_and_webp_are_exact(tmp_path, suffix, channels):
    pixels, path = noise((31, 29, *channels), "uint8"), tmp_path / f"a{suffix}"
    write_image(path, pixels)
    np.testing.assert_array_equal(read_image(path).pixels, pixels)
    np.testing.assert_array_equal(Image.open(path), pixels)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_pillows_modes(tmp_path, suffix, mode):
    image = Image.fromarray(PHOTO).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    pixels = read_image(tmp_path / f"a{suffix}").pixels
    np.testing.assert_allclose(Image.fromarray(pixels).convert("RGB"), image.convert("RGB"), atol=1)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (PHOTO.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, PHOTO),
        (PHOTO, {"tile": (16, 16), "compression": "lzw", "bigtiff": True}, PHOTO),
        (PHOTO, {"compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)}, PHOTO),
        (np.uint16([[1, 258]]), {"byteorder": ">"}, np.uint16([[1, 258]])),
        (np.uint16([[0, 4095]]), {"bitspersample": 12}, np.uint16([[0, 65535]])),
        (np.uint8([[0, 55]]), {"photometric": "miniswhite"}, np.uint8([[255, 200]])),
        (np.array([[True, False]]), {"photometric": "miniswhite"}, np.uint8([[0, 255]])),
    ],
)
def test_tiffs_many_layouts(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    pixels = read_image(tmp_path / "a.tif").pixels
    assert (pixels.dtype, pixels.shape) == (expected.dtype, expected.shape)
    assert error(pixels, expected) <= 0.6 * (options.get("compression") == "jpeg")


def test_32_bit_bmp_with_an_unused_fourth_byte_is_not_clear(tmp_path):
    Image.fromarray(np.dstack([PHOTO, 0 * PHOTO[..., 0]])).save(tmp_path / "a.bmp")
    np.testing.assert_array_equal(read_image(tmp_path / "a.bmp").pixels, PHOTO)


def test_jpeg_is_of_high_quality(tmp_path):
    write_image(tmp_path / "a.jpg", PHOTO)
    assert error(PHOTO, Image.open(tmp_path / "a.jpg")) < 2


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_is_read_as_rgb(tmp_path, suffix):
    image = Image.fromarray(np.dstack([255 - PHOTO, PHOTO[..., 0] // 4]).copy()).tobytes()
    inks = Image.frombytes("CMYK", PHOTO.shape[1::-1], image)
    inks.save(tmp_path / f"a{suffix}", **({"quality": 100} if suffix == ".jpg" else {}))
    assert error(read_image(tmp_path / f"a{suffix}").pixels, inks.convert("RGB")) < 1


@pytest.mark.parametrize("name", ["a.heic", "misnamed.jpg"])
def test_heic(tmp_path, name):
    pillow_heif.from_pillow(Image.fromarray(PHOTO)).save(tmp_path / name, quality=-1, chroma=444)
    assert error(read_image(tmp_path / name).pixels, PHOTO) < 1


def test_ten_bit_heic_and_avif_keep_their_depth(tmp_path):
    ramp = np.arange(1024, dtype=np.uint16).reshape(32, 32, 1).repeat(3, axis=2)
    pillow_heif.encode("RGB;16", (32, 32), (ramp << 6).tobytes(), tmp_path / "a.heic", quality=-1, chroma=444)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(ramp, level=100, bitspersample=10))
    for name in ("a.heic", "a.avif"):
        assert np.abs(read_image(tmp_path / name).pixels / 65535 - ramp / 1023).max() < 1e-4


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_come_upright_and_stay_so(tmp_path, suffix, orientation):
    image, path = Image.fromarray(PHOTO), tmp_path / f"a{suffix}"
    image.getexif()[0x0112] = orientation
    image.info["exif"] = exif = image.getexif().tobytes()
    if suffix == ".heic":
        pillow_heif.encode("RGB", image.size, image.tobytes(), path, exif=exif, quality=90)
    else:
        image.save(path, exif=exif, **({} if suffix == ".tif" else {"quality": 95}))
    upright = np.asarray(ImageOps.exif_transpose(image))
    write_image(tmp_path / "out.png", read_image(path))
    assert error(upright, ImageOps.exif_transpose(Image.open(tmp_path / "out.png"))) < 4


def _read_with_oiio(path):
    config = oiio.ImageSpec()
    config["oiio:UnassociatedAlpha"] = 1
    reader = oiio.ImageInput.open(str(path), config)
    pixels = reader.read_image(reader.spec().format)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def test_png_suite(public_data, tmp_path):
    paths = sorted((public_data / "formats" / "pngsuite").glob("*.png"))
    assert len(paths) == 161
    for path in paths:
        expected, picture = _read_with_oiio(path), read_image(path)
        np.testing.assert_array_equal(picture.pixels, expected, err_msg=path.name, strict=True)
        write_image(tmp_path / "a.png", picture)
        np.testing.assert_array_equal(_read_with_oiio(tmp_path / "a.png"), expected, err_msg=path.name)


def test_exif_suite(public_data):
    for number in range(1, 9):
        path = public_data / "formats" / "exif" / f"Portrait_{number}.jpg"
        np.testing.assert_array_equal(read_image(path).pixels, ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.parametrize(
    ("name", "pixels", "lost"),
    [
        ("a.jpg", noise((4, 4, 4), "uint8"), "alpha"),
        ("a.webp", noise((4, 4), "uint16"), "16-bit"),
        ("a.png", noise((4, 4), "float32"), "32-bit float"),
        ("a.exr", noise((4, 4), "float64"), "64-bit float"),
    ],
)
def test_loss_is_refused_unless_allowed(tmp_path, name, pixels, lost):
    with pytest.raises(InputError, match=f"cannot hold .*{lost}"):
        write_image(tmp_path / name, pixels)
    assert not list(tmp_path.iterdir())
    write_image(tmp_path / name, pixels, allow_loss=True)
    assert read_image(tmp_path / name).pixels.shape[:2] == (4, 4)


def test_dropping_alpha_does_not_reveal_hidden_pixels(tmp_path):
    write_image(tmp_path / "a.jpg", np.dstack([PHOTO, 0 * PHOTO[..., 0]]), allow_loss=True)
    assert read_image(tmp_path / "a.jpg").pixels.min() == 255


def test_premultiplied_alpha_keeps_its_look(tmp_path):
    picture = Picture(np.uint8([[[50, 20, 0, 100]]]), Metadata(premultiplied=True))
    write_image(tmp_path / "a.tif", picture)
    write_image(tmp_path / "a.png", read_image(tmp_path / "a.tif"))
    assert Image.open(tmp_path / "a.png").getpixel((0, 0)) == (128, 51, 0, 100)


def test_pages(tmp_path):
    pages = [Picture(PHOTO), Picture(noise((5, 7), "uint16"))]
    write_pages(tmp_path / "a.tif", pages)
    for page, read in zip(pages, read_pages(tmp_path / "a.tif"), strict=True):
        np.testing.assert_array_equal(read.pixels, page.pixels)
    with pytest.raises(InputError, match="2 pages"):
        read_image(tmp_path / "a.tif")
    with pytest.raises(InputError, match="cannot hold 2 pages"):
        write_pages(tmp_path / "a.png", pages, allow_loss=True)


def test_a_stack_cut_short_is_not_read_as_a_shorter_stack(tmp_path):
    write_pages(tmp_path / "a.tif", [Picture(PHOTO)] * 3)
    with tifffile.TiffFile(tmp_path / "a.tif") as stack:
        os.truncate(tmp_path / "a.tif", stack.pages[2].offset + 5)
    with pytest.raises(InputError, match="truncated"):
        read_pages(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".png", ".webp", ".avif"])
def test_animations_are_refused(tmp_path, suffix):
    Image.fromarray(PHOTO).save(
        tmp_path / f"a{suffix}", save_all=True, append_images=[Image.fromarray(~PHOTO)]
    )
    with pytest.raises(InputError, match="animation"):
        read_pages(tmp_path / f"a{suffix}")


def test_a_jpeg_with_a_phones_preview_is_one_picture(tmp_path):
    Image.fromarray(PHOTO).save(
        tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]
    )
    assert read_image(tmp_path / "a.jpg").pixels.shape == PHOTO.shape


@pytest.fixture(params=[".png", ".jpg", ".tif", ".bmp", ".webp", ".exr", ".avif", ".heic"])
def photo_file(request, tmp_path):
    path = tmp_path / f"photo{request.param}"
    if request.param == ".heic":
        pillow_heif.from_pillow(Image.fromarray(PHOTO)).save(path)
    elif request.param == ".avif":
        Image.fromarray(PHOTO).save(path)
    else:
        write_image(path, PHOTO)
    return path


def test_truncated_files_get_one_line(photo_file, capfd):
    content = photo_file.read_bytes()
    for share in (0, 0.003, 0.02, 0.5, 0.9):
        photo_file.write_bytes(content[: int(share * len(content))])
        with pytest.raises(InputError) as raised:
            read_image(photo_file)
        assert str(raised.value).startswith(f"{photo_file}: ")
        assert "\n" not in str(raised.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_with_a_piece_missing_is_refused_though_it_ends_properly(tmp_path, mode):
    Image.fromarray(PHOTO).convert(mode).save(path := tmp_path / "a.jpg", quality=95)
    content = path.read_bytes()
    path.write_bytes(content[:-600] + content[-100:])
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=25)
@given(place=st.integers(0, 400), value=st.sampled_from([0, 1, 7, 128, 255]))
def test_a_damaged_header_is_read_or_refused(photo_file, place, value):
    content = bytearray(photo_file.read_bytes())
    content[place] = value
    damaged = photo_file.with_stem("damaged")
    damaged.write_bytes(content)
    try:
        assert read_image(damaged).pixels.size > 0
    except InputError as error:
        assert str(error).startswith(f"{damaged}: ")


@pytest.mark.parametrize(
    "name", ["é 写真", "a?b=1&c", "<UDIM>#%04d", "-\n", os.fsdecode(b"caf\xe9"), "x" * 251]
)
@pytest.mark.parametrize("suffix", [".png", ".tif", ".exr"])
def test_any_file_name(tmp_path, name, suffix):
    path = tmp_path / name / f"{name}{suffix}"
    write_image(path, PHOTO)
    assert read_image(path).pixels.shape == PHOTO.shape


@pytest.mark.parametrize(("suffix", "options"), [(".tif", {"compression": "group4"}), (".png", {})])
def test_a_blank_scan_is_not_taken_for_a_false_header(tmp_path, suffix, options):
    Image.new("1", (5000, 7000), 1).save(tmp_path / f"a{suffix}", **options)
    assert read_image(tmp_path / f"a{suffix}").pixels.min() == 255


def test_a_header_past_the_limit_is_refused(tmp_path):
    write_image(tmp_path / "a.png", PHOTO)
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="400 megapixels, and the limit is 300"):
        read_image(tmp_path / "a.png")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".png"])
def test_pillows_own_pixel_limit_neither_applies_nor_changes(suffix, tmp_path, monkeypatch):
    write_image(path := tmp_path / f"a{suffix}", np.zeros((40, 50, 3), np.uint8))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_image(path).pixels.shape == (40, 50, 3) and Image.MAX_IMAGE_PIXELS == 100
