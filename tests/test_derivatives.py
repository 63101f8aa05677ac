"""Derivatives of the public calls, against finite differences in float64."""

import warnings

import pytest
import torch
from skimage import data
from torch.autograd import gradcheck, gradgradcheck

import intrinsic_torch as it
from intrinsic_torch import models
from intrinsic_torch.experts import backbone
from intrinsic_torch.shading import api

CALLS = {
    "denoise, sigma given": lambda image: it.denoise(image, 0.05),
    "denoise, sigma measured": it.denoise,
    "denoise, grey and stretched": lambda image: 20 * it.denoise(image[:1] / 20),
    "denoise, paper's kind": lambda image: it.denoise(image[:1], model="denoise_small"),
    "general": lambda image: it.decompose(image).shading,
    "guided": lambda image: it.decompose(image, model="guided").shading,
    "document": lambda image: it.decompose(image, model="document").albedo,
}


@pytest.fixture(params=CALLS)
def name(request, monkeypatch):
    if request.param == "guided":
        request.getfixturevalue("backbone")
        monkeypatch.setattr(backbone, "_FEWEST_PATCHES", 9)  # for speed
        backbone.backbone_weights.cache_clear()
    return request.param


def photo(dtype=torch.float64):
    crop = torch.tensor(data.astronaut()[100:148:2, 200:240:2] / 255).permute(2, 0, 1)
    return (0.2 + 0.6 * crop + 0.05 * torch.randn_like(crop)).clamp_min(0.02).to(dtype)


def projected(call, image):
    """The call as a map from two numbers to two, which makes a full check cheap."""
    directions, probes = torch.randn(2, *image.shape, dtype=image.dtype), torch.randn_like(image)

    def function(amounts):
        result = call(image + 0.01 * torch.tensordot(amounts, directions, 1))
        return torch.stack([(result * probes[: len(result)]).sum(), result.square().sum()])

    return function


def test_first_and_second_derivatives_and_forward_mode_are_those_of_the_result(name):
    function, start = projected(CALLS[name], photo()), torch.zeros(2, dtype=torch.float64, requires_grad=True)
    # The paper's kind solves to a tolerance, and is as exact as that.
    tolerance = {"rtol": 2e-2, "atol": 1e-3} if "paper" in name else {"rtol": 1e-4, "atol": 1e-6}
    assert gradcheck(function, start, check_forward_ad=True, check_undefined_grad=False, **tolerance)
    assert gradgradcheck(function, start, check_undefined_grad=False, **tolerance)


def test_torch_func_agrees_with_autograd_even_when_it_loads_the_model(name):
    models._cached_model.cache_clear()
    call, images = CALLS[name], torch.stack([photo(), photo().flip(2) * 0.8])

    def loss(image):
        return call(image).square().sum()

    with warnings.catch_warnings(action="ignore"):  # Some operations run item by item under `vmap`.
        mapped = torch.func.vmap(torch.func.grad(loss))(images)
    plain = [torch.autograd.grad(loss(each), each)[0] for each in images.clone().requires_grad_()]
    torch.testing.assert_close(mapped, torch.stack(plain), rtol=1e-3, atol=1e-3)
    direction = torch.randn_like(images[0])
    slope = torch.func.jvp(loss, (images[0],), (direction,))[1]
    assert float(slope) == pytest.approx(float((plain[0] * direction).sum()), rel=1e-2)


def test_the_derivative_follows_the_shading_back_to_full_size(monkeypatch):
    monkeypatch.setitem(api.WORKING_PIXELS, "learned", 200)
    function = projected(CALLS["general"], photo())
    assert gradcheck(
        function, torch.zeros(2, dtype=torch.float64, requires_grad=True), check_undefined_grad=False
    )


@pytest.mark.parametrize("per_pixel", [False, True])
def test_sigma_can_be_learned(per_pixel):
    image = photo()[None]
    pattern = 1 + torch.rand_like(image[:, :1]) if per_pixel else 1

    def function(sigma):
        return it.denoise(image, sigma * pattern).square().sum()

    sigma = torch.tensor(0.04, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(function(sigma), sigma)[0].abs() > 0.1
    assert gradcheck(function, sigma, check_forward_ad=True) and gradgradcheck(function, sigma)


@pytest.mark.parametrize("level", [0.0, 0.5])
def test_a_blank_picture_has_a_finite_gradient(name, level):
    image = torch.full((3, 12, 12), level, requires_grad=True)
    assert torch.autograd.grad(CALLS[name](image).sum(), image)[0].isfinite().all()


def test_a_sigma_of_zero_has_a_finite_gradient():
    sigma = torch.zeros(1, 1, 24, 20, requires_grad=True)
    assert torch.autograd.grad(it.denoise(photo(torch.float32), sigma).sum(), sigma)[0].isfinite().all()


def test_what_has_no_derivative_raises():
    with pytest.raises(it.InputError, match="no derivative in strength"):
        it.denoise(photo(), strength=torch.tensor(0.5, requires_grad=True))
