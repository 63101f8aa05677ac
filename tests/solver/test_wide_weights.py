"""Weights that span many decades give the right image or a `SolverError`."""

import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch import SolverError, reconstruct
from intrinsic_torch.solver.filters import BANKS, named_bank

DERIVATIVES = named_bank("derivatives")


def blocks(side, block):
    cells = torch.rand(1, 1, side // block, side // block)
    return cells.repeat_interleave(block, 2).repeat_interleave(block, 3)


def weakness(pattern, bank, side):
    """For each response, 0 where it has the strongest weight and 1 where the weakest."""
    field = blocks(side, 4)
    shapes = bank.apply(field)
    return {
        "independent": [torch.rand_like(each) for each in shapes],
        "blocks": bank.centres([field] * len(bank)),
        "islands": [(each.abs() > 1e-6).float() for each in shapes],
        "few strong": [(torch.rand_like(each) > 0.05).float() for each in shapes],
        "weak first filter": [torch.full_like(each, index == 0) for index, each in enumerate(shapes)],
    }[pattern]


def worst_error(bank, pattern, decades, side, **options):
    image = torch.randint(256, (1, 1, side, side)) / 256  # so that the responses are exact
    weights = [10 ** (-decades * each) for each in weakness(pattern, bank, side)]
    found = reconstruct(bank, bank.apply(image), weights, **options)
    assert found.dtype == torch.float32
    is_free = all(each.ignores_constant for each in bank.filters)
    return float((found - image + is_free * image.mean()).abs().max())


PATTERNS = ["independent", "blocks", "islands", "few strong", "weak first filter"]


@pytest.mark.parametrize("name", ["derivatives", "pixel_and_derivatives"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_differences_are_solved_across_twelve_decades(name, pattern):
    assert worst_error(named_bank(name), pattern, 12, 48) < 5e-3


@pytest.mark.parametrize("name", ["derivatives", "pixel_and_derivatives", "six"])
@given(pattern=st.sampled_from(PATTERNS), decades=st.sampled_from([4, 6, 8, 12, 16, 36]))
def test_any_range_is_solved_or_refused(name, pattern, decades):
    try:
        assert worst_error(named_bank(name), pattern, decades, 12, max_steps=100) < 0.02
    except SolverError:
        assert name == "six" or decades > 12


@pytest.mark.parametrize("decades", [4.5, 12])
def test_the_gradient_keeps_its_digits(decades):
    """Whatever the weights, consistent responses give the image back, so the chain is the identity."""
    image, probe = torch.rand(1, 1, 64, 64, requires_grad=True), torch.randn(1, 1, 64, 64)
    weights = [10 ** (-decades * each) for each in weakness("few strong", DERIVATIVES, 64)]
    found = reconstruct(DERIVATIVES, DERIVATIVES.apply(image), weights)
    torch.testing.assert_close(
        torch.autograd.grad(found, image, probe)[0], probe - probe.mean(), atol=0.1, rtol=0
    )


def test_each_plane_has_its_own_range():
    image, units = torch.rand(3, 1, 24, 24), torch.tensor([1e-30, 1.0, 1e30]).view(3, 1, 1, 1)
    weights = [units * 1e-4**each for each in weakness("independent", DERIVATIVES, 24)]
    found = reconstruct(DERIVATIVES, DERIVATIVES.apply(image), weights)
    torch.testing.assert_close(found, image - image.mean((2, 3), keepdim=True), atol=2e-3, rtol=0)


def test_the_steps_and_the_residual_are_reported():
    responses = [torch.randn(2, 3, 8, 7).double(), torch.randn(2, 3, 7, 8).double()]
    weights = [100 ** -torch.rand_like(each) for each in responses]
    image, steps, residual = reconstruct(BANKS["derivatives"], responses, weights, full_output=True)

    def slope(image):
        misfits = [image.diff(dim=3) - responses[0], image.diff(dim=2) - responses[1]]
        return sum((weight * each**2).sum() for weight, each in zip(weights, misfits, strict=True))

    left, start = (torch.func.grad(slope)(each).norm(dim=(2, 3)) for each in (image, 0 * image))
    torch.testing.assert_close(residual, left / start)
    assert residual.max() <= 1e-4
    assert torch.equal(reconstruct(DERIVATIVES, responses, weights, max_steps=steps), image)
    with pytest.raises(SolverError) as caught:
        reconstruct(DERIVATIVES, responses, weights, max_steps=steps - 1)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.steps == steps - 1 and residual.max() < error.residual < 0.01
