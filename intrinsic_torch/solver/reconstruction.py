"""The image that best fits weighted filter responses: x = (CᵀWC)⁺ CᵀW ĉ."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.solver.filters import FilterBank
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.strategies import FixedSteps, ToTolerance

# Below this tolerance float32 cannot follow.
_SINGLE_PRECISION_RTOL = 1e-5


class _LeastSquares(torch.autograd.Function):
    """The backward pass is a second solve, so memory does not grow with the steps."""

    @staticmethod
    def forward(ctx: Any, bank: FilterBank, strategy: FixedSteps | ToTolerance, *inputs: Tensor) -> Tensor:
        responses, weights = inputs[: len(bank)], inputs[len(bank) :]
        system = NormalEquations(bank, [weight.detach() for weight in weights], _image_shape(bank, responses))
        ctx.bank, ctx.inverse = bank, strategy.invert(system)
        if bank.filters[0].taps == ((0, 0, 1.0),) and responses[0].shape == system.shape:
            # The first response is an estimate of the image itself: solve for what it gets wrong.
            start = responses[0] * (weights[0] > 0)
            misfits = [want - got for want, got in zip(responses, bank.apply(start), strict=True)]
            image = ctx.inverse.solve(system.right_hand_side(misfits)).add_(start)
        else:
            image = ctx.inverse.solve(system.right_hand_side(responses))
        image = ctx.inverse.project(image)
        ctx.save_for_backward(image, *inputs)
        return image

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        image, *inputs = ctx.saved_tensors
        responses, weights = inputs[: len(ctx.bank)], inputs[len(ctx.bank) :]
        with full_precision(gradient.device):
            adjoints = ctx.bank.apply(ctx.inverse.solve(ctx.inverse.project(gradient.contiguous())))
        to_responses = [weight * adjoint for weight, adjoint in zip(weights, adjoints, strict=True)]
        to_weights = [
            (adjoint * (want - got)).sum_to_size(weight.shape)
            for adjoint, want, got, weight in zip(
                adjoints, responses, ctx.bank.apply(image), weights, strict=True
            )
        ]
        return None, None, *to_responses, *to_weights


def _image_shape(bank: FilterBank, responses: Sequence[Tensor]) -> tuple[int, ...]:
    # A filter that is larger than the image has an empty response, which overstates the size.
    pairs = list(zip(bank.filters, responses, strict=True))
    height = min(response.shape[2] + each.height - 1 for each, response in pairs)
    width = min(response.shape[3] + each.width - 1 for each, response in pairs)
    return *responses[0].shape[:2], height, width


def least_squares(
    bank: FilterBank,
    responses: Sequence[Tensor],
    weights: Sequence[Tensor],
    strategy: FixedSteps | ToTolerance,
) -> Tensor:
    """`reconstruct` for inputs that are known to be sound, without the checks that wait on the device."""
    with full_precision(responses[0].device):
        return _LeastSquares.apply(bank, strategy, *responses, *weights)


def reconstruct(
    filters: FilterBank | Sequence[Any],
    responses: Sequence[Tensor],
    weights: Sequence[Tensor] | None = None,
    mask: Tensor | None = None,
    rtol: float = 1e-4,
    max_steps: int = 5000,
) -> Tensor:
    """The `(B, C, H, W)` image whose filter responses are closest to `responses`, by weighted least squares.

    `filters[k]` is a 2-D kernel. `responses[k]` is `(B, C, h, w)`, the shape of
    `conv2d(image, filters[k])` without padding, and `weights[k]` broadcasts to it. With a `mask`,
    constraints that reach outside it are dropped and the pixels outside are zero. Each region whose
    level is left free has mean zero. Differentiable in the responses and the weights.

    Raises `SolverError` rather than return an image that has not reached `rtol`.

    >>> image = torch.tensor([[[[0.0, 1.0], [2.0, 5.0]]]])
    >>> filters = [[[-1, 1]], [[-1], [1]]]
    >>> reconstruct(filters, [image.diff(dim=3), image.diff(dim=2)]).add(2).round().int()
    tensor([[[[0, 1],
              [2, 5]]]], dtype=torch.int32)
    """
    bank = filters if isinstance(filters, FilterBank) else FilterBank(filters)
    if not 0 < rtol < 1 or max_steps < 1:
        raise InputError(f"rtol must lie between 0 and 1 and max_steps be positive; got {rtol}, {max_steps}")
    responses = [torch.as_tensor(response) for response in responses]
    shape = _checked_shape(bank, responses)
    first = responses[0]
    result_dtype = first.dtype if first.is_floating_point() else torch.float32
    ill_posed = not bank.is_graph and not bank.leaves_only_constant
    double = first.dtype == torch.float64 or rtol < _SINGLE_PRECISION_RTOL or ill_posed
    dtype = torch.float64 if double and first.device.type != "mps" else torch.float32

    responses = [response.to(dtype) for response in responses]
    weights = _checked_weights(responses, weights)
    if mask is not None:
        inside = bank.inside(_broadcast("the mask", torch.as_tensor(mask, device=first.device) != 0, shape))
        weights = [torch.where(kept, weight, 0) for kept, weight in zip(inside, weights, strict=True)]
    if not all(weight.isfinite().all() and (weight >= 0).all() for weight in weights):
        raise InputError("the weights must be finite and not negative")
    # A response that carries no weight may be anything, such as the log of a black background.
    responses = [
        response if response.isfinite().all() else torch.where(weight > 0, response, 0)
        for response, weight in zip(responses, weights, strict=True)
    ]
    if not all(response.isfinite().all() for response in responses):
        raise InputError("the responses contain NaN or infinity")
    largest = max((float(weight.detach().max()) for weight in weights if weight.numel()), default=0.0)
    weights = [weight / (largest or 1.0) for weight in weights]
    return least_squares(bank, responses, weights, ToTolerance(rtol, max_steps)).to(result_dtype)


def _checked_shape(bank: FilterBank, responses: Sequence[Tensor]) -> tuple[int, ...]:
    if len(responses) != len(bank) or any(response.ndim != 4 for response in responses):
        raise InputError(f"expected {len(bank)} responses, one (B, C, h, w) tensor for each filter")
    shape = _image_shape(bank, responses)
    if 0 in shape:
        raise InputError(f"the responses describe an empty image of shape {shape}")
    blank = torch.empty(shape, device="meta")
    for index, (each, response) in enumerate(zip(bank.filters, responses, strict=True)):
        if response.shape != (expected := each.centres(blank).shape):
            raise InputError(
                f"response {index} has shape {tuple(response.shape)}, but its filter gives "
                f"{tuple(expected)} on an image of shape {shape}"
            )
    return shape


def _checked_weights(responses: Sequence[Tensor], weights: Sequence[Tensor] | None) -> list[Tensor]:
    if weights is None:
        return [response.new_ones(1, 1, *response.shape[2:]) for response in responses]
    if len(weights) != len(responses):
        raise InputError(f"expected {len(responses)} weights, one for each filter; got {len(weights)}")
    return [
        _broadcast(f"weight {index}", torch.as_tensor(weight).to(response), response.shape)
        for index, (weight, response) in enumerate(zip(weights, responses, strict=True))
    ]


def _broadcast(name: str, values: Tensor, shape: Sequence[int]) -> Tensor:
    try:
        return values.expand(*shape)
    except RuntimeError:
        raise InputError(
            f"{name} has shape {tuple(values.shape)}, which does not fit {tuple(shape)}"
        ) from None
