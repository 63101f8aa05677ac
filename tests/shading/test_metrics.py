import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch.data.mit import FOLDS, mit_objects
from intrinsic_torch.shading.metrics import albedo_errors, lmse, local_error, mean_removed_error


def windows_one_by_one(estimate, truth, mask):
    error = energy = 0.0
    for top in range(0, truth.shape[0] - 19, 10):
        for left in range(0, truth.shape[1] - 19, 10):
            window = np.s_[top : top + 20, left : left + 20]
            ours, true = estimate[window][mask[window]], truth[window][mask[window]]
            scale = ours @ true / (ours @ ours) if len(ours) else 0
            error, energy = error + np.sum((scale * ours - true) ** 2), energy + true @ true
    return error / energy


@given(st.integers(20, 55), st.integers(20, 55), st.sampled_from([1e-8, 1.0, 1e6]))
def test_local_error_is_the_loop_over_windows_at_any_exposure(height, width, exposure):
    estimate, truth = torch.rand(2, 3, height, width, dtype=torch.float64)
    mask = torch.rand(1, height, width) < 0.7
    mask[:, 15:] = False
    expected = windows_one_by_one(estimate.mean(0).numpy(), truth.mean(0).numpy(), mask[0].numpy())
    assert float(local_error(estimate * exposure, truth, mask)) == pytest.approx(expected)


def test_the_image_as_its_own_shading_has_the_known_score(public_data):
    scores = [
        lmse(pair.observed, torch.ones_like(pair.observed), pair.target, pair.albedo, pair.mask)
        for pair in mit_objects(FOLDS[1] + FOLDS[2], public_data)
    ]
    assert float(torch.stack(scores).mean()) == pytest.approx(0.0726, abs=5e-5)


def test_mean_removed_error_is_the_variance_of_the_difference_inside_the_mask(device):
    estimate, truth = torch.rand(2, 2, 1, 9, 7, device=device)
    mask = torch.rand(2, 1, 9, 7, device=device) < 0.5
    expected = torch.stack(
        [each[inside].var(correction=0) for each, inside in zip(estimate - truth, mask, strict=True)]
    )
    torch.testing.assert_close(mean_removed_error(estimate + 3, truth, mask), expected)


def test_empty_masks_and_tiny_images_score_zero_with_finite_gradients():
    estimate = torch.rand(1, 1, 3, 2, requires_grad=True)
    truth, mask = torch.rand(1, 1, 3, 2), torch.zeros(1, 1, 3, 2, dtype=torch.bool)
    score = local_error(estimate, truth, mask) + mean_removed_error(estimate, truth, mask)
    score.backward()
    assert score == 0 and not estimate.grad.any()


def test_albedo_errors_ignore_exposure_and_tell_shade_from_tint():
    generator = torch.Generator().manual_seed(0)
    truth = 0.2 + torch.rand(3, 8, 8, generator=generator)
    left = torch.arange(8) < 4
    shaded, tinted = (
        truth * (0.6 * left).exp(),
        truth * (torch.tensor([0.6, 0, -0.6])[:, None, None] * left).exp(),
    )
    assert albedo_errors(5 * truth, truth) == pytest.approx((0, 0), abs=1e-5)
    assert albedo_errors(shaded, truth) == pytest.approx((0.3, 0), abs=1e-5)
    assert albedo_errors(tinted, truth)[1] == pytest.approx(0.3 * (2 / 3) ** 0.5, abs=1e-5)
    assert albedo_errors(shaded, truth, left.expand(1, 8, 8)) == pytest.approx((0, 0), abs=1e-5)
