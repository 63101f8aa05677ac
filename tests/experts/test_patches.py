import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.patches import extract_patches, laplacian_pyramid, patch_size

KINDS = st.sampled_from(["basic", "multiscale"])


@given(KINDS, st.integers(1, 12), st.integers(1, 12), st.sampled_from([1, 3]), st.floats(-5, 5))
def test_any_size_is_described_and_a_constant_is_ignored(kind, height, width, channels, constant):
    image = torch.rand(2, channels, height, width, dtype=torch.float64)
    patches = extract_patches(image, kind)
    assert patches.shape == (2, patch_size(kind, channels), height, width)
    torch.testing.assert_close(extract_patches(image + constant, kind), patches)


def test_basic_patch_is_the_window_less_its_mean(device):
    image = torch.rand(1, 1, 9, 11, device=device)
    window = image[0, 0, 2:7, 4:9].flatten()
    torch.testing.assert_close(extract_patches(image, "basic")[0, :, 4, 6], window - window.mean())


def test_pyramid_matches_scipy_and_adds_up_to_the_image():
    image = torch.rand(1, 1, 20, 17, dtype=torch.float64)
    taps = np.array([1, 4, 6, 4, 1]) / 16
    spread = np.insert(taps, [1, 2, 3, 4], 0)
    once = ndimage.convolve(image[0, 0].numpy(), np.outer(taps, taps), mode="nearest")
    twice = ndimage.convolve(once, np.outer(spread, spread), mode="nearest")
    fine, middle, coarse = laplacian_pyramid(image)
    np.testing.assert_allclose(middle[0, 0], once - twice, atol=1e-12)
    np.testing.assert_allclose(coarse[0, 0], twice, atol=1e-12)
    torch.testing.assert_close(fine + middle + coarse, image)


def test_multiscale_sees_further_than_basic():
    image = torch.zeros(1, 1, 31, 31)
    image[..., 15, 21] = 1
    assert not extract_patches(image, "basic")[0, :, 15, 15].any()
    assert extract_patches(image, "multiscale")[0, :, 15, 15].any()


def test_unknown_kind_is_named():
    with pytest.raises(InputError, match="'wavelet'"):
        extract_patches(torch.rand(1, 1, 4, 4), "wavelet")
