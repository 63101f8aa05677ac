import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means

from intrinsic_torch import InputError, denoise, load_model, measure_noise, models
from intrinsic_torch.data.camera import photograph
from intrinsic_torch.data.photos import public_photos
from intrinsic_torch.data.polyu import polyu
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.denoising.removal import remove_noise
from intrinsic_torch.denoising.tiling import in_tiles
from intrinsic_torch.images.colour import luma
from intrinsic_torch.solver.strategies import ToTolerance

PHOTOS = {"grey": data.camera()[60:252, 150:342] / 255, "colour": data.astronaut()[20:212, 120:312] / 255}


def noisy(clean, sigma):
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape)


def decibels(clean, estimate):
    return peak_signal_noise_ratio(clean, estimate, data_range=1)


@pytest.mark.parametrize("kind", PHOTOS)
@pytest.mark.parametrize("sigma", [10 / 255, 25 / 255, 75 / 255])
def test_it_beats_non_local_means_with_or_without_sigma(kind, sigma):
    clean = PHOTOS[kind]
    image = noisy(clean, sigma)
    peer = denoise_nl_means(
        image, 5, 6, 0.7 * sigma, sigma=sigma, channel_axis=2 if kind == "colour" else None
    )
    told = decibels(clean, denoise(image, sigma))
    assert told > decibels(clean, peer) + 1
    assert decibels(clean, denoise(image)) > told - 0.2


def test_camera_noise_needs_no_options(device):
    clean = torch.tensor(PHOTOS["colour"]).permute(2, 0, 1).float().expand(8, -1, -1, -1)
    shots = photograph(clean, torch.Generator().manual_seed(1))
    found = denoise(shots.to(device))
    assert found.device.type == device.type
    assert (psnr(found.cpu(), clean) - psnr(shots, clean)).mean() > 1.2


@pytest.mark.parametrize("kind", PHOTOS)
def test_a_clean_image_comes_back_nearly_untouched(kind):
    assert decibels(PHOTOS[kind], denoise(PHOTOS[kind])) > 40
    np.testing.assert_allclose(denoise(PHOTOS[kind], 0), PHOTOS[kind], atol=1e-7)


def test_strength_orders_how_much_is_removed():
    image = noisy(PHOTOS["colour"], 0.05)
    removed = [np.std(image - denoise(image, strength=strength)) for strength in (0, 0.5, 1, 2)]
    assert removed[0] < 1e-7
    assert removed == sorted(set(removed))


@pytest.mark.parametrize(
    ("gain", "offset"), [(0.004, 0.01), (0.02, 0.9), (255, 0), (2, -1), (1, 40), (1e-12, 0)]
)
@pytest.mark.parametrize("told", [True, False])
def test_any_range_is_treated_as_well_as_the_usual_one(gain, offset, told):
    clean = PHOTOS["grey"]
    image = noisy(clean, 0.06)
    moved = denoise(image * gain + offset, 0.06 * gain if told else None)
    assert decibels(clean, (moved - offset) / gain) > decibels(clean, denoise(image, 0.06)) - 0.25


def test_grey_saved_as_rgb_is_denoised_as_grey():
    image = noisy(PHOTOS["grey"], 0.1)
    np.testing.assert_allclose(denoise(np.dstack([image] * 3), 0.1)[..., 1], denoise(image, 0.1), atol=1e-4)


def test_a_wide_blank_border_does_not_hide_the_noise():
    clean = PHOTOS["grey"]
    image = noisy(clean, 0.08)
    framed = denoise(np.pad(image, 96))[96:-96, 96:-96]
    # The gauge calls such noise uneven, which costs a little. The input is 9 dB below.
    assert decibels(clean, framed) > decibels(clean, denoise(image, 0.08)) - 0.5


@pytest.mark.parametrize("kind", PHOTOS)
@pytest.mark.parametrize("sigma", [25 / 255, 50 / 255])
def test_tiled_is_within_a_grey_level_of_whole(kind, sigma):
    clean = data.camera()[..., None] if kind == "grey" else data.astronaut()
    image = torch.tensor(noisy(clean[:400, :400] / 255, sigma)).permute(2, 0, 1)[None].float()
    tiled, whole = (remove_noise(load_model(kind), image, sigma, tile=tile).image for tile in (160, 4096))
    assert 0 < (tiled - whole).abs().max() <= 1 / 255


@given(height=st.integers(1, 90), width=st.integers(1, 90), count=st.integers(1, 5))
def test_tiles_cover_every_pixel_of_every_image(height, width, count):
    images, offsets = torch.rand(count, 1, height, width), torch.arange(count).view(-1, 1, 1, 1)
    assert torch.equal(
        in_tiles(lambda piece, region: piece + offsets[region[0]], images, 24, 5, 4), images + offsets
    )


def test_a_batch_equals_its_items(device):
    batch = torch.rand(3, 3, 40, 52, device=device) * torch.tensor([1, 0.1, 9], device=device).view(
        3, 1, 1, 1
    )
    batch[1] = batch[1, :1]
    span = batch.amax((1, 2, 3), keepdim=True)
    # In float, the two differ by rounding alone. Eight bits can turn that into a step of a feature.
    rounding = 2e-4 if device.type == "cuda" else 1e-5  # cuDNN convolves in TF32.
    for images, tolerance in ((batch, 0.5 / 255), (batch.clone().requires_grad_(), rounding)):
        items = torch.stack([denoise(each) for each in images])
        torch.testing.assert_close(denoise(images) / span, items / span, atol=tolerance, rtol=0)


def test_sigma_is_in_the_images_own_units():
    image = (noisy(PHOTOS["colour"], 0.1).clip(0, 1) * 255).round().astype(np.uint8)
    expected = denoise(image / 255, 25 / 255).clip(0, 1) * 255
    assert np.abs(np.asarray(denoise(Image.fromarray(image), 25)) - expected).max() < 0.51
    with pytest.raises(InputError, match=r"did you mean 0\.098"):
        denoise(image / 255, 25)
    with pytest.raises(InputError, match=r"did you mean 25\.5"):
        denoise(image, 0.1)
    for bad in (-1, float("nan"), "25"):
        with pytest.raises(InputError, match="sigma"):
            denoise(image, bad)


def test_public_photos_gain_what_the_manual_says(public_data):
    """The first few images of each test set, against floors a little below the shipped models' scores."""
    photos = [pair.target for pair in public_photos("BSD68", public_data, slice(4))]
    scores = [psnr(denoise(photo + 25 / 255 * torch.randn_like(photo)), photo) for photo in photos]
    assert torch.stack(scores).mean() > 28.8
    pairs = polyu("test", public_data)[::12]
    gains = [psnr(denoise(pair.observed), pair.target) - psnr(pair.observed, pair.target) for pair in pairs]
    assert torch.stack(gains).mean() > 2


def test_either_model_takes_either_kind_of_image():
    for kind, model in (("grey", "colour"), ("colour", "grey")):
        image = noisy(PHOTOS[kind], 0.08)
        assert decibels(PHOTOS[kind], denoise(image, model=model)) > decibels(PHOTOS[kind], image) + 4


@pytest.mark.parametrize("kind", PHOTOS)
def test_the_fixed_solver_steps_are_as_good_as_the_exact_solve(kind):
    image, model = noisy(PHOTOS[kind], 0.15), load_model(kind)
    quick = denoise(image, 0.15, model=model)
    model.stages[0].solver = ToTolerance()
    exact = denoise(image, 0.15, model=model)
    assert decibels(exact, quick) > 48
    assert decibels(PHOTOS[kind], quick) > decibels(PHOTOS[kind], exact) - 0.02


@pytest.mark.parametrize("model", [None, "grey"])
@pytest.mark.parametrize(("strength", "colour_strength"), [(0, 1), (1, 0.3), (0.5, 2), (2, 1.5)])
def test_brightness_and_colour_each_follow_their_own_strength(model, strength, colour_strength):
    image = torch.tensor(noisy(PHOTOS["colour"][:48, :48], 0.05)).permute(2, 0, 1).float()
    found = denoise(image, strength=strength, colour_strength=colour_strength, model=model)
    brightness, colour = (denoise(image, strength=each, model=model) for each in (strength, colour_strength))
    torch.testing.assert_close(luma(found), luma(brightness))
    torch.testing.assert_close(found - luma(found), colour - luma(colour))
    with pytest.raises(InputError, match="colour_strength"):
        denoise(image, colour_strength=-1)


@pytest.mark.parametrize("kind", PHOTOS)
@pytest.mark.parametrize("model", [None, "grey", "denoise_small"])
@pytest.mark.parametrize(
    ("scale", "dtype"), [(255, np.uint8), (65535, np.uint16), (900, np.uint16), (1, float)]
)
def test_noise_is_measured_in_the_images_own_units(kind, model, scale, dtype):
    image = (noisy(0.2 + 0.6 * PHOTOS[kind], 0.04) * scale).astype(dtype)
    found = measure_noise(image, model=model)
    assert isinstance(found, float)
    assert found == pytest.approx(0.04 * scale, rel=0.1)


@pytest.mark.parametrize("model", [None, "denoise_small"])
def test_each_image_of_a_batch_is_measured_alone(model, device):
    sigmas = torch.tensor([0, 0.02, 0.1], device=device)
    batch = 0.5 + sigmas.view(3, 1, 1, 1) * torch.randn(3, 3, 64, 64, device=device)
    batch[1] = batch[1, :1]
    found = measure_noise(batch, model=model)
    torch.testing.assert_close(found, sigmas, rtol=0.1, atol=0)
    assert found.tolist() == pytest.approx([measure_noise(each, model=model) for each in batch])


def test_a_model_with_no_gauge_needs_no_other_model(monkeypatch):
    model, clean = load_model("denoise_small"), PHOTOS["grey"]
    models._cached_model.cache_clear()
    monkeypatch.setattr(models, "load_model", None)
    image = noisy(clean, 0.05)
    assert measure_noise(np.pad(image, 100), model=model) == pytest.approx(0.05, rel=0.1)
    told = decibels(clean, denoise(image, 0.05, model=model))
    assert decibels(clean, denoise(image, model=model)) > told - 0.1


@given(height=st.integers(1, 20), width=st.integers(1, 20), model=st.sampled_from(["grey", "denoise_small"]))
def test_noise_can_be_measured_at_any_size(height, width, model):
    assert 0 <= measure_noise(torch.rand(1, height, width), model=model) < 2


def test_faint_stars_survive_beside_bright_ones_in_16_bits():
    points, places = np.zeros((200, 200)), np.random.default_rng(1).integers(5, 195, (2, 30))
    points[*places] = np.r_[np.full(20, 100), np.geomspace(1000, 50_000, 10)]
    stars = gaussian_filter(points, 1) * 2 * np.pi
    found = denoise(noisy(stars + 700, 10).round().astype(np.uint16)) - 700.0
    assert np.mean(found[points == 100] / stars[points == 100]) > 0.8
    assert found[stars < 0.1].std() < 5


def test_a_bright_subject_on_a_quiet_background_is_denoised():
    clean = PHOTOS["grey"][:56, :56]
    image = noisy(np.zeros((192, 192)), 1e-4)
    image[:56, :56] = noisy(clean, 0.05)
    assert decibels(clean, denoise(image, 0.05)[:56, :56]) > decibels(clean, image[:56, :56]) + 4
