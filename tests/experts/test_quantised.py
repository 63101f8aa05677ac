import copy
import pickle
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from torch import nn
from torch.autograd import forward_ad

from intrinsic_torch import denoise
from intrinsic_torch.data.camera import photograph
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.experts.quantised import Chain, Residual, eight_bits, is_faster, mosaics
from intrinsic_torch.images.colour import luma

needs_kernels = pytest.mark.skipif(not is_faster(), reason="this processor or torch version uses float")


def network():
    """Strides, dilation, biases, odd widths, and layers with and without a ReLU."""
    entry = Chain(
        nn.Conv2d(3, 9, 3, 2, 1), nn.ReLU(), nn.Conv2d(9, 8, 3, 1, 2, 2), nn.Conv2d(8, 8, 1), nn.ReLU()
    )
    return nn.Sequential(entry, Residual(8), Residual(8, bias=True)).requires_grad_(False)


def quick(model, images):
    with eight_bits(model, lambda: model(mosaics(3, [0.0, 0.3]))):
        return model(images)


@needs_kernels
@given(height=st.integers(1, 30), width=st.integers(1, 30))
def test_it_is_close_to_float_and_a_batch_is_exactly_its_items(height, width):
    model, images = network(), torch.rand(3, 3, height, width)
    together, exact = quick(model, images), model(images)
    assert 0 < (together - exact).norm() < 0.03 * exact.norm()
    assert torch.equal(together, torch.cat([quick(model, each) for each in images.split(1)]))


@needs_kernels
def test_a_tile_is_exactly_the_whole_away_from_its_edge():
    model, image = network(), torch.rand(1, 3, 40, 80)
    image[..., 60:] *= 5
    assert torch.equal(quick(model, image[..., :48])[..., :16], quick(model, image)[..., :16])


@needs_kernels
def test_the_largest_weights_and_features_do_not_overflow():
    model, image = Chain(nn.Conv2d(16, 16, 3, bias=False)).requires_grad_(False), torch.ones(1, 16, 8, 8)
    model[0].weight.copy_(torch.randn(16, 16, 1, 1).abs().pow(3).expand(-1, -1, 3, 3))
    with eight_bits(model, lambda: model(image)):
        found = model(image)
    torch.testing.assert_close(found, model(image), rtol=0.02, atol=0)


def test_gradients_and_unfrozen_networks_use_float(device):
    model, image = network().to(device), torch.rand(1, 3, 12, 12, device=device)
    exact = model(image)
    assert torch.equal(quick(model, image.clone().requires_grad_()), exact)
    with torch.no_grad():
        assert torch.equal(quick(model.requires_grad_(), image), exact)


def test_forward_derivatives_and_torch_func_use_float():
    model, (image, direction) = network(), torch.rand(2, 1, 3, 12, 12)
    expected = torch.func.jvp(model, (image,), (direction,))
    torch.testing.assert_close(torch.func.jvp(partial(quick, model), (image,), (direction,)), expected)
    torch.testing.assert_close(torch.vmap(partial(quick, model))(image[None])[0], expected[0])
    with forward_ad.dual_level():
        found = forward_ad.unpack_dual(quick(model, forward_ad.make_dual(image, direction)))
    torch.testing.assert_close(tuple(found), expected)


def test_a_layer_that_the_kernels_lack_uses_float():
    model = Chain(nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), nn.GELU()).requires_grad_(False)
    image = torch.rand(1, 3, 8, 8)
    assert torch.equal(quick(model, image), model(image))


def test_a_chain_can_be_kept_in_float():
    model, image = Residual(3).requires_grad_(False), torch.rand(1, 3, 8, 8)
    model.keeps_float = True
    assert torch.equal(quick(model, image), model(image))


def test_changed_weights_are_noticed_and_a_used_network_can_be_copied():
    model, image = network(), torch.rand(1, 3, 12, 12)
    quick(model, image)
    model.load_state_dict(network().state_dict())
    found = quick(model, image)
    assert torch.equal(found, quick(copy.deepcopy(model), image))
    assert torch.equal(found, quick(pickle.loads(pickle.dumps(model)), image))


@needs_kernels
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("sigma", [3 / 255, 25 / 255, 50 / 255])
def test_the_shipped_denoisers_lose_under_two_hundredths_of_a_decibel(channels, sigma):
    clean = torch.tensor(data.astronaut()[20:212, 120:312, :channels] / 255).permute(2, 0, 1).float()
    noisy = clean + sigma * torch.randn_like(clean)
    rounded, exact = denoise(noisy, sigma), denoise(noisy.requires_grad_(), sigma).detach()
    assert not torch.equal(rounded, exact)
    assert psnr(rounded, clean) > psnr(exact, clean) - 0.02


@needs_kernels
@pytest.mark.parametrize("convert", [torch.clone, luma])
def test_nor_do_they_lose_more_on_a_cameras_noise(convert):
    clean = (
        torch.tensor(data.astronaut()[40:136, 180:276] / 255).permute(2, 0, 1).float().expand(12, -1, -1, -1)
    )
    noisy, clean = convert(photograph(clean, torch.Generator().manual_seed(0))), convert(clean)
    rounded, exact = denoise(noisy), denoise(noisy.requires_grad_()).detach()
    assert (psnr(rounded, clean) - psnr(exact, clean)).mean() > -0.02
