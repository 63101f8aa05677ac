from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from intrinsic_torch import decompose, denoise, load_model
from intrinsic_torch.experts import descriptors
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.noise_profile import (
    measured_profile,
    noise_level,
    overall_profile,
    white_profile,
)
from intrinsic_torch.experts.pipeline import Pipeline

SMALL = {"widths": [8, 8], "blocks": [1, 1], "n_experts": 4}


def two_stages():
    coarse = StageLayout(**SMALL, reduction=2, solver_steps=4, preconditioner="spectral")
    return Pipeline(Architecture("shading", 3, 1, [coarse, StageLayout(**SMALL, solver_steps=4)]))


@given(height=st.integers(1, 21), width=st.integers(1, 21))
def test_any_size_in_gives_that_size_out_and_a_batch_equals_its_items(height, width):
    model, image, context = two_stages(), torch.rand(2, 3, height, width), torch.rand(2, 1, height, width)
    together = model(image, context)
    assert together.shape == image.shape
    torch.testing.assert_close(together[1:], model(image[1:], context[1:]), atol=1e-5, rtol=1e-4)


def test_every_parameter_gets_a_gradient_through_the_solver(device):
    model = two_stages().to(device)
    model(
        torch.rand(2, 3, 16, 16, device=device), torch.rand(2, 1, 16, 16, device=device)
    ).square().sum().backward()
    assert [name for name, each in model.named_parameters() if not each.grad.abs().sum() > 0] == []


def test_experts_that_know_the_derivatives_give_back_the_image():
    model = Pipeline(Architecture("shading", stages=[StageLayout("basic", "derivatives", n_experts=3)]))
    coefficients = model.stages[0].experts.coefficients.data.zero_()
    coefficients[:, :, 12] = -1  # the centre of a 5×5 patch
    coefficients[:, 0, 13] = coefficients[:, 1, 17] = 1
    image = torch.rand(1, 1, 13, 18)
    torch.testing.assert_close(model(image), image - image.mean(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("channels", [1, 3])
def test_white_noise_has_a_flat_profile(channels):
    measured = overall_profile(measured_profile(0.1 * torch.randn(1, channels, 600, 600)))
    torch.testing.assert_close(
        measured[:, :-1], white_profile(torch.tensor([0.1]), channels)[:, :-1], atol=0.004, rtol=0
    )


def test_the_noise_level_is_the_deviation_of_a_pixel():
    noise = 0.1 * torch.randn(1, 1, 200, 200) + 0.03 * torch.randn(1, 3, 200, 200)
    assert float(noise_level(overall_profile(measured_profile(noise)))) == pytest.approx(
        float(noise.std()), rel=0.01
    )


@given(height=st.integers(1, 40), width=st.integers(1, 40), samples=st.integers(1, 2000))
def test_the_size_of_the_bands_does_not_change_the_result(height, width, samples):
    model, image, context = two_stages(), torch.rand(2, 3, height, width), torch.rand(2, 1, height, width)
    with patch.object(descriptors, "SAMPLES_AT_ONCE", samples):
        banded = model(image, context)
    torch.testing.assert_close(banded, model(image, context), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["grey", "colour", "document"])
def test_every_block_of_a_shipped_network_is_at_work(name):
    model, awake = load_model(name).requires_grad_(), []  # in float, where the hooks are called
    for label, layer in model.named_modules():
        if label.endswith(".first"):
            layer.register_forward_hook(
                lambda *call: awake.append((call[2].amax((0, 2, 3)) > 0).float().mean())
            )
    photo = data.astronaut()[::2, ::2] / 255
    if name == "document":
        decompose(photo, model=model)
    else:
        denoise(photo + np.random.default_rng(0).normal(0, 0.1, photo.shape), 0.1, model=model)
    assert min(awake) > 0.5
