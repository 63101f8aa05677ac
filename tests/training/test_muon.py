import torch
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch.training.muon import Muon


@given(outputs=st.integers(1, 40), inputs=st.integers(1, 12), decades=st.floats(0, 5))
def test_a_step_is_the_newton_schulz_polynomial_of_the_gradient(outputs, inputs, decades):
    left, _, right = torch.linalg.svd(torch.randn(outputs, 9 * inputs).double(), full_matrices=False)
    values = torch.logspace(0, -decades, len(right)).double()
    kernel = torch.zeros(outputs, inputs, 3, 3, requires_grad=True)
    kernel.grad = (left * values @ right).float().view_as(kernel)
    Muon([kernel], 1.0, 0.0, 0.85).step()

    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = -0.2 * max(outputs, 9 * inputs) ** 0.5 * (left * values @ right)
    assert (kernel.flatten(1) - expected).norm() < 0.05 * expected.norm()
