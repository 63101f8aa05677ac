"""Two ways to solve the normal equations: to a tolerance, or in a fixed number of steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from intrinsic_torch.errors import SolverError
from intrinsic_torch.solver.components import constant_remover, free_constant_remover
from intrinsic_torch.solver.conditioning import (
    Conditioning,
    plain_conditioning,
    rounding_of_responses,
    spectral_conditioning,
)
from intrinsic_torch.solver.conjugate_gradients import Operator, conjugate_gradients, relative_norm
from intrinsic_torch.solver.multigrid import multigrid
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.preconditioners import jacobi, spectral

PRECONDITIONERS: dict[str, Callable[[NormalEquations], Operator]] = {"jacobi": jacobi, "spectral": spectral}

# Above this ratio of the largest weight to the smallest, multigrid repays its set-up and rounding matters.
_EVEN_CONTRAST = 300.0
# Above this one the estimate of the error is rough, so CG aims lower.
_EXTREME_CONTRAST = 1e7
# Products of weights beyond this, or below its reciprocal, would leave the range of float32.
_ORDINARY_RANGE = 1e9
_LOST_TO_ROUNDING = (
    "as rounding hides the weakest constraints: "
    "narrow the range of the weights, set negligible ones to zero, or loosen rtol"
)


@dataclass
class Inverse:
    """The pseudo-inverse of one system, as a solve and the projection that removes what is left free."""

    system: NormalEquations
    solve: Operator
    project: Operator
    rounding_rtol: float = math.inf
    """How much of a gradient may be lost to rounding."""
    fallback: Callable[[], "Inverse"] | None = None
    """The same in float64, for when this one fails."""

    def __call__(self, responses: Sequence[Tensor], source: Tensor | None, centred: bool) -> Tensor:
        try:
            image = self.of_responses(responses) if source is None else self.of_source(source)
        except SolverError:
            if self.fallback is None:
                raise
            return self.fallback()(responses, source, centred)
        return self.project(image) if centred else image

    def of_responses(self, responses: Sequence[Tensor]) -> Tensor:
        """A⁺ CᵀW ĉ, before the projection."""
        system, first = self.system, self.system.bank.filters[0]
        responses = [response.to(system.dtype) for response in responses]
        if (first.height, first.width) != (1, 1):
            return self.solve(system.right_hand_side(responses))
        # The first response is an estimate of the image itself: solve for what it gets wrong.
        start = (responses[0] * (system.weights[0] > 0)).div_(first.taps[0][2])
        return self.solve(system.right_hand_side(system.bank.misfits(responses, start))).add_(start)

    def of_source(self, source: Tensor) -> Tensor:
        """A⁺ b, before the projection."""
        source = self.project(source.to(self.system.dtype).contiguous())
        image = self.solve(source if self.system.unit is None else source / self.system.unit)
        if self.rounding_rtol < math.inf and rounding_of_responses(self.system, image) > self.rounding_rtol:
            raise SolverError(f"the reconstruction's derivative cannot be found, {_LOST_TO_ROUNDING}")
        return image


@dataclass
class FixedSteps:
    """The same work for every image and no waiting on the device. Weights must be positive."""

    steps: int
    preconditioner: str

    def invert(self, system: NormalEquations) -> Inverse:
        precondition = PRECONDITIONERS[self.preconditioner](system)
        return Inverse(
            system,
            lambda target: conjugate_gradients(system, target, precondition, self.steps).image,
            constant_remover(system.bank),
        )


@dataclass
class ToTolerance:
    """Solves to `rtol` or raises. `steps` is how many the latest solve took.

    A residual hardly shows the pixels that only weak constraints hold. `pixel_rtol` bounds the estimated
    error of every pixel, as a share of the largest. Models do without it, as their weights have a floor.
    """

    rtol: float = 1e-4
    max_steps: int = 5000
    pixel_rtol: float = math.inf
    steps: int = 0

    def invert(self, system: NormalEquations) -> Inverse:
        """In the system's own precision if rounding allows it, and otherwise in float64."""
        weakest, strongest = system.ranges.weakest.min(), system.ranges.strongest.max()
        is_ordinary = strongest < _ORDINARY_RANGE and strongest.clamp_min(1) < _ORDINARY_RANGE * weakest
        inverse = self._invert(system) if is_ordinary else None
        if inverse is None:
            return self._invert_precisely(system)
        if system.dtype != torch.float64 and system.contrast > _EVEN_CONTRAST:
            inverse.fallback = partial(self._invert_precisely, system)
        return inverse

    def _invert_precisely(self, system: NormalEquations) -> Inverse:
        inverse = self._invert(system.normalised())
        if inverse is None:
            raise SolverError(f"the reconstruction did not reach rtol={self.rtol:g}, {_LOST_TO_ROUNDING}")
        return inverse

    def _invert(self, system: NormalEquations) -> Inverse | None:
        """None if rounding alone could exceed the tolerance. No residual would show that."""
        bank, is_even = system.bank, system.contrast <= _EVEN_CONTRAST
        regular = system.ranges.all_positive and bank.leaves_only_constant
        precondition, conditioning = _preconditioner(system, regular)
        aim = math.inf
        # For differences of even weight, the residual is guide enough.
        if self.pixel_rtol < math.inf and not (is_even and bank.is_graph):
            understatement, amplification = conditioning()
            if not is_even and torch.finfo(system.dtype).eps * amplification > self.pixel_rtol:
                return None
            is_extreme = system.unit is not None or system.contrast > _EXTREME_CONTRAST
            aim = self.pixel_rtol / understatement / (10 if is_extreme else 1)
        if bank.is_ill_posed:
            # Only a much smaller residual vouches for the smooth part of the image.
            solve = partial(self._solve, system, precondition, max(self.rtol**2, 1e-13), aim)
            return Inverse(system, solve, lambda image: solve(system(image)))
        solve = partial(self._solve, system, precondition, self.rtol, aim)
        project = constant_remover(bank) if regular else free_constant_remover(system)
        return Inverse(system, solve, project, math.inf if is_even else self.pixel_rtol)

    def _solve(
        self, system: NormalEquations, precondition: Operator, rtol: float, pixel_rtol: float, target: Tensor
    ) -> Tensor:
        image, self.steps, converged = conjugate_gradients(
            system, target, precondition, self.max_steps, rtol, pixel_rtol
        )
        # CG's running residual can drift from the true one. NaN fails.
        residual, eps = relative_norm(target - system(image), target), torch.finfo(image.dtype).eps
        excess = residual - 2 * rtol
        if (excess > 0).any():
            excess -= 16 * eps * relative_norm(system.diagonal * image, target)
        if not (converged and rtol > eps and (excess <= 0).all()):
            raise SolverError(
                f"the reconstruction did not reach rtol={self.rtol:g} in {self.steps} steps: "
                "loosen rtol, raise max_steps, or narrow the range of the weights",
                self.steps,
                float(residual.max()),
            )
        return image


def _preconditioner(system: NormalEquations, regular: bool) -> tuple[Operator, Callable[[], Conditioning]]:
    if system.bank.is_ill_posed:
        # More than constants are free. Only without a preconditioner does CG stay clear of them.
        return torch.clone, partial(plain_conditioning, system)
    # The spectral solve allows for filters of unlike weight, but not for contrast within one.
    uneven = not regular or (system.ranges.strongest > _EVEN_CONTRAST * system.ranges.weakest).any()
    has_sparse_matrices = system.weights[0].device.type != "mps"
    if uneven and system.bank.is_graph and has_sparse_matrices:
        cycle, amplification = multigrid(system)
        # A cycle follows the weights, so at any contrast its result is about the size of the error.
        return cycle, partial(Conditioning, 1.0, amplification)
    return spectral(system), partial(spectral_conditioning, system)
