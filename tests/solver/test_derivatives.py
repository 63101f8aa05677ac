import pytest
import torch
from torch import func
from torch.autograd import forward_ad, functional, gradcheck, gradgradcheck

from intrinsic_torch import InputError, reconstruct
from intrinsic_torch.solver.filters import BANKS, FilterBank

DERIVATIVES = BANKS["derivatives"]
KERNELS = {**BANKS, "second derivatives only": BANKS["six"][2:5]}
SHAPE = (1, 1, 3, 4)


class Problem:
    """`reconstruct`, and a dense solve, as functions of one vector: the responses and the log weights."""

    def __init__(self, kernels, **options):
        self.kernels, self.options = kernels, {"rtol": 1e-11} | options
        impulses = torch.eye(12, dtype=torch.float64).view(12, *SHAPE[1:])
        rows = FilterBank(kernels).apply(impulses)
        self.shapes = [each[:1].shape for each in rows]
        self.matrix = torch.cat([each.flatten(1) for each in rows], 1).T
        self.free = torch.eye(12) - torch.linalg.pinv(self.matrix) @ self.matrix
        self.point, self.direction = torch.randn(2, 2 * len(self.matrix), dtype=torch.float64) / 2

    def solve(self, point):
        def planes(values):
            parts = values.split([shape.numel() for shape in self.shapes])
            return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

        responses, logs = point.chunk(2)
        return reconstruct(self.kernels, planes(responses), planes(logs.exp()), **self.options).flatten()

    def dense(self, point):
        responses, logs = point.chunk(2)
        weighted = self.matrix.T * logs.exp()
        return torch.linalg.inv(weighted @ self.matrix + self.free) @ weighted @ responses


def score(solve):
    return lambda point: solve(point).sin().sum()


def along(function, direction):
    return lambda point: func.jvp(function, (point,), (direction,))[1]


def third_derivative(solve, point, direction):
    point = point.clone().requires_grad_()
    value = score(solve)(point)
    for _ in range(3):
        (gradient,) = torch.autograd.grad(value, point, create_graph=True)
        value = gradient @ direction
    return gradient


def dual_numbers(solve, point, direction):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(solve(forward_ad.make_dual(point, direction))).tangent


WAYS = {
    "third derivative": third_derivative,
    "dual numbers": dual_numbers,
    "jvp by two backward passes": lambda solve, at, way: functional.jvp(solve, at, way)[1],
    "hvp": lambda solve, at, way: functional.hvp(score(solve), at, way)[1],
    "forward over forward": lambda solve, at, way: along(along(solve, way), way)(at),
    "reverse over forward": lambda solve, at, way: func.grad(along(score(solve), way))(at),
    "hessian": lambda solve, at, way: func.hessian(score(solve))(at),
    "jacrev": lambda solve, at, way: func.jacrev(solve)(at),
    "vmap": lambda solve, at, way: func.vmap(solve, 1)(torch.stack([at, way], 1)),
    "vmap of grad": lambda solve, at, way: func.vmap(func.grad(score(solve)))(torch.stack([at, way])),
    "grad of vmap": lambda solve, at, way: func.grad(score(func.vmap(solve)))(torch.stack([at, way])),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("name", "options"), [("derivatives", {}), ("pixel_and_derivatives", {"steps": 14})])
def test_derivatives_are_those_of_a_dense_solve(way, name, options):
    problem = Problem(BANKS[name], **options)
    found, expected = (
        WAYS[way](solve, problem.point, problem.direction) for solve in (problem.solve, problem.dense)
    )
    torch.testing.assert_close(found, expected, atol=1e-7, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "mask"),
    [("derivatives", torch.arange(12).view(3, 4) % 7 > 0), ("six", None), ("second derivatives only", None)],
)
def test_second_derivatives_and_forward_mode_match_finite_differences(name, mask):
    problem = Problem(KERNELS[name], mask=mask)
    point = problem.point.requires_grad_()
    assert gradcheck(problem.solve, point, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(problem.solve, point, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("way", ["dual numbers", "hvp", "vmap of grad"])
def test_derivatives_survive_the_move_to_double_precision(way):
    problem = Problem(DERIVATIVES, rtol=1e-4)
    problem.point[len(problem.matrix) :: 5] = -25
    found = WAYS[way](problem.solve, problem.point.float(), problem.direction.float())
    expected = WAYS[way](problem.dense, problem.point, problem.direction)
    torch.testing.assert_close(found, expected.float(), atol=2e-3, rtol=0)


def test_vmap_shares_what_is_not_mapped_and_still_checks_the_input():
    responses = FilterBank(DERIVATIVES).apply(torch.rand(2, 3, 5, 6))
    masks = torch.rand(4, 5, 6) < 0.8
    found = func.vmap(lambda mask: reconstruct(DERIVATIVES, responses, mask=mask))(masks)
    expected = torch.stack([reconstruct(DERIVATIVES, responses, mask=mask) for mask in masks])
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    with pytest.raises(InputError, match="not negative"):
        func.vmap(lambda weight: reconstruct(DERIVATIVES, responses, [weight, 1]))(torch.tensor([1.0, -1.0]))


def test_a_derivative_in_the_filters_is_refused():
    kernel, responses = torch.tensor([[2.0]]), [torch.rand(SHAPE)]

    def solve(kernel):
        return reconstruct([kernel], responses).sum()

    for call in (func.grad(solve), along(solve, kernel), lambda each: solve([[each.requires_grad_()[0, 0]]])):
        with pytest.raises(InputError, match="no derivative in the filters"):
            call(kernel.clone())
    with torch.no_grad():
        torch.testing.assert_close(solve(kernel.requires_grad_()), responses[0].sum() / 2)
