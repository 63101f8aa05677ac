import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from intrinsic_torch.data.synthetic import held_out
from intrinsic_torch.data.synthetic.paper import simple_shapes
from intrinsic_torch.experiments.main import main
from intrinsic_torch.experiments.recipes import learned_shading
from intrinsic_torch.io.images import write_image
from intrinsic_torch.models import load_model

TINY = [
    "fine.widths=[8,8]",
    "fine.blocks=[1,1]",
    "crop=48",
    "bulk=4",
    "train.batch_size=4",
    "train.warmup_steps=2",
]
FROM_SCRATCH = [
    "experiment=shading_finetune",
    "fine.solver_steps=6",
    "fine.preconditioner=spectral",
    "from_shipped=false",
    *TINY,
]


def test_training_on_generated_pages_lowers_the_loss_on_others(run, curve, tmp_path, monkeypatch):
    photos = [255 * each.target for each in learned_shading.embedded_photos("validation")]
    monkeypatch.setattr(learned_shading, "open_photos", lambda *_: photos)
    monkeypatch.setattr(held_out, "SIDE", 48)
    settings = ["data.limit=2", *TINY, "bulk=20", "train.learning_rate=0.01", "train.steps=60"]
    settings.append("rounds=[training]")
    run("train", tmp_path, "experiment=document", *settings)
    assert load_model(tmp_path / "model.safetensors").architecture.subject == "page"
    before, after = curve(tmp_path, "training/loss/validation")
    assert after < 0.8 * before


@pytest.fixture
def data(tmp_path):
    batch = simple_shapes(6, 48)
    for index in range(len(batch)):
        for role, images in (("image", batch.observed), ("shading", batch.target)):
            write_image(
                tmp_path / f"own/{role}/{index}.png", (images[index, 0].numpy() * 65535).astype(np.uint16)
            )
    return ["data=folder", f"data.root={tmp_path / 'own'}", "data.linear=true"]


def test_fine_tuning_starts_from_the_given_model_and_learns_from_a_folder(run, tmp_path, data):
    first = run("train", tmp_path / "first", *FROM_SCRATCH, *data, "train.steps=0")
    model = tmp_path / "first/model.safetensors"
    settings = ["crop=48", "train.steps=40", "train.learning_rate=0.01", f"init={model}"]
    tuned = run("train", tmp_path / "tuned", "experiment=shading_finetune", *data, *settings)
    assert tuned["before"]["mse"] == pytest.approx(first["model"]["mse"], rel=0.01)
    assert tuned["model"]["mse"] < 0.9 * tuned["before"]["mse"]


def weights(folder):
    return load_model(folder / "model.safetensors").state_dict()


def test_the_rounds_give_the_same_model_in_one_run_as_in_several(run, tmp_path, data):
    second = "further.second={crop:32,train:{steps:2,batch_size:2}}"
    settings = [*FROM_SCRATCH, *data, second, "train.steps=2", "device=cpu"]
    run("train", tmp_path / "whole", *settings)
    run("train", tmp_path / "first", *settings, "rounds=[training]")
    run("train", tmp_path / "rest", *settings, "rounds=[second]", f"init={tmp_path}/first/model.safetensors")
    whole, first, rest = (weights(tmp_path / each) for each in ("whole", "first", "rest"))
    torch.testing.assert_close(rest, whole, atol=0, rtol=0)
    assert not torch.equal(first["stages.0.experts.coefficients"], rest["stages.0.experts.coefficients"])


def test_a_round_of_no_steps_changes_the_solver_alone(run, tmp_path, data):
    last = "further.converged={solver_steps:10,train:{steps:0}}"
    settings = [*FROM_SCRATCH, *data, last, "train.steps=2", "device=cpu"]
    run("train", tmp_path / "first", *settings, "rounds=[training]")
    run("train", tmp_path / "both", *settings)
    torch.testing.assert_close(weights(tmp_path / "both"), weights(tmp_path / "first"), atol=0, rtol=0)
    models = (load_model(tmp_path / each / "model.safetensors") for each in ("first", "both"))
    assert [each.stages[-1].solver.steps for each in models] == [6, 10]


@pytest.mark.parametrize("variant", ["fine.n_experts=1", "fine.weighted=false", "fine.filters=pixel"])
def test_a_variant_takes_a_trained_network_and_new_experts(run, tmp_path, data, variant):
    run("train", tmp_path / "first", *FROM_SCRATCH, *data, "train.steps=2")
    settings = [variant, f"network_from={tmp_path}/first/model.safetensors", "seed=1", "train.steps=0"]
    run("train", tmp_path / "variant", *FROM_SCRATCH, *data, *settings)
    trained, new = weights(tmp_path / "first"), weights(tmp_path / "variant")
    kept = {name for name in trained if torch.equal(trained[name], new[name])}
    assert kept >= {name for name in trained if ".descriptor." in name} != set()
    assert "stages.0.experts.coefficients" not in kept


def test_a_new_guide_changes_nothing_until_it_has_learned(run, tmp_path, data, backbone):
    settings = ["experiment=shading_finetune", *data, "crop=48", "add_guide=32", "train.batch_size=2"]
    new = run("train", tmp_path / "new", *settings, "train.steps=0")
    assert new["model"]["mse"] == pytest.approx(new["before"]["mse"], rel=1e-4)
    plain = run("train", tmp_path / "plain", *settings, "add_guide=0", "train.steps=0")
    assert new["model"]["mse"] == pytest.approx(plain["model"]["mse"], rel=1e-4)
    run("train", tmp_path / "trained", *settings, "train.steps=3")
    outputs = (
        weights(tmp_path / each)["stages.0.descriptor.guide.to_network.weight"] for each in ("new", "trained")
    )
    assert [bool(each.any()) for each in outputs] == [False, True]
    assert (tmp_path / "trained/model.safetensors").stat().st_size < 5e6  # without the backbone


def test_the_guided_experiment_starts_from_general_and_scores_guided(run, tmp_path, data, backbone):
    run("train", tmp_path / "new", "experiment=guided", *data, "rounds=[converged]")
    new, general = weights(tmp_path / "new"), load_model("general").state_dict()
    assert len(new) > len(general) and all(torch.equal(new[name], general[name]) for name in general)
    scores = run("evaluate", tmp_path / "scores", "experiment=guided", *data)
    named = run("evaluate", tmp_path / "named", "experiment=guided", *data, "checkpoint=guided")
    assert scores["model"] == named["model"]


def test_workers_that_take_turns_at_the_pictures_match_one_process(run, tmp_path, data):
    settings = [*FROM_SCRATCH, *data, "bulk=2", "train.steps=7", "train.learning_rate=0.003", "device=cpu"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    train = [Path(__file__).parents[2] / "train.py", *settings, f"hydra.run.dir={tmp_path / 'two'}"]
    finished = subprocess.run([*torchrun, "--nproc-per-node=2", *train], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    run("train", tmp_path / "one", *settings)
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("command", "overrides", "cause"),
    [
        ("evaluate", ["experiment=general", "shipped=null"], "checkpoint=FILE"),
        ("train", ["experiment=document", "data=documents"], "for scoring"),
        ("train", ["experiment=document", "data=paper"], "never see"),
        ("train", ["experiment=general_mit", "data=generated"], "no measured examples"),
        ("train", ["experiment=general", "rounds=[tenth]"], "there is no tenth"),
        ("train", ["experiment=general_ablation", "fine.features=7"], "another network"),
        ("train", ["experiment=document", "mix.traced_scenes=1"], "add data=renders"),
        ("train", ["experiment=general", "data=renders", "data.root=."], "no view is there"),
    ],
)
def test_settings_that_cannot_work_are_explained(tmp_path, capsys, command, overrides, cause):
    assert main(command, [*overrides, f"hydra.run.dir={tmp_path}"]) == 1
    assert cause in capsys.readouterr().err


def test_held_out_pictures_are_repeatable_and_differ_between_splits(monkeypatch):
    monkeypatch.setattr(held_out, "SIDE", 48)
    first, again, other = (
        held_out.generated_pairs("scene", split, 1)[0] for split in ("test", "test", "validation")
    )
    assert torch.equal(first.observed, again.observed) and not torch.equal(first.observed, other.observed)
