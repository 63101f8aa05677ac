import socket
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from skimage import data

import intrinsic_torch as it
from intrinsic_torch.experts import backbone
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.io.images import read_image, write_image
from intrinsic_torch.io.picture import Metadata, Picture, convert_depth
from intrinsic_torch.io.profiles import as_linear, embeddable_profile
from intrinsic_torch.io.spaces import BT2020
from intrinsic_torch.models import save_model
from intrinsic_torch.shading.pictures import decompose_picture, relight_picture
from intrinsic_torch.shading.relighting import relight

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


@pytest.mark.parametrize("suffix", ["png", "exr"])
@pytest.mark.parametrize(
    ("source", "metadata"), [("a.png", Metadata(icc=ADOBE)), ("a.exr", Metadata(gamma=1, premultiplied=True))]
)
def test_python_writes_the_same_files(command, clean, suffix, source, metadata):
    write_image(source, Picture(np.dstack([clean // 2, clean[..., 0] | 128]), metadata))
    assert command(f"decompose {source} -o out --format {suffix}")[0] == 0
    assert command(f"decompose {source} -o out --relight 0.5") == (0, [])
    layers = decompose_picture(read_image(source), format=suffix)
    for name, picture in {
        f"a_shading.{suffix}": layers.shading,
        f"a_albedo.{suffix}": layers.albedo,
        f"a_relit{source[1:]}": relight_picture(read_image(source), 0.5),
    }.items():
        write_image(name, picture)
        ours, commands = read_image(name), read_image(f"out/{name}")
        np.testing.assert_array_equal(ours.pixels, commands.pixels, strict=True)
        assert embeddable_profile(ours) == embeddable_profile(commands)


def test_relighting_writes_one_photo_like_the_input(command, clean):
    exif = Image.Exif()
    exif[0x0110] = "Phone"
    Image.fromarray(clean).save("a.jpg", exif=exif, icc_profile=ADOBE)
    assert command("decompose a.jpg -o out --relight 0.7") == (0, [])
    (path,) = Path("out").iterdir()
    before, after = Image.open("a.jpg"), Image.open(path)
    assert (path.name, after.info["icc_profile"], after.getexif()[0x0110]) == ("a_relit.jpg", ADOBE, "Phone")
    assert np.mean(after) == pytest.approx(np.mean(before), abs=1.5)
    assert np.std(after) < 0.95 * np.std(before)


def test_relighting_follows_the_mask_the_model_and_the_format(command, clean):
    mask = np.tri(*clean.shape[:2], 30, dtype=np.uint8)
    write_image("a.png", clean)
    write_image("mask.png", mask)
    line = "decompose a.png -o . --relight 0.6 --mask mask.png --model document --linear --format tif"
    assert command(line) == (0, [])
    expected = relight(clean, 0.6, mask=mask, model="document", linear=True)
    np.testing.assert_allclose(read_image("a_relit.tif").pixels, expected.astype(int), atol=1)


@pytest.mark.parametrize(
    ("name", "dtype", "channels", "metadata"),
    [
        ("a.png", "uint8", 1, Metadata()),
        ("a.png", "uint16", 4, Metadata(icc=ADOBE)),
        ("a.png", "uint8", 3, Metadata(gamma=1.8, primaries=BT2020)),
        ("a.tif", "uint8", 4, Metadata(premultiplied=True)),
        ("a.tif", "float32", 4, Metadata(data_channels=1)),
        ("a.exr", "float16", 4, Metadata(gamma=1, premultiplied=True)),
    ],
)
def test_relighting_by_nothing_gives_any_file_back(command, clean, name, dtype, channels, metadata):
    pixels = np.dstack([clean // 2, clean[..., 0] | 128])[:24, :32, :channels]
    write_image(name, Picture(convert_depth(pixels, np.dtype(dtype)), metadata))
    assert command(f"decompose {name} -o b{name} --relight 0") == (0, [])
    before, after = read_image(name), read_image(f"b{name}")
    np.testing.assert_allclose(after.pixels, before.pixels, 1e-5, strict=True)
    assert after.metadata == before.metadata


@pytest.mark.parametrize("model", ["guided", "coarse_guide.safetensors"])
def test_a_backbone_that_cannot_be_downloaded_stops_the_run_with_one_message(
    command, tmp_path, monkeypatch, model
):
    stages = [StageLayout(widths=[8, 8, 8], blocks=[1, 1, 1], guide_width=width) for width in (32, 0)]
    save_model(Pipeline(Architecture("shading", 3, stages=stages)), "coarse_guide.safetensors")
    for name in "ab":
        write_image(f"{name}.png", data.coffee()[:32, :32])
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setattr(backbone, "_URL", f"http://127.0.0.1:{unanswered.getsockname()[1]}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("INTRINSIC_TORCH_DATA", str(tmp_path / "cache"))
        backbone.backbone_weights.cache_clear()
        code, lines = command(f"decompose a.png b.png -o out --model {model}")
        assert code == 1 and len(lines) == 1 and str(tmp_path / "cache" / "dinov2-small") in lines[0]
        assert not list(Path().glob("out/*"))
        assert command("decompose a.png -o out")[0] == 0
