"""Weighted reconstruction from derivatives, beside SciPy's sparse LU and pyamg."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.harness import Comparison, Contender, Settings
from intrinsic_torch import reconstruct
from intrinsic_torch.solver.filters import named_bank

BANK = named_bank("derivatives")


def comparisons(settings: Settings) -> Iterator[Comparison]:
    cases = [(64, 1e2, 1)] if settings.quick else [(512, 1e2, 1), (1024, 1e4, 1), (1024, 1e4, 16)]
    for side, contrast, grain in cases:
        responses, weights = _problem(side, contrast, grain)
        exact = reconstruct(BANK, responses, weights, rtol=1e-9).flatten().numpy()
        error = partial(_error, exact=exact)
        moved = [[each.to(settings.device) for each in part] for part in (responses, weights)]
        contenders = [Contender("reconstruct", partial(reconstruct, BANK, moved[0], moved[1]), error)]
        if find_spec("scipy"):
            system = _sparse_system(responses, weights)
            contenders.append(Contender("SciPy splu", partial(_by_lu, *system), error, peer=True))
        if find_spec("pyamg"):
            ours = _relative_error(contenders[0].run(), exact)
            for name, method in (
                ("Ruge-Stüben", "ruge_stuben_solver"),
                ("aggregation", "smoothed_aggregation_solver"),
            ):
                steps = _steps_to_reach(ours, exact, method, system)
                contenders.append(
                    Contender(f"pyamg, {name}", partial(_by_pyamg, method, *system, steps), error, peer=True)
                )
        weights_are = "independent" if grain == 1 else "smooth"
        yield Comparison(
            "reconstruction", f"{side}×{side}, {weights_are} weights, {contrast:,.0f}:1", contenders
        )


def _problem(side: int, contrast: float, grain: int) -> tuple[list[Tensor], list[Tensor]]:
    """Noisy derivatives of a random picture, and log-uniform weights that change every `grain` pixels."""
    generator = torch.Generator().manual_seed(side)

    def field(cell: int, shape: tuple[int, ...]) -> Tensor:
        cells = torch.rand(1, 1, *(length // cell for length in shape), generator=generator)
        return F.interpolate(cells, shape, mode="bilinear")

    picture = field(32, (side, side)) + 0.3 * (field(8, (side, side)) > 0.5)
    responses = [each + 0.02 * torch.randn(each.shape, generator=generator) for each in BANK.apply(picture)]
    return responses, [contrast ** -field(grain, each.shape[2:]) for each in responses]


def _relative_error(result: Any, exact: np.ndarray) -> float:
    values = torch.as_tensor(result).cpu().flatten().numpy()
    return float(np.linalg.norm(values - values.mean() - exact) / np.linalg.norm(exact))


def _error(result: Any, exact: np.ndarray) -> str:
    return f"{_relative_error(result, exact):.3%} error"


def _sparse_system(responses: list[Tensor], weights: list[Tensor]) -> tuple[Any, np.ndarray]:
    """The normal equations with one pixel pinned. Peers are not charged for assembling them."""
    from scipy import sparse

    side = responses[0].shape[2]
    difference, identity = sparse.diags([-1.0, 1.0], [0, 1], (side - 1, side)), sparse.identity(side)
    filters = sparse.vstack([sparse.kron(identity, difference), sparse.kron(difference, identity)]).tocsr()
    wanted, weight = (
        torch.cat([each.flatten() for each in part]).double().numpy() for part in (responses, weights)
    )
    pin = sparse.csr_matrix(([1.0], ([0], [0])), (side * side,) * 2)
    return (filters.T @ sparse.diags(weight) @ filters + pin).tocsr(), filters.T @ (weight * wanted)


def _by_lu(matrix: Any, target: np.ndarray) -> np.ndarray:
    from scipy.sparse.linalg import splu

    # The ordering and pivoting that suit a symmetric matrix: about twice as fast as the defaults.
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve(target)


def _by_pyamg(
    method: str,
    matrix: Any,
    target: np.ndarray,
    steps: int,
    watch: Callable[[np.ndarray], None] | None = None,
) -> np.ndarray:
    import pyamg

    return getattr(pyamg, method)(matrix).solve(target, tol=1e-14, maxiter=steps, accel="cg", callback=watch)


def _steps_to_reach(error: float, exact: np.ndarray, method: str, system: tuple[Any, np.ndarray]) -> int:
    """pyamg is timed for just as many steps as it needs to match our error, up to 150."""
    errors = []

    def watch(result: np.ndarray) -> None:
        errors.append(_relative_error(result, exact))
        if errors[-1] <= error:
            raise StopIteration

    try:
        _by_pyamg(method, *system, 150, watch)
    except StopIteration:
        return len(errors)
    return 150
