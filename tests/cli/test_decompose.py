import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from skimage import data

import intrinsic_torch as it
from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.io.images import read_image, write_image
from intrinsic_torch.io.picture import Metadata, Picture
from intrinsic_torch.io.profiles import as_linear, embeddable_profile
from intrinsic_torch.io.spaces import BT2020

ADOBE = imagecodecs.cms_profile("adobergb")


def from_srgb(values):
    return srgb_to_linear(torch.from_numpy(values)).numpy()


def parts(suffix):
    return [read_image(f"out/a_{part}.{suffix}") for part in ("shading", "albedo")]


@pytest.mark.parametrize("suffix", ["exr", "tif"])
@pytest.mark.parametrize(
    ("source", "metadata", "options", "to_light"),
    [
        ("a.png", Metadata(), "", from_srgb),
        ("a.png", Metadata(icc=ADOBE), "", lambda values: values ** (563 / 256)),
        ("a.png", Metadata(icc=ADOBE), "--linear", np.asarray),
        ("a.png", Metadata(png_chunks=((b"gAMA", (50_000).to_bytes(4)),)), "", np.square),
        ("a.exr", Metadata(gamma=1), "", np.asarray),
    ],
)
def test_float_parts_multiply_to_the_files_light(command, clean, suffix, source, metadata, options, to_light):
    write_image(source, Picture(clean, metadata))
    assert command(f"decompose {source} -o out --format {suffix} {options}") == (0, [])
    shading, albedo = parts(suffix)
    np.testing.assert_allclose(shading.pixels * albedo.pixels, to_light(clean / 255), atol=5e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_viewable_parts_keep_depth_alpha_and_profile(command, clean, dtype):
    pixels = np.dstack([clean, clean[..., 0]]) * dtype(np.iinfo(dtype).max // 255)
    write_image("a.png", Picture(pixels, Metadata(icc=ADOBE)))
    assert command("decompose a.png -o out") == (0, [])
    for part in parts("png"):
        assert part.metadata.icc == ADOBE
        np.testing.assert_array_equal(part.alpha, pixels[..., 3:], strict=True)


def test_the_albedo_file_is_the_albedo_in_srgb(command, clean):
    mask = np.tri(*clean.shape[:2], 30, dtype=np.uint8)
    write_image("a.png", clean)
    write_image("mask.png", mask)
    assert command("decompose a.png -o out --mask mask.png") == (0, [])
    expected = it.decompose(clean, mask).albedo.clip(0, 1)
    np.testing.assert_allclose(from_srgb(parts("png")[1].pixels / 255), expected, atol=0.006)


def test_a_page_comes_out_white(command):
    write_image("a.png", data.page())
    assert command("decompose a.png -o out --model document") == (0, [])
    albedo = parts("png")[1].pixels
    assert np.median(albedo) > 235
    assert np.percentile(albedo, 3) < 150


def test_clipping_floats_to_png_is_mentioned(command, clean):
    write_image("a.exr", Picture(clean, Metadata(gamma=1)))
    code, (note,) = command("decompose a.exr -o out")
    assert (code, parts("png")[0].pixels.dtype) == (0, np.uint16)
    assert "--format exr" in note


@pytest.mark.parametrize("options", ["", "--linear"])
def test_wide_primaries_keep_their_label(command, clean, options):
    write_image("a.png", Picture(clean, Metadata(gamma=1.8, primaries=BT2020)))
    assert command(f"decompose a.png -o out {options}") == (0, [])
    expected = as_linear(Metadata(icc=embeddable_profile(Picture(clean, Metadata(primaries=BT2020)))))
    assert as_linear(parts("png")[1].metadata).primaries == pytest.approx(expected.primaries, abs=1e-3)


def test_hdr_is_refused(command, clean):
    write_image("a.png", Picture(clean, Metadata(png_chunks=((b"cICP", bytes([9, 16, 0, 1])),))))
    code, (message,) = command("decompose a.png -o out --allow-loss")
    assert code == 1 and "a.png: its HDR (PQ) colours cannot be decoded" in message


def test_depth_is_no_mask(command, clean):
    write_image("a.tif", Picture(np.dstack([clean, 0 * clean[..., 0]]), Metadata(data_channels=1)))
    write_image("b.tif", clean)
    assert command("decompose a.tif b.tif -o out") == (0, [])
    np.testing.assert_array_equal(parts("png")[1].pixels, read_image("out/b_albedo.png").pixels)


def test_exr_parts_multiply_to_the_premultiplied_image(command, clean):
    write_image("a.png", np.dstack([clean, clean[..., 0] | 1]))
    assert command("decompose a.png -o out --format exr") == (0, [])
    shading, albedo = parts("exr")
    np.testing.assert_allclose(
        shading.pixels * albedo.colour, from_srgb(clean / 255) * albedo.alpha, atol=5e-4
    )


def test_the_parts_do_not_carry_the_calibration_of_the_inputs_values(command, clean):
    tifffile.imwrite("a.tif", clean[..., 0], imagej=True, metadata={"cf": 0, "c0": -1000, "c1": 8})
    assert command("decompose a.tif -o out --format tif") == (0, [])
    with tifffile.TiffFile("out/a_albedo.tif") as file:
        assert file.imagej_metadata is None
