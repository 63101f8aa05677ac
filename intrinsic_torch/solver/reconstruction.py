"""The image that best fits weighted filter responses: x = (CᵀWC)⁺ CᵀW ĉ."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple, overload

import torch
from torch import Tensor

from intrinsic_torch.autodiff import extremes, is_differentiated, is_finite
from intrinsic_torch.errors import InputError
from intrinsic_torch.solver.conjugate_gradients import relative_norm
from intrinsic_torch.solver.derivatives import Solver
from intrinsic_torch.solver.filters import FilterBank
from intrinsic_torch.solver.normal_equations import highest_precision
from intrinsic_torch.solver.strategies import FixedSteps, ToTolerance
from intrinsic_torch.solver.unrolled import unrolled_solve

# Below this tolerance float32 cannot follow.
_SINGLE_PRECISION_RTOL = 1e-5
# The estimated error of any pixel may be this many times `rtol`, as a share of the largest pixel.
_WORST_PIXEL = 100.0


class Reconstruction(NamedTuple):
    """An image, the steps of its slowest plane, and each plane's |CᵀW(ĉ - Cx)| / |CᵀWĉ| as `(B, C)`."""

    image: Tensor
    steps: int
    residual: Tensor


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
    unrolled: bool = False,
) -> Tensor:
    """`reconstruct` for inputs that are known to be sound, without the checks that wait on the device.

    With `unrolled`, derivatives follow fixed steps one by one, and so are exact before the steps converge.
    """
    shape = _image_shape(bank, responses)
    is_followed = torch.compiler.is_compiling() or any(map(is_differentiated, [*responses, *weights]))
    if unrolled and is_followed and isinstance(strategy, FixedSteps):
        return unrolled_solve(bank, responses, weights, strategy, shape)
    return Solver(bank, strategy, shape).fit(weights, responses).to(responses[0].dtype)


@overload
def reconstruct(
    filters: FilterBank | Sequence[Any],
    responses: Sequence[Tensor],
    weights: Sequence[Tensor] | None = ...,
    mask: Tensor | None = ...,
    rtol: float = ...,
    max_steps: int = ...,
    *,
    steps: int | None = ...,
    full_output: Literal[False] = ...,
) -> Tensor: ...


@overload
def reconstruct(*arguments: Any, full_output: Literal[True], **options: Any) -> Reconstruction: ...


def reconstruct(  # type: ignore[misc]
    filters: FilterBank | Sequence[Any],
    responses: Sequence[Tensor],
    weights: Sequence[Tensor] | None = None,
    mask: Tensor | None = None,
    rtol: float = 1e-4,
    max_steps: int = 5000,
    *,
    steps: int | None = None,
    full_output: bool = False,
) -> Tensor | Reconstruction:
    """The `(B, C, H, W)` image whose filter responses are closest to `responses`, by weighted least squares.

    `filters[k]` is a 2-D kernel. `responses[k]` is `(B, C, h, w)`, the shape of
    `conv2d(image, filters[k])` without padding, and `weights[k]` broadcasts to it. With a `mask`,
    constraints that reach outside it are dropped and the pixels outside are zero. Each region whose
    level is left free has mean zero. Differentiable to any order in the responses and the weights.

    Raises `SolverError` rather than return an image that has not reached `rtol`. With `steps` it takes
    exactly that many instead, reads no value and can be compiled; the weights must then be positive.
    With `full_output` the result is a `Reconstruction`, which also has the steps and the residual.

    >>> image = torch.tensor([[[[0.0, 1.0], [2.0, 5.0]]]])
    >>> filters = [[[-1, 1]], [[-1], [1]]]
    >>> reconstruct(filters, [image.diff(dim=3), image.diff(dim=2)]).add(2).round().int()
    tensor([[[[0, 1],
              [2, 5]]]], dtype=torch.int32)
    """
    bank = filters if isinstance(filters, FilterBank) else FilterBank(filters)
    if not 0 < rtol < 1 or max_steps < 1:
        raise InputError(f"rtol must lie between 0 and 1 and max_steps be positive; got {rtol}, {max_steps}")
    if steps is not None:
        _check_fixed_steps(bank, mask, steps)
    responses = [torch.as_tensor(response) for response in responses]
    shape = _checked_shape(bank, responses)
    first = responses[0]
    result_dtype = first.dtype if first.is_floating_point() else torch.float32
    is_delicate = steps is None and (rtol < _SINGLE_PRECISION_RTOL or bank.is_ill_posed)
    dtype = highest_precision(first.device) if is_delicate or first.dtype == torch.float64 else torch.float32

    responses = [response.to(dtype) for response in responses]
    weights = _checked_weights(responses, weights)
    if mask is not None:
        inside = bank.inside(_broadcast("the mask", torch.as_tensor(mask, device=first.device) != 0, shape))
        weights = [torch.where(kept, weight, 0) for kept, weight in zip(inside, weights, strict=True)]
    strategy: FixedSteps | ToTolerance
    if steps is None:
        strategy, responses = (
            ToTolerance(rtol, max_steps, _WORST_PIXEL * rtol),
            _checked_values(responses, weights),
        )
    else:
        strategy = FixedSteps(steps, "spectral")
        responses, weights = list(map(_weighted_only, responses, weights)), _normalised(weights)
    image = Solver(bank, strategy, shape).fit(weights, responses)
    if not full_output:
        return image.to(result_dtype)
    return Reconstruction(image.to(result_dtype), strategy.steps, _residual(bank, responses, weights, image))


def _residual(
    bank: FilterBank, responses: Sequence[Tensor], weights: Sequence[Tensor], image: Tensor
) -> Tensor:
    image, weights = image.detach(), [weight.detach() for weight in weights]
    responses = [response.detach().to(image.dtype) for response in responses]
    residual, target = (
        bank.transposed(list(map(torch.mul, weights, values)), image)
        for values in (bank.misfits(responses, image), responses)
    )
    return relative_norm(residual, target)[..., 0, 0]


def _check_fixed_steps(bank: FilterBank, mask: Tensor | None, steps: int) -> None:
    if not isinstance(steps, Integral) or steps < 1:
        raise InputError(f"steps must be a positive whole number; got {steps}")
    if mask is not None:
        raise InputError("fixed steps cannot find a mask's regions: leave out steps, or the mask")
    if not torch.compiler.is_compiling() and not bank.leaves_only_constant:
        raise InputError("fixed steps need filters that fix the image up to a constant: leave out steps")


def _weighted_only(response: Tensor, weight: Tensor) -> Tensor:
    """A response that carries no weight may be anything, such as the log of a black background."""
    return torch.where((weight > 0) | response.isfinite(), response, 0)


def _checked_values(responses: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    if not all(0 <= least <= greatest < math.inf for least, greatest in map(extremes, weights)):
        raise InputError("the weights must be finite and not negative")
    checked = list(responses)
    for index, (response, weight) in enumerate(zip(responses, weights, strict=True)):
        if not is_finite(response):
            checked[index] = _weighted_only(response, weight)
            if not is_finite(checked[index]):
                raise InputError("the responses contain NaN or infinity")
    return checked


def _normalised(weights: Sequence[Tensor]) -> list[Tensor]:
    """At most 1 in each plane. A negative weight makes its plane NaN, as an error would need a wait."""
    unit = weights[0].new_full((), torch.finfo(weights[0].dtype).tiny)
    for weight in weights:
        if weight.numel():
            least, greatest = weight.detach().amin((2, 3), True), weight.detach().amax((2, 3), True)
            unit = torch.where(least < 0, torch.nan, unit.maximum(greatest))
    return [weight / unit for weight in weights]


def _checked_shape(bank: FilterBank, responses: Sequence[Tensor]) -> tuple[int, ...]:
    if len(responses) != len(bank) or any(response.ndim != 4 for response in responses):
        raise InputError(f"expected {len(bank)} responses, one (B, C, h, w) tensor for each filter")
    shape = _image_shape(bank, responses)
    if 0 in shape:
        raise InputError(f"the responses describe an empty image of shape {shape}")
    for index, (each, response) in enumerate(zip(bank.filters, responses, strict=True)):
        expected = (*shape[:2], *each.response_size(*shape[2:]))
        if response.shape != expected:
            raise InputError(
                f"response {index} has shape {tuple(response.shape)}, but its filter gives "
                f"{expected} on an image of shape {shape}"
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
