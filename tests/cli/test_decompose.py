import imagecodecs
import numpy as np
import pytest
import torch
from skimage import data

import intrinsic_torch as it
from intrinsic_torch.colour import srgb_to_linear
from intrinsic_torch.io.images import read_image, write_image
from intrinsic_torch.io.picture import Metadata, Picture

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
