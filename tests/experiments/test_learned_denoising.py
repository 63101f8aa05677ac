import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from intrinsic_torch import load_model, measure_noise
from intrinsic_torch.experiments.main import main

TINY = ["stage.widths=[8,8]", "stage.blocks=[1,1]", "gauge_width=4", "crop=32", "train.warmup_steps=2"]
QUICK = ["sigmas=[25]", "crops_of_each_kind=0", "train.batch_size=4", "rounds=[training]"]


@pytest.mark.parametrize("name", ["grey", "colour"])
def test_a_short_run_of_a_shipped_experiment_learns_to_denoise(name, run, own_photos, curve, tmp_path):
    steps = ["train.steps=110", "train.learning_rate=0.015", "bulk=40", "crops_of_each_kind=1", "init=null"]
    scores = run("train", tmp_path, f"experiment={name}", *TINY, *own_photos, *QUICK, *steps)
    assert {"psnr_photons", "psnr_stars", "psnr_halftone"} < scores["model"].keys()
    assert scores["model"]["psnr_25"] > scores["input"]["psnr_25"] + 4
    before, after = curve(tmp_path, "training/loss/validation")
    assert after < 0.9 * before
    level, derivatives = (
        load_model(tmp_path / "model.safetensors").stages[0].experts.alpha.tensor_split([1], 1)
    )
    assert level.min() >= 1 >= derivatives.max() and derivatives.min() < 0.9


def test_the_gauge_trains_further_by_itself(run, own_photos, curve, tmp_path):
    settings = ["experiment=grey", *TINY, *own_photos, *QUICK, "gauge_width=8", "train.steps=0"]
    run("train", tmp_path / "start", *settings)
    steps = [
        "rounds=[gauge]",
        "gauge_train.steps=80",
        "gauge_train.batch_size=8",
        "gauge_train.learning_rate=0.02",
        "bulk=40",
    ]
    run("train", tmp_path / "end", *settings, *steps)
    before, after = curve(tmp_path / "end", "gauge/loss/validation")
    assert after < 0.85 * before
    start, end = (load_model(tmp_path / each / "model.safetensors").stages for each in ("start", "end"))
    torch.testing.assert_close(start.state_dict(), end.state_dict())


def test_the_rounds_give_the_same_model_in_one_run_as_in_several(run, own_photos, tmp_path):
    further = ("second", "third", "fourth", "fifth")
    rounds = ("train", "gauge_train", *(f"further.{name}.train" for name in further))
    colour_only = ("grey.train", "grey.gauge_train")

    def trained(folder, experiment, *settings):
        each_round = [*rounds, *colour_only] if experiment == "colour" else rounds
        short = [f"{each}.{key}=2" for each in each_round for key in ("steps", "batch_size", "warmup_steps")]
        common = [*TINY, *own_photos, *short, "sigmas=[25]", "crops_of_each_kind=0", "bulk=2", "device=cpu"]
        run("train", tmp_path / folder, f"experiment={experiment}", *common, *settings)
        return tmp_path / folder / "model.safetensors"

    grey = trained("grey", "grey", "rounds=[training,gauge]")
    first = trained("first", "colour", f"init={grey}", "rounds=[training,gauge]")
    second = trained("second", "colour", f"init={first}", "rounds=[second,third,fourth,fifth]")
    first, second, whole = map(load_model, (first, second, trained("whole", "colour")))
    torch.testing.assert_close(second.state_dict(), whole.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(first.gauge.state_dict(), second.gauge.state_dict(), atol=0, rtol=0)
    assert not torch.equal(first.stages[0].experts.coefficients, second.stages[0].experts.coefficients)


def test_an_unknown_round_is_refused_with_the_choices(tmp_path, capsys):
    assert main("train", ["experiment=grey", "rounds=[tenth]", f"hydra.run.dir={tmp_path}"]) == 1
    assert "there is no tenth; choose from training, gauge, second, third, fourth" in capsys.readouterr().err


@pytest.mark.parametrize("setting", ["train.momentum=1", "train.expert_speed=0", "stage.feature_gain=0"])
def test_a_setting_that_cannot_work_is_named(setting, tmp_path, capsys):
    assert main("train", ["experiment=grey", setting, f"hydra.run.dir={tmp_path}"]) == 1
    assert setting.split(".")[1].split("=")[0] in capsys.readouterr().err


def test_an_interrupted_run_resumes_to_the_same_model(run, own_photos, tmp_path, interrupted):
    overrides = ["experiment=grey", *TINY, *own_photos, *QUICK, "bulk=2", "device=cpu"]
    overrides += ["train.steps=6", "train.checkpoint_seconds=0"]
    run("train", tmp_path / "unbroken", *overrides)
    assert interrupted(*overrides, f"hydra.run.dir={tmp_path / 'resumed'}") == 130
    run("train", tmp_path / "resumed", *overrides)
    models = [load_model(tmp_path / each / "model.safetensors") for each in ("unbroken", "resumed")]
    torch.testing.assert_close(*(each.state_dict() for each in models), atol=0, rtol=0)


def test_fine_tuning_on_two_noisy_shots_learns_the_noise_of_one(run, tmp_path):
    """Slanted stripes, which the shipped model leaves. Stripes and pixels together have a deviation of 10."""
    dice = np.random.default_rng(0)

    def shot(index):
        clean = data.camera()[64 * index :][:96, 100:420].clip(40, 215)
        stripes = dice.normal(0, 8, 500)[np.indices(clean.shape).sum(0)]
        return (clean + dice.normal(0, 6, clean.shape) + stripes).round().astype(np.uint8)

    (tmp_path / "pairs").mkdir()
    for index in range(5):
        for role in ("first", "second"):
            Image.fromarray(shot(index)).save(tmp_path / f"pairs/{index}_{role}.png")
    settings = ["channels=1", "crop=48", "train.steps=80", "train.batch_size=4", "train.learning_rate=0.001"]
    scores = run(
        "train", tmp_path / "run", "experiment=finetune", f"data.root={tmp_path / 'pairs'}", *settings
    )
    assert scores["model"]["psnr"] > scores["before"]["psnr"] + 0.3
    assert measure_noise(shot(2), model=tmp_path / "run/model.safetensors") == pytest.approx(10, rel=0.15)


@pytest.mark.parametrize(("experiment", "channels"), [("colour", 3), ("finetune", 1)])
def test_a_grey_init_gains_colour_unless_it_is_being_fine_tuned(
    experiment, channels, run, own_photos, tmp_path
):
    settings = [*own_photos, *QUICK, "sigmas=[]", "crop=32", "train.batch_size=1", "train.steps=0"]
    run("train", tmp_path, f"experiment={experiment}", "init=grey", *settings)
    model, grey = load_model(tmp_path / "model.safetensors"), load_model("grey")
    assert model.architecture.channels == channels
    assert torch.equal(model.stages[0].experts.coefficients, grey.stages[0].experts.coefficients)
