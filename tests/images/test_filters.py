import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter
from torch.nn import functional as F

from intrinsic_torch.images import filters, resampling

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
    assert torch.equal(filters.dilate(planes, radius), F.max_pool2d(planes, side, 1, radius))
    means = F.avg_pool2d(F.pad(planes, (radius,) * 4, mode="replicate"), side, 1)
    torch.testing.assert_close(filters.box_mean(planes, radius), means)


@given(sides, sides)
def test_halving_and_doubling_match_torchs_own(height, width):
    planes = torch.rand(2, 3, height, width)
    torch.testing.assert_close(filters.halve(planes), F.avg_pool2d(planes, 2, ceil_mode=True))
    doubled = F.interpolate(planes, scale_factor=2, mode="bilinear")[..., :-1, :]
    torch.testing.assert_close(filters.double(planes, doubled.shape[2:]), doubled)


@given(st.integers(2, 9), st.floats(0, 1), st.sampled_from([0, 0.4]))
def test_the_temporal_quantile_is_numpys(count, share, missing):
    stack = torch.rand(count, 4, 5)
    stack[1:][torch.rand(count - 1, 4, 5) < missing] = torch.nan
    expected = np.nanquantile(stack, share, 0)
    np.testing.assert_allclose(filters.temporal_quantile(stack, share), expected, atol=1e-5)


@given(sides, sides, st.integers(1, 7))
def test_a_box_that_is_cut_at_the_border_matches_scipy(height, width, radius):
    image = torch.rand(height, width)
    total, count = (
        uniform_filter(each.numpy(), 2 * radius + 1, mode="constant")
        for each in (image, torch.ones_like(image))
    )
    torch.testing.assert_close(
        filters.box_mean(image[None, None], radius, "cut")[0, 0], torch.from_numpy(total / count)
    )
