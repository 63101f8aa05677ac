import numpy as np
import pytest
import torch
from PIL import Image

from intrinsic_torch.cli.main import main
from intrinsic_torch.data.folder import denoising_folder, marker_folder, shading_folder
from intrinsic_torch.data.splits import SPLITS
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.images import write_image
from intrinsic_torch.io.picture import Metadata, Picture


def write(root, name, value=100, size=(10, 20)):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L" if isinstance(value, int) else "RGB", size, value).save(root / name)


def level(image):
    return round(float(image.mean()) * 255)


@pytest.mark.parametrize("count", [3, 4, 19, 20, 35])
def test_each_photo_is_in_exactly_one_split(tmp_path, count):
    for index in range(count):
        write(tmp_path, f"album/{index}.png", index)
    (tmp_path / "notes.txt").write_text("not an image")
    splits = [denoising_folder(split, tmp_path) for split in SPLITS]
    assert sorted(level(pair.target) for pairs in splits for pair in pairs) == list(range(count))
    assert all(splits) and len(splits[0]) >= len(splits[2])
    assert all(pair.kind == "clean" for pair in splits[0])


@pytest.mark.parametrize(
    ("noisy", "clean"),
    [
        ("noisy/{}.png", "clean/{}.tif"),
        ("{}_noisy.png", "{}_clean.png"),
        ("{}/Noisy.png", "{}/Clean.png"),
        ("{}_real.png", "{}_mean.png"),
        ("first/{}.png", "second/{}.png"),
    ],
)
def test_pairs_are_matched_by_name(tmp_path, noisy, clean):
    for index in range(12):
        write(tmp_path, noisy.format(index), index)
        write(tmp_path, clean.format(index), index + 100)
    pairs = [pair for split in SPLITS for pair in denoising_folder(split, tmp_path)]
    assert sorted((level(pair.observed), level(pair.target)) for pair in pairs) == [
        (i, i + 100) for i in range(12)
    ]


def test_a_role_word_in_a_clean_photos_name_is_only_a_word(tmp_path):
    for name in ("my_first.png", "real.png", "noisy street.png"):
        write(tmp_path, name)
    assert sum(len(denoising_folder(split, tmp_path)) for split in SPLITS) == 3


def test_split_folders_are_followed(tmp_path):
    for index in range(5):
        write(tmp_path, f"train/{index}.png", index)
    write(tmp_path, "test/0.png", 50)
    found = [[level(pair.target) for pair in denoising_folder(split, tmp_path)] for split in SPLITS]
    assert found == [[0, 1, 2, 3], [4], [50]]


def test_a_single_image_is_shared_out_by_rows(tmp_path):
    Image.fromarray(np.arange(50, dtype=np.uint8)[:, None].repeat(8, 1)).save(tmp_path / "only.png")
    strips = [denoising_folder(split, tmp_path)[0].target for split in SPLITS]
    torch.testing.assert_close(torch.cat(strips, 1)[0, :, 0], torch.arange(50) / 255)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no images"),
        ({"noisy/a.png": {}}, r"a\.png: no matching clean"),
        ({"noisy/a.png": {}, "clean/a.png": {}, "clean/b.png": {}}, r"b\.png: no matching noisy"),
        ({"noisy/a.png": {}, "noisy/a.bmp": {}, "clean/a.png": {}}, "same name"),
        ({"noisy/a.png": {}, "clean/a.png": {"size": (9, 20)}}, "9×20.*10×20"),
        ({"noisy/a.png": {}, "clean/a.png": {"value": (1, 2, 3)}}, "grey"),
    ],
)
def test_bad_folders_get_a_clear_error(tmp_path, files, cause):
    for name, options in files.items():
        write(tmp_path, name, **options)
    with pytest.raises(InputError, match=cause):
        denoising_folder("train", tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ("image/a.png", "shading/a.png", "mask/a.png"),
        ("a.png", "a_shading.png", "a_mask.png"),
        ("a/diffuse.png", "a/shading.png", "a/mask.png"),
    ],
)
def test_shading_pairs_come_in_linear_light_with_their_masks(tmp_path, names):
    for name, value in zip(names, (128, 188, 255), strict=True):
        write(tmp_path, name, value)
    (pair,), (linear,) = shading_folder("train", tmp_path), shading_folder("train", tmp_path, linear=True)
    assert (level(pair.observed), level(pair.target), level(linear.observed)) == (55, 128, 128)
    assert pair.mask.all() and pair.mask.shape == pair.target.shape


@pytest.mark.parametrize(("suffix", "gamma"), [("png", 1.0), ("png", 1.8), ("tif", 1.0), ("tif", 1.8)])
def test_shading_pairs_are_decoded_by_their_own_profile(tmp_path, suffix, gamma):
    metadata = Metadata(gamma=gamma, png_chunks=((b"gAMA", round(100_000 / gamma).to_bytes(4)),))
    grey = Picture(np.full((20, 10, 3), 128, np.uint8), metadata)
    for role in ("image", "shading"):
        write_image(tmp_path / f"a_{role}.{suffix}", grey)
    (pair,), (linear,) = shading_folder("train", tmp_path), shading_folder("train", tmp_path, linear=True)
    assert level(pair.observed) == level(pair.target) == round(255 * (128 / 255) ** gamma)
    assert level(linear.observed) == 128


@pytest.mark.parametrize("suffix", ["tif", "exr"])
def test_the_exact_shading_that_decompose_writes_can_be_trained_on(tmp_path, suffix):
    Image.linear_gradient("L").resize((40, 40)).convert("RGB").save(tmp_path / "a.png")
    assert main(["decompose", str(tmp_path / "a.png"), "-o", str(tmp_path), "--format", suffix]) == 0
    (pair,) = shading_folder("train", tmp_path)
    (as_written,) = shading_folder("train", tmp_path, linear=True)
    assert pair.target.std() > 0.01
    torch.testing.assert_close(pair.target, as_written.target, atol=1e-4, rtol=1e-3)


def test_marker_observes_red_and_takes_green_as_the_shading(tmp_path):
    write(tmp_path, "sheet.png", (60, 200, 10))
    (pair,) = marker_folder("train", tmp_path, linear=True)
    assert (level(pair.observed), level(pair.target)) == (60, 200)
    write(tmp_path, "sheet.png", 60)
    with pytest.raises(InputError, match=r"sheet\.png.*colour"):
        marker_folder("train", tmp_path)
