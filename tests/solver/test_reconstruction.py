import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch import InputError, SolverError, reconstruct
from intrinsic_torch.solver.filters import BANKS, FilterBank, named_bank
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.reconstruction import least_squares
from intrinsic_torch.solver.strategies import FixedSteps, ToTolerance

DERIVATIVES = BANKS["derivatives"]
KERNELS = {
    **BANKS,
    "rows only": DERIVATIVES[:1],
    "central differences": ([[-0.5, 0, 0.5]], [[-0.5], [0], [0.5]]),
    "second derivatives only": BANKS["six"][2:5],
    "lopsided": ([[0.3, -1.0, 0.2], [0.0, 0.7, 0.4]], [[2.0]]),
}


def correlate(image, kernel):
    kernel = torch.as_tensor(kernel, dtype=image.dtype, device=image.device)
    return F.conv2d(image.flatten(0, 1)[:, None], kernel[None, None])[:, 0].unflatten(0, image.shape[:2])


def problem(kernels, shape, contrast=10.0, dtype=torch.float64):
    responses = [torch.randn_like(correlate(torch.zeros(shape, dtype=dtype), each)) for each in kernels]
    return responses, [contrast ** -torch.rand_like(each) for each in responses]


def pseudo_inverse(kernels, responses, weights, height, width):
    """Equation 7 written out, for one plane."""
    impulses = torch.eye(height * width, dtype=torch.float64).view(-1, 1, height, width)
    matrix = torch.cat([correlate(impulses, kernel).flatten(1) for kernel in kernels], 1).T
    root = torch.cat([weight.flatten() for weight in weights]).sqrt()
    target = torch.cat([response.flatten() for response in responses])
    return (torch.linalg.pinv(matrix * root[:, None], rtol=1e-10) @ (target * root)).view(height, width)


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("name", KERNELS)
@given(height=st.integers(3, 9), width=st.integers(3, 9), contrast=st.sampled_from([1.0, 100.0, 1e4]))
def test_it_is_the_weighted_pseudo_inverse(name, height, width, contrast):
    responses, weights = problem(KERNELS[name], (1, 1, height, width), contrast)
    found = reconstruct(KERNELS[name], responses, weights, rtol=1e-9)[0, 0]
    assert relative_error(found, pseudo_inverse(KERNELS[name], responses, weights, height, width)) < 1e-5


@pytest.mark.parametrize("name", ["derivatives", "pixel_and_derivatives"])
@given(share=st.floats(0.1, 0.9), seed=st.integers(0, 99))
def test_zero_weights_leave_each_free_region_with_mean_zero(name, share, seed):
    torch.manual_seed(seed)
    responses, weights = problem(BANKS[name], (1, 1, 9, 8))
    weights = [weight * (torch.rand_like(weight) < share) for weight in weights]
    found = reconstruct(BANKS[name], responses, weights, rtol=1e-9)[0, 0]
    torch.testing.assert_close(
        found, pseudo_inverse(BANKS[name], responses, weights, 9, 8), atol=1e-6, rtol=0
    )


def test_a_mask_keeps_out_whatever_lies_outside_it(device):
    image = torch.rand(2, 3, 70, 61, device=device)
    mask = torch.zeros(70, 61, dtype=torch.bool, device=device)
    mask[3:30, 5:50] = mask[40:, 20:] = True
    responses = named_bank("derivatives").apply(torch.where(mask, image, torch.nan))
    expected = torch.zeros_like(image)
    for region in ((..., slice(3, 30), slice(5, 50)), (..., slice(40, None), slice(20, None))):
        expected[region] = image[region] - image[region].mean((2, 3), keepdim=True)
    torch.testing.assert_close(reconstruct(DERIVATIVES, responses, mask=mask), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", ["derivatives", "six", "pixel_and_derivatives", "second derivatives only"])
@pytest.mark.parametrize("masked", [False, True])
def test_gradients_match_finite_differences(name, masked):
    kernels = KERNELS[name]
    responses, weights = problem(kernels, (1, 1, 5, 4))
    mask = torch.arange(20).view(5, 4) >= 4 if masked else None

    def solve(*inputs):
        return reconstruct(kernels, inputs[: len(kernels)], inputs[len(kernels) :], mask, rtol=1e-11)

    inputs = [each.requires_grad_() for each in (*responses, *weights)]
    assert torch.autograd.gradcheck(solve, inputs, atol=1e-5, fast_mode=True)


@pytest.mark.parametrize("contrast", [1.0, 100.0, 1e4, 1e6])
def test_single_precision_is_within_half_a_percent(device, contrast):
    responses, weights = problem(DERIVATIVES, (2, 1, 96, 130), contrast)
    exact = reconstruct(DERIVATIVES, responses, weights, rtol=1e-9)
    single = [[each.float().to(device) for each in part] for part in (responses, weights)]
    found = reconstruct(DERIVATIVES, *single)
    assert (found.dtype, found.device.type) == (torch.float32, device.type)
    assert relative_error(found.cpu(), exact) < 0.005


def test_steps_hardly_grow_with_size_or_contrast():
    solver = ToTolerance()
    least_squares(named_bank("derivatives"), *problem(DERIVATIVES, (1, 1, 65, 40), 1.0), solver)
    assert solver.steps == 1
    for side in (64, 256):
        least_squares(named_bank("derivatives"), *problem(DERIVATIVES, (1, 1, side, side), 1e4), solver)
        assert solver.steps <= 16


def test_each_plane_is_solved_to_its_own_tolerance(device):
    responses, weights = problem(DERIVATIVES, (4, 1, 20, 24), dtype=torch.float32)
    scales = torch.tensor([1e-25, 0.0, 1.0, 1e25], device=device).view(4, 1, 1, 1)
    responses, weights = ([each.to(device) for each in part] for part in (responses, weights))
    found = reconstruct(DERIVATIVES, [each * scales for each in responses], weights)
    assert not found[1].any()
    for item in (0, 2, 3):
        alone = reconstruct(DERIVATIVES, *([each[[item]] for each in part] for part in (responses, weights)))
        assert relative_error(found[item] / scales[item], alone[0]) < 1e-3


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (6, 1), (2, 2)])
def test_the_smallest_images(shape):
    image = torch.rand(1, 1, *shape)
    found = reconstruct(DERIVATIVES, [image.diff(dim=3), image.diff(dim=2)])
    torch.testing.assert_close(found, image - image.mean(), atol=1e-4, rtol=0)


def test_no_weight_at_all_gives_zero():
    responses, weights = problem(DERIVATIVES, (1, 1, 30, 30))
    assert not reconstruct(DERIVATIVES, responses, [0 * each for each in weights]).any()


def test_half_precision_and_autocast(device):
    image = torch.rand(1, 1, 16, 16, device=device)
    with torch.autocast(device.type, torch.float16):
        found = reconstruct(DERIVATIVES, [each.half() for each in named_bank("derivatives").apply(image)])
    assert found.dtype == torch.float16
    torch.testing.assert_close(found.float(), image - image.mean(), atol=5e-3, rtol=0)


@pytest.mark.parametrize("options", [{"max_steps": 2}, {"rtol": 1e-30}])
def test_it_raises_rather_than_return_an_unconverged_image(options):
    with pytest.raises(SolverError, match="did not reach rtol"):
        reconstruct(DERIVATIVES, *problem(DERIVATIVES, (1, 1, 12, 12), 100.0), **options)


def test_bad_input_is_named():
    responses, weights = problem(DERIVATIVES, (1, 1, 6, 6))
    cases = {
        "NaN": (DERIVATIVES, [responses[0] * torch.nan, responses[1]]),
        "not negative": (DERIVATIVES, responses, [-weights[0], weights[1]]),
        "expected 2 responses": (DERIVATIVES, responses[:1]),
        "has shape": (DERIVATIVES, responses[::-1]),
        "weight 0": (DERIVATIVES, responses, weights[::-1]),
        "mask": (DERIVATIVES, responses, None, torch.ones(5, 5)),
        "2-D kernel": ([[1, -1], [1, -1]], responses),
    }
    for message, arguments in cases.items():
        with pytest.raises(InputError, match=message):
            reconstruct(*arguments)


@given(height=st.integers(1, 4), width=st.integers(1, 4))
def test_filters_are_conv2d_and_the_adjoint_is_their_transpose(height, width):
    kernel, image = torch.randn(height, width).double(), torch.randn(2, 3, 7, 6).double()
    bank = FilterBank([kernel])
    (response,) = bank.apply(image)
    torch.testing.assert_close(response, correlate(image, kernel))
    other = torch.randn_like(response)
    back = NormalEquations(bank, [torch.ones_like(other)], image.shape).right_hand_side([other])
    torch.testing.assert_close((response * other).sum(), (image * back).sum())


@pytest.mark.parametrize("preconditioner", ["jacobi", "spectral"])
def test_fixed_steps_approach_the_exact_solve(device, preconditioner):
    kernels = BANKS["pixel_and_derivatives"]
    responses, weights = problem(kernels, (2, 1, 24, 24), 4.0, torch.float32)
    exact = reconstruct(kernels, responses, weights)
    moved = ([each.to(device) for each in part] for part in (responses, weights))
    found = least_squares(FilterBank(kernels), *moved, FixedSteps(60, preconditioner))
    assert relative_error(found.cpu(), exact) < 1e-3
