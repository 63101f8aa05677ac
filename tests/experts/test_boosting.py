import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.boosting import Booster, boost
from intrinsic_torch.experts.mixture import ExpertBoost


def problem(count=2000, device="cpu", dtype=torch.float32):
    patches = torch.randn(count, 3, generator=torch.Generator().manual_seed(1), dtype=dtype).to(device)
    return patches, torch.stack([patches[:, 0].abs(), patches[:, 1] * patches[:, 2].tanh()], 1)


def written_out(prototypes, coefficients, bandwidth, patches):
    prototypes, coefficients, patches = (each.cpu().double() for each in (prototypes, coefficients, patches))
    gates = (-torch.cdist(patches[None], prototypes).square() / bandwidth).softmax(-1)
    answers = torch.einsum("md,nkd->kmn", F.pad(patches, (0, 1), value=1.0), coefficients)
    return (gates * answers).sum(-1).T


def grown(steps, *arguments, **options):
    booster = Booster(*arguments, **options)
    for _ in range(steps):
        booster.step()
    return booster


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("criterion", ["squared", "lorentzian", "classification"])
def test_running_estimate_is_the_real_model(device, shared, criterion):
    patches, targets = problem(10_000, device)
    booster = grown(120, patches, targets, 0.5, shared=shared, criterion=criterion, grey_level=0.2)
    prototypes, coefficients = booster.experts()
    assert prototypes.shape == (1 if shared else 2, 120, 3) and coefficients.shape == (120, 2, 4)
    running = booster.mixture.estimate.flatten(0, 1).T.cpu().double()
    torch.testing.assert_close(
        running, written_out(prototypes, coefficients, 0.5, patches), atol=2e-4, rtol=1e-4
    )


def test_a_step_is_the_papers_algorithm():
    patches, targets = problem(300, dtype=torch.float64)
    booster = grown(4, patches, targets[:, :1], 2.0, random_share=0, ridge=1e-9)
    prototypes, coefficients = booster.experts()
    features = F.pad(patches, (0, 1), value=1.0)
    torch.testing.assert_close(coefficients[0].T, torch.linalg.lstsq(features, targets[:, :1]).solution)
    before = written_out(prototypes[:, :3], coefficients[:3], 2.0, patches)
    assert torch.equal(prototypes[0, 3], patches[(before - targets[:, :1]).abs().argmax()])
    share = (-torch.cdist(patches, prototypes[0]).square() / 2.0).softmax(-1)[:, 3:]
    best = torch.linalg.lstsq(share * features, targets[:, :1] - (1 - share) * before).solution
    torch.testing.assert_close(coefficients[3].T, best, atol=1e-6, rtol=1e-6)


def test_experts_beat_the_linear_fit_on_new_samples(device):
    patches, targets = problem(22_000, device)

    def error(n_experts):
        values, _ = ExpertBoost.fit(patches[2000:], targets[2000:], n_experts, bandwidth=1.0)(patches[:2000])
        return float((values - targets[:2000]).square().mean())

    assert error(60) < 0.05 * error(1)


def test_lorentzian_ignores_outliers_that_pull_the_squared_error():
    patches, _ = problem()
    truth = patches[:, :1] * 2
    targets = truth + 60 * (torch.rand(len(truth), 1) < 0.1)

    def error(criterion):
        values, _ = ExpertBoost.fit(patches, targets, 5, 4.0, criterion=criterion, random_share=1)(patches)
        return float((values - truth).abs().mean())

    assert error("lorentzian") < 0.05 * error("squared")


def test_classification_tells_targets_above_two_grey_levels():
    patches, _ = problem()
    targets = 3 * patches[:, :1]
    experts = ExpertBoost.fit(patches, targets, 150, 0.5, criterion="classification")
    assert not experts.coefficients[..., :-1].any()
    assert ((experts(patches)[0] > 0) == (targets.abs() > 2)).float().mean() > 0.9


@pytest.mark.parametrize("shared", [True, False])
def test_resuming_gives_the_same_model(shared):
    arguments = (*problem(10_000), 1.0)
    stopped, resumed = grown(12, *arguments, shared=shared), Booster(*arguments, shared=shared)
    resumed.adopt(*stopped.experts())
    resumed.unused.copy_(stopped.unused)
    for _ in range(12):
        resumed.step()
    torch.testing.assert_close(resumed.experts(), boost(*arguments[:2], 24, 1.0, shared=shared))


def test_units_do_not_matter():
    patches, targets = problem(dtype=torch.float64)
    small = ExpertBoost.fit(patches, targets, 20, 1.0)(patches)[0]
    large = ExpertBoost.fit(255 * patches, 255 * targets, 20, 255.0**2)(255 * patches)[0]
    torch.testing.assert_close(large, 255 * small)


@pytest.mark.parametrize("scale", [1e-4, 1, 255])
def test_the_default_bandwidth_learns_in_any_units(scale):
    patches, targets = problem()
    patches = patches * scale
    values, _ = ExpertBoost.fit(patches[500:], targets[500:], 60)(patches[:500])
    assert (values - targets[:500]).square().mean() < 0.1 * targets.var(0).mean()


def test_the_default_bandwidth_is_wider_than_the_gates_rounding():
    patches = 100 + torch.rand(2000, 1)
    experts = ExpertBoost.fit(patches, (9 * patches).sin(), 100)
    exact = written_out(experts.prototypes, experts.coefficients, experts.bandwidth, patches)
    torch.testing.assert_close(experts(patches)[0].double(), exact, atol=0.02, rtol=0)


def test_outliers_and_copies_hardly_move_the_default_bandwidth():
    patches, targets = problem()
    spoilt = torch.cat([patches[:10] * 1e4, patches[10:]])
    usual, *others = (
        ExpertBoost.fit(each, targets, 10).bandwidth for each in (patches, spoilt, patches[:40].repeat(50, 1))
    )
    assert all(usual / 2 < other < usual * 2 for other in others)


def test_seeded_and_leaves_the_global_generator_alone():
    patches, targets = problem()
    state = torch.get_rng_state()
    first, again, other = (boost(patches, targets, 10, 1.0, seed=seed)[0] for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("criterion", ["squared", "lorentzian", "classification"])
def test_no_step_reads_a_value_back_from_the_device(criterion):
    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen.add(operation.__name__.partition(".")[0])
            return operation(*args, **(kwargs or {}))

    seen, booster = set(), Booster(*problem(10_000), 1.0, criterion=criterion)
    with Record():
        for _ in range(12):
            booster.step()
    assert "searchsorted" in seen
    assert not seen & {"_local_scalar_dense", "nonzero", "masked_select", "_linalg_check_errors", "equal"}


@given(st.integers(1, 30), st.integers(1, 4), st.sampled_from([0.0, 1e-4, 1.0, 1e3]), st.booleans())
@pytest.mark.parametrize("bandwidth", [1.0, None])
def test_few_or_identical_samples_give_a_finite_model(bandwidth, count, size, scale, shared):
    patches = torch.randn(count, size).round() * scale
    values, _ = ExpertBoost.fit(patches, torch.full((count, 2), 3.0), 12, bandwidth, shared=shared)(patches)
    torch.testing.assert_close(values, torch.full_like(values, 3.0), atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"targets": torch.zeros(7, 1)}, r"\(7, 1\)"),
        ({"patches": torch.full((8, 2), torch.nan)}, "NaN"),
        ({"n_experts": 0}, "n_experts"),
        ({"bandwidth": 0.0}, "bandwidth"),
        ({"random_share": 2}, "random_share"),
        ({"criterion": "huber"}, "huber"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    arguments = {"patches": torch.rand(8, 2), "targets": torch.rand(8, 1), "n_experts": 2, "bandwidth": 1.0}
    with pytest.raises(InputError, match=cause):
        boost(**arguments | change)
