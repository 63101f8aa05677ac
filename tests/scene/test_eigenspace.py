import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch import IlluminationEigenspace, InputError


def decaying(count, values, power=1.0):
    return torch.randn(count, values) * torch.arange(1.0, values + 1) ** -power + 3


@pytest.mark.parametrize(("count", "values"), [(40, 300), (300, 40), (2100, 400)])
def test_it_is_the_pca_that_numpy_gives(count, values, device):
    images = decaying(count, values, 1.3)
    space = IlluminationEigenspace.fit(images.to(device), ratio=0.98).cpu()
    _, singular, directions = np.linalg.svd((images - images.mean(0)).double().numpy(), full_matrices=False)
    ratios = np.cumsum(singular**2) / np.sum(singular**2)
    kept = space.dimension
    assert kept == np.searchsorted(ratios, 0.98) + 1
    np.testing.assert_allclose(space.eigenvalues, singular[:kept] ** 2 / (count - 1), rtol=2e-3)
    np.testing.assert_allclose(space.cumulative_ratio, ratios[:kept], rtol=1e-3)
    np.testing.assert_allclose(np.abs((space.components.numpy() * directions[:kept]).sum(1)), 1, atol=1e-2)


def test_signs_do_not_depend_on_the_order_of_the_images():
    images = decaying(30, 50)
    first, second = (IlluminationEigenspace.fit(each, dimension=4) for each in (images, images.flip(0)))
    torch.testing.assert_close(first.components, second.components, atol=1e-3, rtol=0)


def test_a_full_space_gives_its_images_back():
    images = torch.rand(9, 3, 5, 7)
    space = IlluminationEigenspace.fit(images.numpy(), ratio=1.0)
    torch.testing.assert_close(space.expand(space.project(images)), images, atol=1e-5, rtol=0)


@given(
    st.integers(1, 700), st.integers(1, 40), st.sampled_from([0.0, 0.7, 2.0]), st.sampled_from([1, 7, 300])
)
def test_lookup_is_the_weighted_l1_minimum(device, count, dimension, power, queries):
    eigenvalues = torch.arange(1.0, dimension + 1) ** -power
    stored, asked = (torch.randn(each, dimension) * eigenvalues.sqrt() for each in (count, queries))
    space = IlluminationEigenspace(
        torch.zeros(dimension), torch.eye(dimension), eigenvalues, stored, eigenvalues.sum()
    )
    found = space.to(device).nearest(asked.to(device)).cpu()
    distances = (asked[:, None] - stored).double().abs() @ (eigenvalues / eigenvalues.sum()).double()
    torch.testing.assert_close(distances[range(queries), found], distances.amin(1), atol=1e-6, rtol=1e-5)


def test_the_first_of_equal_images_wins_and_no_queries_give_no_answers():
    space = IlluminationEigenspace.fit(decaying(200, 60).repeat(2, 1))
    space.coordinates[200:] = space.coordinates[:200]
    space.load_state_dict(space.state_dict())
    assert space.nearest(space.coordinates).tolist() == list(range(200)) * 2
    assert space.nearest(space.coordinates[:0]).shape == (0,)


def test_identical_images_give_a_usable_space():
    space = IlluminationEigenspace.fit(torch.ones(4, 6))
    assert space.nearest(space.project(torch.rand(3, 6))).tolist() == [0, 0, 0]


def test_autocast_and_the_global_generator_are_left_out_of_it():
    images, state = decaying(300, 40), torch.get_rng_state()
    with torch.autocast("cpu"):
        inside = IlluminationEigenspace.fit(images).project(images)
    assert torch.equal(inside, IlluminationEigenspace.fit(images).project(images))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "call",
    [
        lambda space: space.fit(torch.rand(1, 5)),
        lambda space: space.fit(torch.full((3, 5), torch.nan)),
        lambda space: space.fit(torch.rand(3, 5), ratio=99),
        lambda space: space.project(torch.rand(2, 4)),
        lambda space: space.nearest(torch.rand(2, 40)),
        lambda space: space.nearest(space.coordinates * torch.nan),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call(IlluminationEigenspace.fit(torch.rand(4, 5)))
