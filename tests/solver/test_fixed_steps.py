import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from intrinsic_torch import InputError, reconstruct
from intrinsic_torch.solver.filters import BANKS, FilterBank

DERIVATIVES = BANKS["derivatives"]


def problem(kernels=DERIVATIVES):
    responses = [torch.randn_like(each) for each in FilterBank(kernels).apply(torch.zeros(2, 1, 9, 12))]
    return responses, [torch.rand_like(each) + 0.1 for each in responses]


class Layer(torch.nn.Module):
    """One filter is a list and the other a tensor, whose values a compiler cannot read."""

    def __init__(self):
        super().__init__()
        self.down = torch.nn.Buffer(torch.tensor(DERIVATIVES[1]).float())

    def forward(self, responses, weights):
        return reconstruct([DERIVATIVES[0], self.down], responses, weights, steps=1)


@pytest.mark.parametrize(
    ("name", "unit"), [("derivatives", 1e-30), ("pixel_and_derivatives", 1), ("six", 1e30)]
)
def test_more_steps_come_closer_and_spare_steps_do_no_harm(name, unit):
    responses, weights = problem(BANKS[name])
    exact, weights = (
        reconstruct(BANKS[name], responses, weights, rtol=1e-8),
        [unit * each for each in weights],
    )
    results = [reconstruct(BANKS[name], responses, weights, steps=n, full_output=True) for n in (1, 4, 40)]
    errors = [(each.image - exact).abs().max() for each in results]
    assert [each.steps for each in results] == [1, 4, 40]
    assert errors[0] > errors[1] > 1e-4 > errors[2]
    assert (results[0].residual > results[1].residual).all()


def test_no_value_is_read_back_in_either_pass():
    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen.append(operation.__name__.partition(".")[0])
            return operation(*args, **(kwargs or {}))

    seen, (responses, weights) = [], problem()
    weights[0].requires_grad_()
    with Record():
        reconstruct(DERIVATIVES, responses, weights, steps=3).square().sum().backward()
    assert seen.count("_fft_r2c") == 2 * 3 * 2  # passes, steps and axes
    assert not set(seen) & {"_local_scalar_dense", "nonzero", "masked_select", "equal"}


@pytest.mark.parametrize("trains", [False, True])
def test_it_compiles_as_one_graph(trains):
    layer, (responses, weights) = Layer(), problem()
    leaves = [each.requires_grad_(trains) for each in (*responses, *weights)]
    found = torch.compile(layer, fullgraph=True, backend="eager")(responses, weights)
    expected = layer(responses, weights)
    torch.testing.assert_close(found, expected)
    if trains:
        gradients = (torch.autograd.grad(each.square().sum(), leaves) for each in (found, expected))
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_it_exports():
    layer, other = Layer(), problem()
    torch.testing.assert_close(torch.export.export(layer, problem()).module()(*other), layer(*other))


def test_bad_values_spoil_their_own_plane_visibly():
    responses, weights = problem()
    responses[0][:, 0, 3, 3] = torch.nan
    weights[0][0, 0, 3, 3] = 0
    found = reconstruct(DERIVATIVES, responses, weights, steps=4)
    assert found[0].isfinite().all() and found[1].isnan().all()
    weights[1][0, 0, 1, 1] = -0.01
    assert reconstruct(DERIVATIVES, responses, weights, steps=4).isnan().all()


@pytest.mark.parametrize(
    ("kernels", "options", "cause"),
    [
        (DERIVATIVES, {"steps": 0}, "positive whole number"),
        (DERIVATIVES, {"steps": 2.5}, "positive whole number"),
        (DERIVATIVES, {"steps": 4, "mask": torch.ones(9, 12)}, "mask"),
        (BANKS["six"][2:5], {"steps": 4}, "up to a constant"),
    ],
)
def test_what_fixed_steps_cannot_solve_is_refused(kernels, options, cause):
    with pytest.raises(InputError, match=cause):
        reconstruct(kernels, *problem(kernels), **options)
