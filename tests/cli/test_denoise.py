import imagecodecs
import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio as psnr

import intrinsic_torch as it
from intrinsic_torch.cli.commands.denoise import Denoise
from intrinsic_torch.cli.main import main
from intrinsic_torch.io.folders import list_images
from intrinsic_torch.io.images import read_image, read_pages, write_image, write_pages
from intrinsic_torch.io.picture import Picture, convert_depth


@pytest.mark.parametrize(
    ("suffix", "dtype", "sigma"),
    [("png", "uint8", 20), ("png", "uint16", 20 * 257), ("exr", "float16", 20 / 255)],
)
def test_noise_goes_and_depth_and_alpha_stay(command, clean, noisy, suffix, dtype, sigma):
    pixels = convert_depth(np.dstack([noisy, noisy[::-1, :, 0]]), np.dtype(dtype))
    write_image(f"a.{suffix}", pixels)
    assert command(f"denoise a.{suffix} -o b.{suffix} --sigma {sigma} --device cpu") == (0, [])
    result = read_image(f"b.{suffix}").pixels
    np.testing.assert_array_equal(result, it.denoise(pixels, sigma), strict=True)
    np.testing.assert_array_equal(result[..., 3], pixels[..., 3])
    assert psnr(clean, convert_depth(result[..., :3], clean.dtype)) > psnr(clean, noisy) + 6


def test_a_phones_photo_comes_out_upright_with_its_metadata(command, noisy):
    exif, profile = Image.Exif(), imagecodecs.cms_profile("adobergb")
    exif.update({0x0110: "Phone", 0x0112: 6})
    Image.fromarray(noisy).save("a.jpg", exif=exif, icc_profile=profile)
    assert command("denoise a.jpg -o b.jpg") == (0, [])
    result = Image.open("b.jpg")
    assert (result.size, result.info["icc_profile"]) == (noisy.shape[:2], profile)
    assert dict(result.getexif()) == {0x0110: "Phone", 0x0112: 1}


def test_every_page_is_cleaned(command, noisy):
    pages = [noisy, noisy[:20, :30, 0]]
    write_pages("a.tif", [Picture(page) for page in pages])
    assert command("denoise a.tif -o b.tif --strength 0.5 --device cpu") == (0, [])
    for page, result in zip(pages, read_pages("b.tif"), strict=True):
        np.testing.assert_array_equal(result.pixels, it.denoise(page, strength=0.5))


def test_colour_noise_has_its_own_strength(command, noisy):
    write_image("a.png", noisy)
    assert command("denoise a.png -o b.png --strength 0.2 --colour-strength 1 --device cpu") == (0, [])
    expected = it.denoise(noisy, strength=0.2, colour_strength=1, device="cpu")
    np.testing.assert_array_equal(read_image("b.png").pixels, expected)


def test_each_files_noise_is_printed_in_its_own_units(tmp_path, monkeypatch, capfd):
    def flat(sigma, dtype):
        return np.random.default_rng(0).normal(6 * sigma, sigma, (64, 64)).astype(dtype)

    monkeypatch.chdir(tmp_path)
    write_image("in/a.png", flat(20, np.uint8))
    write_image("in/b.png", flat(2000, np.uint16))
    write_pages("in/c.tif", [Picture(flat(sigma, np.uint8)) for sigma in (15, 5)])
    assert main(["denoise", "in", "-o", "out"]) == 0
    lines = [line.partition(": noise ") for line in capfd.readouterr().out.splitlines()]
    found = {name[-5:]: list(map(float, levels.split(" to "))) for name, _, levels in lines if levels}
    expected = {"a.png": [20], "b.png": [2000], "c.tif": [5, 15]}
    assert found == {name: pytest.approx(levels, rel=0.1) for name, levels in expected.items()}


def test_loss_has_to_be_asked_for(command, noisy):
    write_image("a.png", noisy * np.uint16(257))
    code, (message,) = command("denoise a.png -o b.jpg")
    assert code == 1
    assert "16-bit" in message
    assert command("denoise a.png -o b.jpg --allow-loss") == (0, [])


def test_many_small_files_are_batched_without_mixing_them_up(command, noisy, monkeypatch):
    counts, compute = [], Denoise.compute
    monkeypatch.setattr(Denoise, "compute", lambda *given: counts.append(len(given[2])) or compute(*given))
    images = [
        noisy[number % 40 :, number // 2 :][:12, : 16 + number // 95] / np.float32(255)
        for number in range(100)
    ]
    images[97] = images[97] * np.nan
    for number, image in enumerate(images):
        write_image(f"in/{number}.tif", image)
    code, (message,) = command("denoise in -o out")
    assert (code, len(list_images("out"))) == (1, 99)
    assert "in/97.tif" in message and max(counts) == 95
    for number in (0, 21, 94, 95, 98):
        np.testing.assert_allclose(
            read_image(f"out/{number}.tif").pixels, it.denoise(images[number]), atol=1 / 255
        )


def test_bad_files_do_not_stop_the_rest(command, photos, tmp_path):
    photos("in/1.png", "in/3.jpg", "in/deep/6.png")
    (tmp_path / "in/0.png").touch()
    (tmp_path / "in/2.png").write_text("not a picture")
    (tmp_path / "in/4.jpg").write_bytes((tmp_path / "in/3.jpg").read_bytes()[:-100])
    write_image("in/5.tif", np.full((4, 4), np.nan, np.float32))
    (tmp_path / "in/notes.txt").touch()
    code, messages = command("denoise in -o out")
    causes = ["0.png: the file is empty", "2.png: not an image", "4.jpg: damaged", "5.tif: the image has NaN"]
    assert code == 1
    assert all(cause in message for cause, message in zip(causes, sorted(messages), strict=True))
    assert sorted(path.name for path in (tmp_path / "out").rglob("*.*")) == ["1.png", "3.jpg", "6.png"]
