import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.data import astronaut

from intrinsic_torch.data.batches import Crops, Pair
from intrinsic_torch.data.camera import gaussian_blur, jpeg, photograph
from intrinsic_torch.data.noisy import NoiseMix, NoisyCrops
from intrinsic_torch.data.photos import clean_pair
from intrinsic_torch.experts.noise_gauge import measured_profile


def as_tensor(array):
    return torch.tensor(np.asarray(array)).permute(2, 0, 1)[None] / 255


@given(height=st.integers(1, 30), width=st.integers(1, 30))
def test_crops_are_unbroken_pieces_of_one_example(height, width):
    ramp = (torch.arange(height)[:, None] * 100 + torch.arange(width))[None].float()
    pairs = [Pair("a", ramp, -ramp, ramp % 2 == 0), Pair("b", ramp + 10_000, -ramp - 10_000, ramp % 2 == 0)]
    batch = Crops(pairs, torch.device("cpu")).sample(16, 8, torch.Generator().manual_seed(0))
    assert torch.equal(batch.target, -batch.observed)
    assert torch.equal(batch.mask, batch.observed % 2 == 0)
    assert all(set(batch.observed.diff(dim=axis).abs().unique().tolist()) <= {0, 1, 100} for axis in (2, 3))


def test_blur_matches_scipy():
    image = torch.rand(1, 1, 20, 20)
    expected = gaussian_filter(image[0, 0].numpy(), 1.5, mode="nearest", radius=4)
    np.testing.assert_allclose(
        gaussian_blur(image, torch.full((1, 1, 1, 1), 1.5), 4)[0, 0], expected, atol=1e-6
    )


@pytest.mark.parametrize("subsampled", [False, True])
def test_jpeg_loses_what_libjpeg_loses(subsampled):
    photo = astronaut()[64:192, 160:288]
    Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=40, subsampling=2 * subsampled)
    real = as_tensor(Image.open(file))
    ours = jpeg(as_tensor(photo), torch.full((1, 1, 1, 1), 40.0), torch.tensor(subsampled))
    assert (ours - real).std() < 0.35 * (real - as_tensor(photo)).std()


def test_camera_noise_is_shared_between_neighbours():
    clean = torch.full((64, 3, 48, 48), 0.4)
    profile = measured_profile(photograph(clean, torch.Generator().manual_seed(0)) - clean)
    assert (profile[:, 3] / profile[:, 1]).nanmedian() > 1.8


@pytest.mark.parametrize("channels", [1, 3])
def test_batches_state_their_noise_truly(device, channels):
    photo = as_tensor(astronaut())[0, :channels]
    pairs = [clean_pair("a", photo), Pair("b", photo + 0.05 * torch.randn_like(photo), photo)]
    batch = NoisyCrops(pairs, NoiseMix(), channels, 48, device)(40, torch.Generator(device).manual_seed(0))
    assert batch.observed.shape == batch.target.shape == (40, channels, 48, 48)
    ratio = measured_profile(batch.observed - batch.target)[:, 0] / batch.context[:, 0]
    assert float(ratio.nanmedian()) == pytest.approx(1, abs=0.03)
