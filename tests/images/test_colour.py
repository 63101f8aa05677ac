import numpy as np
import torch
from skimage.color import rgb2xyz

from intrinsic_torch.images.colour import linear_to_srgb, srgb_to_linear


def test_decoding_matches_scikit_image():
    grey = np.linspace(0, 1, 256)
    luminance = rgb2xyz(np.repeat(grey[None, :, None], 3, axis=2))[0, :, 1]
    np.testing.assert_allclose(srgb_to_linear(torch.from_numpy(grey)), luminance, atol=1e-6)


def test_round_trip_outside_the_unit_range(device):
    values = torch.linspace(-3, 3, 1001, device=device)
    torch.testing.assert_close(linear_to_srgb(srgb_to_linear(values)), values)


def test_gradients_are_right_at_and_below_zero():
    values = torch.tensor([-2, -0.001, 0, 0.001, 0.5, 2], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(srgb_to_linear, values)
    assert torch.autograd.gradcheck(linear_to_srgb, values)
