"""Two ways to solve the normal equations: to a tolerance, or in a fixed number of steps."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from intrinsic_torch.errors import SolverError
from intrinsic_torch.solver.components import free_constant_remover, remove_mean
from intrinsic_torch.solver.conjugate_gradients import Operator, conjugate_gradients, inner
from intrinsic_torch.solver.multigrid import multigrid
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.preconditioners import jacobi, spectral

PRECONDITIONERS: dict[str, Callable[[NormalEquations], Operator]] = {"jacobi": jacobi, "spectral": spectral}

# Above this ratio of the largest weight to the smallest, multigrid repays its set-up.
_MULTIGRID_CONTRAST = 300.0


@dataclass
class Inverse:
    """The pseudo-inverse of one system, as a solve and the projection that removes what is left free."""

    solve: Operator
    project: Operator


def _constant_remover(system: NormalEquations) -> Operator:
    """The projection for a system whose weights are all positive."""
    return remove_mean if all(each.ignores_constant for each in system.bank.filters) else lambda image: image


@dataclass
class FixedSteps:
    """The same work for every image and no waiting on the device. Weights must be positive."""

    steps: int
    preconditioner: str

    def invert(self, system: NormalEquations) -> Inverse:
        precondition = PRECONDITIONERS[self.preconditioner](system)
        return Inverse(
            lambda target: conjugate_gradients(system, target, precondition, self.steps, None).image,
            _constant_remover(system),
        )


@dataclass
class ToTolerance:
    """Solves to `rtol` or raises. `steps` is how many the latest solve took."""

    rtol: float = 1e-4
    max_steps: int = 5000
    steps: int = 0

    def invert(self, system: NormalEquations) -> Inverse:
        bank = system.bank
        if not bank.is_graph and not bank.leaves_only_constant:
            # More than constants are free. Only without a preconditioner does CG stay clear of them,
            # and then only a much smaller residual vouches for the smooth part of the image.
            rtol = max(self.rtol**2, 1e-13)
            solve = self._solver(system, torch.clone, rtol)
            return Inverse(solve, lambda image: solve(system(image)))

        ranges = [weight.aminmax() for weight in system.weights if weight.numel()]
        lowest = min((float(each.min) for each in ranges), default=0.0)
        regular = lowest > 0 and len(ranges) == len(bank) and bank.leaves_only_constant
        project = _constant_remover(system) if regular else free_constant_remover(system)
        uneven = not regular or any(each.max > _MULTIGRID_CONTRAST * each.min for each in ranges)
        has_sparse_matrices = system.weights[0].device.type != "mps"
        build = multigrid if uneven and bank.is_graph and has_sparse_matrices else spectral
        return Inverse(self._solver(system, build(system), self.rtol), project)

    def _solver(self, system: NormalEquations, precondition: Operator, rtol: float) -> Operator:
        def solve(target: Tensor) -> Tensor:
            image, self.steps, converged = conjugate_gradients(
                system, target, precondition, self.max_steps, rtol
            )
            if not (converged and _satisfies(system, image, target, rtol)):
                raise SolverError(
                    f"the reconstruction did not reach rtol={self.rtol:g} in {self.steps} steps: "
                    "loosen rtol, raise max_steps, or narrow the range of the weights"
                )
            return image

        return solve


def _satisfies(system: NormalEquations, image: Tensor, target: Tensor, rtol: float) -> bool:
    """Check the true residual, from which CG's running one can drift. NaN fails."""
    limits = torch.finfo(image.dtype)
    scale = target.abs().amax((-2, -1), keepdim=True).clamp_min(limits.tiny)

    def norm(values: Tensor) -> Tensor:
        scaled = values / scale
        return inner(scaled, scaled).sqrt()

    rounding = 16 * limits.eps * norm(system.diagonal * image)
    return rtol > limits.eps and bool(
        (norm(target - system(image)) <= 2 * rtol * norm(target) + rounding).all()
    )
