import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from intrinsic_torch.data.street import Street
from intrinsic_torch.scene import grids, resampling
from intrinsic_torch.scene.metrics import contrast_kept, flicker_left, mask_scores
from intrinsic_torch.scene.reflectance import log_reflectance, temporal_median
from intrinsic_torch.scene.sampling import EvenSample, window_background

sides, factors, channels = st.integers(1, 23), st.integers(1, 5), st.sampled_from([1, 3])


@given(sides, sides, factors, channels)
def test_resampling_matches_torchs_own(device, height, width, factor, colours):
    planes = torch.rand(2, colours, height, width, device=device)
    pictures = planes.permute(0, 2, 3, 1)
    padded = F.pad(planes, (0, -width % factor, 0, -height % factor), mode="replicate")
    torch.testing.assert_close(
        resampling.shrink(pictures, factor).permute(0, 3, 1, 2), F.avg_pool2d(padded, factor)
    )
    size = (height * factor - factor // 2, width * factor - factor + 1)
    enlarged = F.interpolate(planes, scale_factor=factor, mode="bilinear")[..., : size[0], : size[1]]
    torch.testing.assert_close(resampling.enlarge(pictures, factor, size).permute(0, 3, 1, 2), enlarged)


@given(sides, sides, st.integers(1, 7))
def test_filters_match_pooling(height, width, radius):
    planes, side = torch.rand(2, 1, height, width), 2 * radius + 1
    assert torch.equal(grids.dilate(planes, radius), F.max_pool2d(planes, side, 1, radius))
    means = F.avg_pool2d(F.pad(planes, (radius,) * 4, mode="replicate"), side, 1)
    torch.testing.assert_close(grids.box_mean(planes, radius), means)


@given(st.integers(2, 9))
def test_the_temporal_median_is_numpys(count):
    stack = torch.rand(count, 4, 5)
    np.testing.assert_allclose(temporal_median(stack), np.median(stack, 0), rtol=1e-6)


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
