import pytest
import torch
from skimage import data

from intrinsic_torch import denoise, load_model, measure_noise
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.noise_profile import profile_planes, white_profile
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.training import colour_start
from intrinsic_torch.training.colour_start import colour_from_grey


@pytest.mark.parametrize("refined", [True, False])
def test_with_no_weights_on_hue_the_channels_mean_is_the_grey_models_result(refined, monkeypatch):
    monkeypatch.setattr(colour_start, "_HUE_SCALE", 0)
    stage = StageLayout(widths=[8], blocks=[1], solver_steps=30, feature_gain=5, refined_regressors=refined)
    grey = Pipeline(Architecture("denoise", 1, 4, [stage, stage], gauge_width=4, local_gauge=refined))
    colour = colour_from_grey(grey)
    image, sigma = torch.rand(2, 3, 32, 32) - 0.5, torch.tensor([0.1, 0.3])
    brightness = image.mean(1, keepdim=True)

    expected = grey(brightness, profile_planes(white_profile(sigma / 3**0.5, 1)))
    found = colour(image, profile_planes(white_profile(sigma, 3)))
    assert (found.mean(1, keepdim=True) - expected).std() < 0.01 * expected.std()
    assert (found[:, 0] - found[:, 1]).std() > 0.1 * expected.std()

    expected, found = grey.gauge(brightness + 0.5), colour.gauge(image + 0.5)
    torch.testing.assert_close(found[:, :-1], 3**0.5 * expected[:, :-1].repeat_interleave(2, 1))
    torch.testing.assert_close(found[:, -1], expected[:, -1])


def test_the_shipped_grey_model_starts_a_colour_one_that_denoises_brightness_as_well():
    grey = load_model("grey")
    colour = colour_from_grey(grey).requires_grad_(False)
    clean = torch.from_numpy(data.coffee()[100:228, 200:328]).movedim(-1, 0)[None] / 255
    noisy = clean + 0.1 * torch.randn_like(clean)
    ours = denoise(noisy, model=colour).mean(1, keepdim=True)
    its = denoise(noisy.mean(1, keepdim=True), model=grey)
    assert psnr(ours, clean.mean(1, keepdim=True)) > psnr(its, clean.mean(1, keepdim=True)) - 0.1
    assert measure_noise(noisy[0], model=colour) == pytest.approx(0.1, rel=0.1)


def test_the_gauge_can_learn_hue():
    """Its responses are squared, so a filter that is blind to hue gets no gradient from hue."""
    colour = colour_from_grey(load_model("grey"))
    hue = 0.1 * torch.randn(1, 3, 32, 32)
    colour.gauge(0.5 + hue - hue.mean(1, keepdim=True)).log().sum().backward()
    assert colour.gauge.filters[0].weight.grad.abs().max() > 1e-2
