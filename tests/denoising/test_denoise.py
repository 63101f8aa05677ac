import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means

from intrinsic_torch import InputError, denoise, load_model
from intrinsic_torch.data.camera import photograph
from intrinsic_torch.data.photos import public_photos
from intrinsic_torch.data.polyu import polyu
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.denoising.removal import remove_noise
from intrinsic_torch.denoising.tiling import in_tiles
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
    assert decibels(clean, framed) > decibels(clean, denoise(image, 0.08)) - 0.4


@pytest.mark.parametrize("kind", PHOTOS)
@pytest.mark.parametrize("sigma", [25 / 255, 50 / 255])
def test_tiled_is_within_a_grey_level_of_whole(kind, sigma):
    clean = data.camera()[..., None] if kind == "grey" else data.astronaut()
    image = torch.tensor(noisy(clean[:400, :400] / 255, sigma)).permute(2, 0, 1)[None].float()
    tiled, whole = (remove_noise(load_model(kind), image, sigma, tile=tile) for tile in (160, 4096))
    assert 0 < (tiled - whole).abs().max() <= 1 / 255


@given(height=st.integers(1, 90), width=st.integers(1, 90), count=st.integers(1, 5))
def test_tiles_cover_every_pixel_of_every_image(height, width, count):
    images, offsets = torch.rand(count, 1, height, width), torch.arange(count).view(-1, 1, 1, 1)
    assert torch.equal(
        in_tiles(lambda piece, items: piece + offsets[items], images, 24, 5, 4), images + offsets
    )


def test_a_batch_equals_its_items(device):
    batch = torch.rand(3, 3, 40, 52, device=device) * torch.tensor([1, 0.1, 9], device=device).view(
        3, 1, 1, 1
    )
    torch.testing.assert_close(
        denoise(batch), torch.stack([denoise(each) for each in batch]), atol=2e-2, rtol=0
    )


def test_the_gradient_is_the_slope_of_the_result():
    image = torch.tensor(noisy(PHOTOS["grey"][:48, :48], 0.1)).float()[None].requires_grad_()
    probe = torch.randn_like(image)
    (gradient,) = torch.autograd.grad((denoise(image, 0.1) * probe).sum(), image)
    step = 0.002 * gradient.sign()
    rise = ((denoise(image + step, 0.1) - denoise(image - step, 0.1)) * probe).sum() / 2
    assert rise.item() == pytest.approx(float((gradient * step).sum()), rel=0.1)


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


def test_public_photos_gain_what_the_manual_says(shared_data):
    """The first few images of each test set, against floors a little below the shipped models' scores."""
    photos = [pair.target for pair in public_photos("BSD68", shared_data, slice(4))]
    scores = [psnr(denoise(photo + 25 / 255 * torch.randn_like(photo)), photo) for photo in photos]
    assert torch.stack(scores).mean() > 28.8
    pairs = polyu("test", shared_data)[::12]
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
