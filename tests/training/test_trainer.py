import copy

import pytest
import torch

from intrinsic_torch import InputError
from intrinsic_torch.data.batches import Batch, seeded_batches
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.training.trainer import TrainSettings, train

CPU = torch.device("cpu")


def small_model():
    return Pipeline(Architecture("denoise", stages=[StageLayout(widths=[8], blocks=[1], solver_steps=3)]))


def noise(count, generator):
    values = torch.randn(count, 1, 16, 16, generator=generator, device=generator.device)
    return Batch(values, values)


def loss(model, batch):
    return (model(batch.observed) - batch.target).square().mean()


def test_it_learns(device):
    curve = []
    settings = TrainSettings(steps=60, learning_rate=0.02, warmup_steps=2, log_every=5, accelerate=True)
    train(
        small_model().to(device),
        seeded_batches(noise, 8, 0, device),
        loss,
        settings,
        log=lambda values, _: curve.append(values["loss/train"]),
    )
    assert curve[-1] < 0.1 * curve[0]


def test_an_interrupted_run_ends_where_an_unbroken_one_does(tmp_path):
    unbroken = small_model()
    resumed, settings = copy.deepcopy(unbroken), TrainSettings(steps=9, checkpoint_seconds=0)
    train(unbroken, seeded_batches(noise, 8, 0, CPU, bulk=4), loss, settings)

    def until_step_five(step):
        if step == 5:
            raise KeyboardInterrupt
        return seeded_batches(noise, 8, 0, CPU, bulk=4)(step)

    with pytest.raises(KeyboardInterrupt):
        train(resumed, until_step_five, loss, settings, tmp_path / "state.pt")
    train(
        resumed := small_model(),
        seeded_batches(noise, 8, 0, CPU, bulk=4),
        loss,
        settings,
        tmp_path / "state.pt",
    )
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)


def test_the_hook_runs_before_the_first_step_and_after_every_one():
    model, seen = small_model(), []
    alpha = model.stages[0].experts.alpha

    def watched_loss(model, batch):
        seen.append(alpha.detach().clone())
        return loss(model, batch)

    batches, settings = seeded_batches(noise, 8, 0, CPU), TrainSettings(steps=3)
    train(model, batches, watched_loss, settings, after_step=lambda: alpha.data.fill_(2))
    assert len(seen) == 3 and (torch.stack([*seen, alpha]) == 2).all()


def test_one_bad_batch_is_survived_but_divergence_is_an_error():
    batches = seeded_batches(noise, 8, 0, CPU)

    def spoilt(steps):
        return lambda step: batches(step).map(lambda each: each * (torch.nan if step in steps else 1))

    train(model := small_model(), spoilt({2}), loss, TrainSettings(steps=5))
    assert all(each.isfinite().all() for each in model.parameters())
    with pytest.raises(InputError, match="diverged"):
        train(model, spoilt(range(5)), loss, TrainSettings(steps=5))


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "state.pt").write_bytes(b"half a file")
    with pytest.raises(InputError, match="cannot resume"):
        train(small_model(), seeded_batches(noise, 8, 0, CPU), loss, TrainSettings(), tmp_path / "state.pt")
