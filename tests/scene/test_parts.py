import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch.data.street import Street
from intrinsic_torch.scene.lights import Lights
from intrinsic_torch.scene.metrics import (
    contrast_kept,
    detail_kept,
    flicker_left,
    mask_scores,
    objects_changed,
    standing_objects_kept,
)
from intrinsic_torch.scene.reflectance import log_reflectance
from intrinsic_torch.scene.sampling import EvenSample, sample_stride, window_background

sides, factors, channels = st.integers(1, 23), st.integers(1, 5), st.sampled_from([1, 3])


@pytest.mark.parametrize("covered", [0, 5, 22])
def test_a_light_and_its_gain_are_found_whatever_covers_it(covered):
    patterns = 0.1 * torch.randn(3, 3 * 30 * 40)
    lights = Lights((torch.randn(40, 3) @ patterns).view(-1, 3, 30, 40), [0] * 40)
    truth = (torch.tensor([[0.8, -0.5, 1.0]]) @ patterns).view(1, 3, 30, 40) + torch.rand(3, 1, 1)
    seen = truth.clone()
    seen[..., :covered] = 2 * torch.randn(3, 30, covered)
    pattern, gain = lights.project(seen)
    assert (pattern + gain - truth).abs().mean() < 0.02


def test_reflectance_ignores_a_shadow_that_covers_most_pixels_most_of_the_time(device):
    truth = torch.rand(20, 30, 3, device=device) + 0.2
    shadowed = [
        truth * torch.where(torch.arange(30, device=device) > edge, 0.4, 1)[:, None] for edge in range(9)
    ]
    expected = truth.log() - truth.log().mean((0, 1))
    torch.testing.assert_close(log_reflectance(shadowed), expected, atol=0.03, rtol=0)


@given(st.integers(1, 500))
def test_a_sample_is_even_and_bounded(count):
    sample = EvenSample(16)
    for index in range(count):
        if sample.wants(index):
            sample.add(index, torch.full((1, 1, 1), float(index)))
    kept = [round(float(each) - 8) for each in sample.take(255)]
    assert kept == list(range(0, count, sample.stride))
    assert sample.stride == sample_stride(count, 8)
    assert min(count, 8) <= len(kept) <= 16


def test_a_window_drops_a_passer_by_but_never_mixes_lights():
    empty = torch.rand(40, 40, 3) * 100 + 50
    visited, shadowed = empty.clone(), empty.clone()
    visited[4:10, 4:10], shadowed[:20] = 10, empty[:20] / 2
    torch.testing.assert_close(
        window_background([empty * 1.2, visited, empty], 1, 3).float(), empty, atol=0.2, rtol=0
    )
    assert torch.equal(window_background([empty, shadowed, empty], 1, 3), shadowed)


def test_the_street_is_the_product_of_its_truth():
    frame = Street(50, 60, 80, noise=0)[20]
    expected = np.minimum(255 * frame.gain * frame.illumination * frame.surfaces, 255)
    assert np.abs(frame.image - expected).max() <= 0.501
    assert np.array_equal((frame.surfaces != Street(1, 60, 80).reflectance).any(2), frame.foreground)
    assert frame.foreground.any()


def test_the_scores_at_their_extremes():
    frames = np.random.default_rng(0).integers(50, 200, (5, 30, 40, 3), np.uint8)
    assert (flicker_left(frames, frames), contrast_kept(lambda x: x, frames)) == pytest.approx((1, 1))
    assert (flicker_left(frames, frames * 0), contrast_kept(lambda x: x * 0, frames)) == pytest.approx(
        (0, 0), abs=1e-5
    )
    truth, masks = (
        np.array([[[1, 1, 0, 0]], [[0, 0, 0, 0]]], bool),
        np.array([[[0, 1, 1, 0]], [[1, 0, 0, 0]]], bool),
    )
    assert mask_scores(masks, truth) == pytest.approx({"f_measure": 0.4, "iou": 1 / 3})


def test_the_scores_of_content_at_their_extremes():
    frames = np.random.default_rng(0).integers(50, 200, (6, 30, 40, 3), np.uint8)
    labels = np.zeros((6, 30, 40), np.uint8)
    labels[:, :10, :10] = labels[:, 20:, 20:] = 255
    dimmed = frames / 2
    dimmed[:, :10, :10] = 0
    assert objects_changed(frames, dimmed, labels) == 0.5
    for result, share in ((lambda x: x, 1), (lambda x: x * 0, 0)):
        assert detail_kept(frames, result(frames), slice(None)) == pytest.approx(share, abs=1e-4)
        assert standing_objects_kept(result, frames, frames[0, ::-1]) == pytest.approx([share] * 6, abs=1e-4)
