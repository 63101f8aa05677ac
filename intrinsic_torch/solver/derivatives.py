"""Derivatives of the solve. Each is another solve, so memory does not grow with the steps.

With A = CᵀWC and x = A⁺ (CᵀW ĉ + b), a change in the inputs gives

    dx = A⁺ (Cᵀ (W dĉ + dW (ĉ - Cx)) + db).

Forward mode is that formula and the backward pass is its transpose. Both are ordinary operations
around the same autograd function, so derivatives of every order follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from intrinsic_torch.autodiff import has_tangent
from intrinsic_torch.devices import full_precision
from intrinsic_torch.solver.filters import FilterBank
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.strategies import FixedSteps, Inverse, ToTolerance


@dataclass
class Solver:
    """A⁺ for one set of weights. A solve and its derivatives share the preconditioner."""

    bank: FilterBank
    strategy: FixedSteps | ToTolerance
    shape: tuple[int, ...]
    _inverse: Inverse | None = None

    def fit(self, weights: Sequence[Tensor], responses: Sequence[Tensor]) -> Tensor:
        """A⁺ CᵀW ĉ, in float64 if the weights need it."""
        return _apply(self, True, None, *weights, *responses)

    def solve(self, weights: Sequence[Tensor], source: Tensor, centred: bool) -> Tensor:
        """A⁺ b. Unless `centred`, only its filter responses are right: the free constants are left in."""
        return _apply(self, centred, source, *weights)

    def inverse(self, weights: Sequence[Tensor]) -> Inverse:
        inverse = self._inverse or self.strategy.invert(NormalEquations(self.bank, weights, self.shape))
        if not torch.compiler.is_compiling():  # A traced function may not change what lies outside it.
            self._inverse = inverse
        return inverse


def _misfits(bank: FilterBank, responses: Sequence[Tensor], image: Tensor) -> list[Tensor]:
    """ĉ - Cx, where no responses stand for zero."""
    return bank.misfits(responses, image) if responses else bank.apply(-image)


class _Solve(torch.autograd.Function):
    """Takes the weights, and either a source `b` before them or the responses after them."""

    @staticmethod
    def forward(solver: Solver, centred: bool, source: Tensor | None, *inputs: Tensor) -> Tensor:
        weights, responses = inputs[: len(solver.bank)], inputs[len(solver.bank) :]
        with full_precision(weights[0].device):
            return solver.inverse(weights)(responses, source, centred)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.solver, ctx.centred = inputs[:2]
        ctx.save_for_backward(output, *inputs[3:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        bank, (image, *inputs) = ctx.solver.bank, ctx.saved_tensors
        weights, responses = inputs[: len(bank)], inputs[len(bank) :]
        has_source = not responses
        adjoint = ctx.solver.solve(weights, gradient, centred=has_source)
        filtered = bank.apply(adjoint)
        to_weights: list[Tensor | None] = [None] * len(bank)
        if any(ctx.needs_input_grad[3 : 3 + len(bank)]):
            parts = zip(filtered, _misfits(bank, responses, image), weights, strict=True)
            to_weights = [(each * misfit).sum_to_size(weight.shape) for each, misfit, weight in parts]
        if has_source:
            return None, None, adjoint, *to_weights
        return None, None, None, *to_weights, *map(torch.mul, weights, filtered)


class _TransformableSolve(_Solve):
    """Adds forward mode and `vmap`. It is a class apart because `torch.compile` refuses a `jvp`."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _Solve.setup_context(ctx, inputs, output)
        ctx.save_for_forward(output, *inputs[3:])

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        bank, (source, *changes) = ctx.solver.bank, tangents[2:]
        # Torch turns forward mode off in here, which would make a `jvp` of this `jvp` silently zero.
        with forward_ad._set_fwd_grad_enabled(True):
            image, *inputs = (forward_ad.unpack_dual(each).primal for each in ctx.saved_tensors)
            weights, responses = inputs[: len(bank)], inputs[len(bank) :]
            pulls = list(map(torch.mul, changes, _misfits(bank, responses, image)))
            for index, change in enumerate(changes[len(bank) :]):
                pulls[index] = pulls[index] + weights[index] * change.to(image.dtype)
            total = bank.transposed(pulls, image)
            total = total if responses else total + source
            return ctx.solver.solve(weights, total, ctx.centred).to(image.dtype)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], solver: Solver, centred: bool, *inputs: Any) -> Any:
        """Planes are solved each by itself, so the mapped axis joins the batch."""
        items, (batch, *plane) = info.batch_size, solver.shape

        def joined(values: Tensor, axis: int | None) -> Tensor:
            values = values[None] if axis is None else values.movedim(axis, 0)
            return values.expand(items, batch, -1, -1, -1).flatten(0, 1)

        larger = Solver(solver.bank, solver.strategy, (items * batch, *plane))
        pairs = zip(inputs, axes[2:], strict=True)
        image = _apply(
            larger, centred, *(None if each is None else joined(each, axis) for each, axis in pairs)
        )
        return image.unflatten(0, (items, batch)), 0


def _apply(solver: Solver, centred: bool, *inputs: Any) -> Tensor:
    if not torch.compiler.is_compiling():
        return _TransformableSolve.apply(solver, centred, *inputs)
    tensors = [each for each in inputs if each is not None]
    if any(has_tangent(each) for each in tensors):
        torch._dynamo.graph_break()  # A compiler would differentiate the steps, and not the solution.
    # Without a gradient to record, the compiler misreads the arguments of `apply`.
    is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    return (_Solve.apply if is_recorded else _Solve.forward)(solver, centred, *inputs)
