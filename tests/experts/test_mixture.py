import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.attention import SDPBackend, sdpa_kernel

from intrinsic_torch import ExpertBoost, InputError
from intrinsic_torch.experts.attention import FEW_KEYS

few_and_many = pytest.mark.parametrize("n_experts", [7, FEW_KEYS + 1])


def random_experts(size, outputs, shared, count=7):
    experts = ExpertBoost(
        torch.randn(1 if shared else outputs, count, size), torch.randn(count, outputs, size + 1), 3.0
    )
    experts.alpha.data.normal_()
    return experts


def written_out(experts, patches):
    """Equations 2 and 8 in float64."""
    patches = patches.double()
    distances = (patches[:, None, None] - experts.prototypes.double()).square().sum(-1)
    gates = (-distances / experts.bandwidth).softmax(-1).mT
    coefficients = experts.coefficients.double()
    opinions = torch.einsum("md,nkd->mnk", patches, coefficients[..., :-1]) + coefficients[..., -1]
    return (gates * opinions).sum(1).float(), (gates * experts.alpha.square()).sum(1).float()


@few_and_many
@given(
    count=st.sampled_from([0, 1, 50, 1025, 17000]),
    size=st.integers(1, 12),
    outputs=st.integers(1, 4),
    shared=st.booleans(),
)
def test_attention_is_the_papers_formula(device, n_experts, count, size, outputs, shared):
    experts, patches = random_experts(size, outputs, shared, n_experts), torch.randn(count, size)
    expected = written_out(experts, patches)
    found = experts.to(device)(patches.to(device))
    torch.testing.assert_close(tuple(each.cpu() for each in found), expected, atol=1e-4, rtol=1e-4)


@few_and_many
@pytest.mark.parametrize("shared", [True, False])
def test_gradients_are_right_with_no_fallback_from_the_fused_kernel(shared, n_experts):
    experts, patches = random_experts(25, 2, shared, n_experts), torch.randn(3000, 25, requires_grad=True)
    inputs = [patches, *experts.parameters()]
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        found = torch.autograd.grad(sum(each.sin().mean() for each in experts(patches)), inputs)
    expected = torch.autograd.grad(sum(each.sin().mean() for each in written_out(experts, patches)), inputs)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


@few_and_many
@pytest.mark.parametrize("shared", [True, False])
def test_second_derivatives_and_forward_mode_match_finite_differences(shared, n_experts):
    experts = random_experts(3, 2, shared, n_experts).double()
    names = [name for name, _ in experts.named_parameters()]

    def estimate(patches, *parameters):
        return torch.func.functional_call(experts, dict(zip(names, parameters, strict=True)), patches)

    inputs = (torch.randn(5, 3).double().requires_grad_(), *experts.parameters())
    assert torch.autograd.gradcheck(estimate, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(estimate, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.filterwarnings("error::UserWarning")
def test_function_transforms_agree_with_the_papers_formula():
    experts, patches = random_experts(3, 2, True), torch.randn(2, 4, 3)

    def curvatures(estimate):
        return torch.func.vmap(torch.func.hessian(lambda each: torch.mul(*estimate(each)).sum()))(patches)

    expected = curvatures(lambda each: written_out(experts, each))
    torch.testing.assert_close(curvatures(experts), expected, atol=1e-4, rtol=1e-3)


def test_an_exported_mixture_takes_any_number_of_patches():
    experts, patches = random_experts(3, 2, True), torch.randn(1500, 3)
    program = torch.export.export(experts, (patches[:9],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.testing.assert_close(program.module()(patches), experts(patches))


@few_and_many
def test_a_patch_far_from_every_prototype_goes_to_the_nearest(n_experts):
    experts, patches = random_experts(4, 1, True, n_experts), 1e3 * torch.randn(20, 4)
    torch.testing.assert_close(experts(patches), written_out(experts, patches), atol=1e-2, rtol=1e-4)


def test_autocast_does_not_round_the_gates_of_few_experts():
    experts, patches = random_experts(4, 1, True), torch.randn(20, 4)
    with torch.autocast("cpu", torch.bfloat16):
        found = experts.regress(patches, patches[:, None])
    torch.testing.assert_close(found, experts.regress(patches, patches[:, None]))


def test_patches_of_another_size_are_refused():
    with pytest.raises(InputError, match=r"\(M, 4\)"):
        random_experts(4, 1, True)(torch.zeros(3, 5))
