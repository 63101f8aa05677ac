"""Colour spaces, alpha and planes: kept between formats, or refused."""

import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.images import read_image, read_pages, write_image, write_pages
from intrinsic_torch.io.picture import Metadata, Picture, convert_depth
from intrinsic_torch.io.profiles import linear_planes

COLOUR = np.full((16, 16, 3), (150, 120, 90), np.uint8)
SRGB = imagecodecs.cms_profile("srgb")
ADOBE = imagecodecs.cms_profile("adobergb")
D65, P3 = (0.3127, 0.329), (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
D50, PROPHOTO = (0.3457, 0.3585), (0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001)
REC709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)


def profile(white, primaries, gamma):
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=primaries, gamma=gamma)


def on_screen(pixels, icc):
    """The first pixel in levels of sRGB."""
    values = convert_depth(np.atleast_3d(pixels)[:1, :1, :3], np.dtype(np.float32))
    return 255 * imagecodecs.cms_transform(values, icc, SRGB, colorspace="rgb", outcolorspace="rgb")[0, 0]


def seen(path):
    """How a viewer shows a file, by the labels that other libraries find in it."""
    if path.suffix == ".exr":
        image = oiio.ImageBuf(str(path))
        points = image.spec().getattribute("chromaticities") or (*REC709, *D65)
        is_srgb = image.spec().getattribute("colorInteropID") == "srgb_rec709_scene"
        return on_screen(image.get_pixels(), SRGB if is_srgb else profile(points[6:], points[:6], 1.0))
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as file:
            return on_screen(file.asarray(), file.pages.first.iccprofile or SRGB)
    image = Image.open(path)
    icc = image.info.get("icc_profile")
    if not icc and "gamma" in image.info:
        points = image.info.get("chromaticity", (*D65, *REC709))
        icc = profile(points[:2], points[2:], 1 / image.info["gamma"])
    return on_screen(np.asarray(image.convert("RGB")), icc or SRGB)


def png(path, **chunks):
    info = PngImagePlugin.PngInfo()
    for kind, content in chunks.items():
        info.add(kind.encode(), content)
    Image.fromarray(COLOUR).save(path, "PNG", pnginfo=info)


def exr(path, pixels, names=None, **attributes):
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], "half")
    spec.channelnames = names or spec.channelnames
    for name, value in attributes.items():
        spec.attribute(name, "string" if isinstance(value, str) else "float[8]", value)
    writer = oiio.ImageOutput.create("exr")
    writer.open(str(path), spec)
    writer.write_image(pixels)
    writer.close()


def heic(path, primaries, transfer):
    points = {"color_primaries": primaries, "transfer_characteristics": transfer, "full_range_flag": 1}
    pillow_heif.encode("RGB", (16, 16), COLOUR.tobytes(), path, quality=-1, save_nclx_profile=True, **points)


def avif(path, primaries, transfer):
    path.write_bytes(imagecodecs.avif_encode(COLOUR, level=100, primaries=primaries, transfer=transfer))


def camera_jpeg(path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    Image.fromarray(COLOUR).save(path, "JPEG", quality=100, exif=exif)


def whole(*numbers):
    return np.rint(np.multiply(numbers, 100_000)).astype(">u4").tobytes()


ADOBE_PRIMARIES = (0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
SOURCES = {
    "profile": (lambda path: Image.fromarray(COLOUR).save(path, "PNG", icc_profile=ADOBE), ADOBE),
    "camera": (camera_jpeg, ADOBE),
    "adobe chunks": (lambda path: png(path, gAMA=whole(1 / 2.2), cHRM=whole(*D65, *ADOBE_PRIMARIES)), ADOBE),
    "prophoto chunks": (
        lambda path: png(path, gAMA=whole(1 / 1.8), cHRM=whole(*D50, *PROPHOTO)),
        profile(D50, PROPHOTO, 1.8),
    ),
    "gamma": (lambda path: png(path, gAMA=whole(1)), profile(D65, REC709, 1.0)),
    "linear exr": (lambda path: exr(path, COLOUR), profile(D65, REC709, 1.0)),
    "wide exr": (lambda path: exr(path, COLOUR, chromaticities=(*P3, *D65)), profile(D65, P3, 1.0)),
    "named exr": (lambda path: exr(path, COLOUR, colorInteropID="lin_p3d65_scene"), profile(D65, P3, 1.0)),
    "heic": (lambda path: heic(path, 12, 4), profile(D65, P3, 2.2)),
    "avif": (lambda path: avif(path, 12, 8), profile(D65, P3, 1.0)),
}


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".bmp", ".exr"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_picture_looks_the_same_in_any_format_even_with_loss(tmp_path, source, suffix):
    make, icc = SOURCES[source]
    make(tmp_path / "in")
    picture, path = read_image(tmp_path / "in"), tmp_path / f"out{suffix}"
    write_image(path, picture, allow_loss=True)
    if (source, suffix) == ("named exr", ".exr"):
        assert oiio.ImageBuf(str(path)).spec()["colorInteropID"] == "lin_p3d65_scene"
    else:
        np.testing.assert_allclose(seen(path), on_screen(COLOUR, icc), atol=2)


@pytest.mark.parametrize("suffix", [".bmp", ".exr"])
@pytest.mark.parametrize("source", ["profile", "camera", "prophoto chunks", "heic"])
def test_a_format_that_cannot_state_the_colours_is_refused(tmp_path, source, suffix):
    SOURCES[source][0](tmp_path / "in")
    with pytest.raises(InputError, match=r"cannot hold the colour profile; write a \.png"):
        write_image(tmp_path / f"out{suffix}", read_image(tmp_path / "in"))


@pytest.mark.parametrize("suffix", [".bmp", ".exr"])
def test_an_srgb_label_is_no_loss(tmp_path, suffix):
    png(tmp_path / "in.png", gAMA=whole(1 / 2.2), cHRM=whole(*D65, *REC709))
    for picture in (read_image(tmp_path / "in.png"), Picture(COLOUR, Metadata(icc=SRGB))):
        write_image(tmp_path / f"out{suffix}", picture)
        np.testing.assert_allclose(seen(tmp_path / f"out{suffix}"), COLOUR[0, 0], atol=0.5)


def test_a_grey_profile_survives_a_format_without_grey(tmp_path):
    grey = imagecodecs.cms_profile("gray", whitepoint=D65, gamma=1.0)
    write_image(tmp_path / "a.webp", Picture(np.full((4, 4), 46, np.uint8), Metadata(icc=grey)))
    np.testing.assert_allclose(seen(tmp_path / "a.webp"), 118, atol=1)


@pytest.mark.parametrize("make", [heic, avif, lambda path, *points: png(path, cICP=bytes([*points, 0, 1]))])
@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_goes_only_to_png_and_is_never_taken_for_srgb(tmp_path, make, transfer, name):
    make(tmp_path / "in", 9, transfer)
    picture = read_image(tmp_path / "in")
    write_image(tmp_path / "a.png", picture)
    assert b"cICP" + bytes([9, transfer, 0, 1]) in (tmp_path / "a.png").read_bytes()
    for suffix in (".jpg", ".tif", ".webp", ".bmp", ".exr"):
        with pytest.raises(InputError, match=rf"{name}.*write a \.png"):
            write_image(tmp_path / f"a{suffix}", picture, allow_loss=True)
    with pytest.raises(InputError, match=name):
        linear_planes(picture.colour, picture.metadata)


@given(st.tuples(*[st.integers(0, 255)] * 3, st.integers(1, 255)), st.booleans())
def test_exr_is_premultiplied_and_png_is_not(tmp_path, pixel, grey):
    pixels = np.uint8([[pixel[2:] if grey else pixel]])
    write_image(tmp_path / "a.exr", pixels)
    stored = oiio.ImageBuf(str(tmp_path / "a.exr")).get_pixels()
    np.testing.assert_allclose(stored[..., :-1], pixels[..., :-1] / 255 * pixel[3] / 255, atol=1e-3)
    write_image(tmp_path / "a.webp", read_image(tmp_path / "a.exr"), allow_loss=True)
    assert Image.open(tmp_path / "a.webp").convert("RGBA").getpixel((0, 0))[2:] == pytest.approx(
        pixel[2:], abs=1
    )


def test_premultiplied_heic(tmp_path):
    stored = np.dstack([COLOUR // 2, np.full((16, 16), 128, np.uint8)])
    pillow_heif.encode("RGBa", (16, 16), stored.tobytes(), tmp_path / "a.heic", quality=-1, chroma=444)
    write_image(tmp_path / "a.png", read_image(tmp_path / "a.heic"))
    assert Image.open(tmp_path / "a.png").getpixel((0, 0)) == pytest.approx((150, 120, 90, 128), abs=3)


@pytest.mark.parametrize("source", [".tif", ".exr"])
@pytest.mark.parametrize(("colours", "extras"), [(3, 1), (1, 1), (1, 2)])
def test_other_channels_are_never_taken_for_alpha_or_colour(tmp_path, source, colours, extras):
    pixels, path = (
        np.dstack([COLOUR[..., :colours], *[COLOUR[..., 0] // 15] * extras]),
        tmp_path / f"in{source}",
    )
    if source == ".exr":
        exr(path, pixels, (*("RGB" if colours == 3 else "Y"), *["Z", "mask"][:extras]))
    else:
        kind = "rgb" if colours == 3 else "minisblack"
        tifffile.imwrite(path, pixels, photometric=kind, planarconfig="contig", extrasamples=[0] * extras)
    picture = read_image(path)
    with pytest.raises(InputError, match=r"neither colour nor alpha; write a \.tif"):
        write_image(tmp_path / "a.png", picture)
    write_image(tmp_path / "a.png", picture, allow_loss=True)
    kept = convert_depth(imagecodecs.imread(tmp_path / "a.png"), COLOUR.dtype)
    np.testing.assert_array_equal(np.atleast_3d(kept), COLOUR[..., :colours])
    write_image(tmp_path / "a.tif", picture)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.pages.first.extrasamples == (0,) * extras
    write_image(tmp_path / "a.exr", picture)
    stored = oiio.ImageBuf(str(tmp_path / "a.exr"))
    assert "A" not in stored.spec().channelnames
    np.testing.assert_allclose(stored.get_pixels(), pixels / 255, atol=1e-3)


STACK = np.random.default_rng(0).random((3, 2, 16, 16), np.float32)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "truncate": True},
        {"imagej": True},
        {"truncate": True},
        {"ome": True},
        {"volumetric": True, "tile": (16, 16)},
    ],
    ids=str,
)
def test_every_plane_of_a_stack_is_kept(tmp_path, options):
    tifffile.imwrite(tmp_path / "in.tif", STACK, photometric="minisblack", **options)
    write_pages(tmp_path / "out.tif", read_pages(tmp_path / "in.tif"))
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif").reshape(STACK.shape), STACK)


def test_a_stack_keeps_its_axes_and_scale_and_no_single_plane_claims_them(tmp_path):
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2.5}
    tifffile.imwrite(tmp_path / "in.tif", STACK, imagej=True, resolution=(4, 8), metadata=metadata)
    pages = read_pages(tmp_path / "in.tif")
    write_pages(tmp_path / "out.tif", pages)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert (file.series[0].axes, file.imagej_metadata["unit"]) == ("ZCYX", "um")
        assert (file.pages.first.resolution, file.pages.first.resolutionunit) == ((4, 8), 1)
    for name in ("one.exr", "one.tif"):
        write_image(tmp_path / name, pages[0])
        assert b"ImageJ" not in (tmp_path / name).read_bytes()


def test_a_stack_with_one_header_that_is_cut_short_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "in.tif", STACK, imagej=True, truncate=True)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="truncated"):
        read_pages(path)


@pytest.mark.parametrize(("name", "colours"), [("a.tif", "cfa"), ("a.tif", "minisblack"), ("a.NEF", None)])
def test_a_raw_file_never_yields_its_preview(tmp_path, name, colours):
    with tifffile.TiffWriter(tmp_path / name) as writer:
        writer.write(COLOUR, subfiletype=1, subifds=int(bool(colours)))
        if colours:
            writer.write(np.zeros((64, 64), np.uint16), photometric=colours)
    with pytest.raises(InputError, match="camera RAW"):
        read_pages(tmp_path / name)


def test_a_pyramid_is_its_largest_level(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(COLOUR, subifds=1)
        writer.write(COLOUR[::2, ::2], subfiletype=1)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels, COLOUR)


@pytest.mark.parametrize("compression", ["raw", "jpeg"])
def test_lab_is_refused_however_it_is_compressed(tmp_path, compression):
    Image.frombytes("LAB", (16, 16), COLOUR.tobytes()).save(tmp_path / "a.tif", compression=compression)
    with pytest.raises(InputError, match="not grey, RGB"):
        read_image(tmp_path / "a.tif")
