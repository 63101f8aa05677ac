import pytest
import torch
from skimage import data

import intrinsic_torch as it
from intrinsic_torch.denoising.metrics import psnr

CLEAN = torch.tensor(data.astronaut()[40:104, 160:256] / 255).permute(2, 0, 1)[None].float()


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_it_gives_what_denoise_gives(sigma, device):
    images = (CLEAN + 0.1 * torch.randn_like(CLEAN)).to(device)
    assert torch.allclose(it.Denoiser().to(device)(images, sigma), it.denoise(images, sigma), atol=1e-5)


@pytest.mark.parametrize("name", ["colour", "grey"])
def test_each_image_takes_its_own_sigma_and_an_even_map_is_a_number(name):
    denoiser, sigmas = it.Denoiser(name).requires_grad_(), torch.tensor([0.02, 0.15])
    images = CLEAN + sigmas.view(2, 1, 1, 1) * torch.randn(2, *CLEAN.shape[1:])
    alone = torch.cat(
        [denoiser(image[None], float(sigma)) for image, sigma in zip(images, sigmas, strict=True)]
    )
    for given in (sigmas, sigmas.view(2, 1, 1, 1).expand(-1, -1, *CLEAN.shape[2:])):
        torch.testing.assert_close(denoiser(images, given), alone, atol=1e-4, rtol=0)


def test_with_a_map_each_part_is_denoised_as_with_its_own_sigma():
    sigma = torch.where(torch.arange(96) < 48, 0.02, 0.16).expand(1, 1, 64, -1)
    images, denoiser = CLEAN + sigma * torch.randn_like(CLEAN), it.Denoiser()
    for part, own, other in ((slice(40), 0.02, 0.16), (slice(56, None), 0.16, 0.02)):
        mapped, right, wrong = (
            psnr(denoiser(images, each)[..., part], CLEAN[..., part]) for each in (sigma, own, other)
        )
        assert mapped > right - 1 > wrong


@pytest.mark.parametrize("sigma", [None, 0.1, torch.ones(2, 1, 40, 40, device="meta")])
def test_it_never_waits_for_the_device(sigma):
    """Meta tensors have no values, so reading one raises."""
    images = torch.empty(2, 3, 40, 40, device="meta", requires_grad=True)
    it.Denoiser().to("meta")(images, sigma).sum().backward()
    assert images.grad.shape == images.shape


def test_it_compiles_as_one_graph():
    denoiser, images = it.Denoiser(), (CLEAN + 0.1 * torch.randn_like(CLEAN))[..., :21, :30].requires_grad_()
    sigma = 0.1 + 0.05 * torch.rand(1, 1, 21, 30)
    found = torch.compile(denoiser, fullgraph=True, backend="eager")(images, sigma)
    torch.testing.assert_close(found, denoiser(images, sigma))


def test_it_trains_once_it_is_unfrozen():
    denoiser, images = it.Denoiser("grey"), torch.rand(1, 1, 24, 24)
    assert not denoiser(images).requires_grad
    denoiser.requires_grad_()(images).square().sum().backward()
    assert all(each.grad.abs().sum() > 0 for each in denoiser.parameters())


@pytest.mark.parametrize(
    ("images", "sigma", "cause"),
    [
        (CLEAN[0], None, "B, C, H, W"),
        (CLEAN.byte(), None, "floats"),
        (CLEAN, -1, "zero or more"),
        (CLEAN, torch.ones(2), "sigma is a number"),
        (CLEAN, CLEAN, "sigma is a number"),
    ],
)
def test_bad_input_is_named(images, sigma, cause):
    with pytest.raises(it.InputError, match=cause):
        it.Denoiser()(images, sigma)
