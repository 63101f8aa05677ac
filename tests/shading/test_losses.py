import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio

from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.shading.losses import shading_loss
from intrinsic_torch.shading.page_scores import blurred_background, page_psnr


@pytest.fixture
def example(device):
    shading, albedo = torch.rand(2, 2, 3, 40, 40, device=device) * 0.7 + 0.2
    return shading * albedo, shading


@pytest.mark.parametrize("subject", ["scene", "page"])
def test_the_truth_is_the_minimum(example, subject):
    image, truth = example
    losses = [shading_loss([truth.log() * power], image, truth, None, subject) for power in (0.9, 1, 1.1)]
    assert losses[1] < min(losses[0], losses[2])


def test_only_a_page_has_a_right_level(example):
    image, truth = example
    scene, page = (
        shading_loss([truth.log() + 1], image, truth, None, subject)
        - shading_loss([truth.log()], image, truth, None, subject)
        for subject in ("scene", "page")
    )
    assert abs(scene) < 1e-4 and page > 0.5


@pytest.mark.parametrize("subject", ["scene", "page"])
def test_masked_and_black_pixels_get_no_gradient(example, subject):
    image, truth = example
    mask = torch.ones_like(image[:, :1], dtype=torch.bool)
    mask[0], mask[1, :, :10], image[1, :, 30:], truth[1, :, :10] = False, False, 0, 0
    estimate = torch.randn_like(image).requires_grad_()
    shading_loss([estimate], image, truth, mask, subject).backward()
    assert estimate.grad.isfinite().all() and estimate.grad[1, :, 10:30].any()
    assert not (estimate.grad[0].any() or estimate.grad[1, :, :10].any() or estimate.grad[1, :, 30:].any())


def test_page_psnr_matches_a_fit_in_numpy():
    clean = torch.rand(3, 20, 30)
    page = (clean + 0.1 * torch.rand_like(clean)) * torch.tensor([0.5, 0.7, 0.9]).view(3, 1, 1)
    gains = [
        np.linalg.lstsq(a.reshape(-1, 1), b.flatten())[0]
        for a, b in zip(page.numpy(), clean.numpy(), strict=True)
    ]
    expected = peak_signal_noise_ratio(clean.numpy(), (page.numpy() * np.array(gains)[..., None]).clip(0, 1))
    assert page_psnr(srgb_to_linear(page)[None], srgb_to_linear(clean)[None]).item() == pytest.approx(
        expected, abs=1e-3
    )


def test_the_blurred_background_ignores_thin_print():
    page = torch.full((1, 3, 200, 200), 0.6)
    page[:, :, 20:180:10, 20:180] = 0.05
    torch.testing.assert_close(blurred_background(page), torch.full_like(page, 0.6))
