import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.experts.quantised import Residual
from intrinsic_torch.training.gradients import gradient_pass
from intrinsic_torch.training.winograd import convolve

FEW = st.integers(1, 4)


@given(batch=FEW, inputs=FEW, outputs=FEW, down=FEW, across=FEW)
def test_values_and_gradients_are_those_of_conv2d(batch, inputs, outputs, down, across):
    features = torch.randn(batch, inputs, 4 * down, 4 * across, dtype=torch.float64, requires_grad=True)
    kernels = torch.randn(outputs, inputs, 3, 3, dtype=torch.float64, requires_grad=True)
    found, expected = convolve(features, kernels), F.conv2d(features, kernels, padding=1)
    probe = torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, (features, kernels), probe) for each in (found, expected))
    )


def test_an_accelerated_pass_differs_by_rounding_alone():
    model, batch, gradients = Residual(64, bias=True), Batch(*torch.randn(2, 2, 64, 16, 16)), []
    for accelerate in (False, True):
        gradient_pass(
            model, lambda model, batch: F.mse_loss(model(batch.observed), batch.target), accelerate
        )(batch)
        gradients.append(torch.cat([each.grad.flatten() for each in model.parameters()]))
    assert 0 < (gradients[1] - gradients[0]).norm() < 1e-3 * gradients[0].norm()
