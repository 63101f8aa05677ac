"""Whole runs of the paper's experiments, at a tiny size."""

import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from skimage import data
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from intrinsic_torch.data.synthetic.paper import crumpled_paper
from intrinsic_torch.experiments.main import main
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import load_model, save_model

TRAIN = str(Path(__file__).parents[2] / "train.py")
TINY = ["boost.n_experts=12", "boost.samples=3000", "crop_size=24", "train.steps=6", "device=cpu"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def denoising(own_photos):
    return ["experiment=denoise", *own_photos, *TINY]


@pytest.fixture
def shading():
    """Overrides for a tiny run on photos of paper drawn on with a green marker."""
    blank = crumpled_paper(4, size=32).target
    inked = torch.where(torch.arange(32) % 11 < 4, 0.3 * blank, blank)
    Path("sheets").mkdir()
    for index, photo in enumerate(torch.cat([inked, blank, inked], 1)):
        Image.fromarray((255 * photo).byte().movedim(0, -1).numpy()).save(f"sheets/{index}.png")
    return ["data=marker", "data.root=sheets", "data.linear=true", *TINY]


def weights(folder):
    return load_model(Path(folder, "model.safetensors")).state_dict()


def printed_arguments(output, command):
    words = shlex.split(output.splitlines()[-1])
    return words[[Path(word).stem for word in words].index(command) + 1 :]


def test_training_fills_its_folder_and_prints_a_command_that_scores_it(
    run, denoising, figures, device, capsys
):
    metrics = run("train", "run 1", *denoising, f"device={device}")
    assert metrics["model"]["psnr"] > metrics["input"]["psnr"] + 1
    assert yaml.safe_load(Path("run 1/config.yaml").read_text("utf-8"))["boost"]["n_experts"] == 12
    assert (weights("run 1")["stages.0.experts.alpha"] != 1).any()
    events = EventAccumulator("run 1").Reload()
    tags = events.Tags()
    losses = {
        f"{phase}/loss/{split}"
        for phase in ("boosting_experts", "weights")
        for split in ("train", "validation")
    }
    others = {"weights/validation/psnr", "weights/solver_steps", "weights/learning_rate"}
    assert losses | others <= set(tags["scalars"])
    (session,) = events.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(session).hparams["boost.n_experts"].number_value == 12
    assert tags["histograms"] == ["weights/alpha"]
    assert set(tags["images"]) == {path.stem for path in Path("run 1/figures").iterdir()}
    assert set(tags["images"]) == {"prototypes_experts", "progress", "test"}

    scored = run("evaluate", "run 1", *printed_arguments(capsys.readouterr().out, "evaluate"))
    assert scored["model"] == pytest.approx(metrics["model"], rel=1e-4)
    assert yaml.safe_load(Path("run 1/config.yaml").read_text("utf-8"))["checkpoint"] is None


@pytest.mark.parametrize("refined", [False, True])
def test_gradients_lower_the_loss_and_move_the_experts_only_to_refine_them(run, denoising, curve, refined):
    settings = [*denoising, f"refine_experts={refined}", f"train.learning_rate={0.003 if refined else 0.05}"]
    run("train", "boosted", *settings, "train.steps=0")
    run("train", "run", *settings, "train.steps=25")
    before, after = curve("run", "weights/loss/validation")
    assert after < 0.99 * before
    moved = {name for name, each in weights("run").items() if not torch.equal(each, weights("boosted")[name])}
    assert len(moved) == (3 if refined else 1) and "stages.0.experts.alpha" in moved


def test_shading_paper_reports_the_papers_rows_and_criteria(run, shading, device):
    metrics = run(
        "train",
        "run",
        "experiment=shading_paper",
        "learned_steps=2",
        *shading,
        "crop_size=32",
        "train.steps=25",
        f"device={device}",
    )
    assert list(metrics) == [
        "input",
        "retinex",
        "basic",
        "multiscale",
        "weighted",
        "lorentzian",
        "classification",
        "learned",
    ]
    assert all(set(scores) == {"mse", "lmse", "train_mse", "train_lmse"} for scores in metrics.values())
    assert (
        metrics["weighted"]["train_mse"] < metrics["multiscale"]["train_mse"] < metrics["input"]["train_mse"]
    )


def test_the_shipped_shading_model_is_scored_and_beats_retinex(run, capsys):
    metrics = run("evaluate", "run", "experiment=shading", "data.split=validation")
    errors = {row: each["mse"] for row, each in metrics.items()}
    assert "shipped model, shading_small" in capsys.readouterr().out
    assert errors["model"] < errors["unweighted"] < errors["retinex"] < errors["input"]
    assert errors["model"] < 0.6 * errors["retinex"]


def test_the_shipped_denoiser_is_scored_and_beats_non_local_means(run, capsys):
    metrics = run("evaluate", "run", "experiment=denoise", "data.split=validation", "data.limit=1")
    assert "shipped model, denoise_small" in capsys.readouterr().out
    assert metrics["model"]["psnr"] > metrics["non_local_means"]["psnr"] > metrics["input"]["psnr"]
    assert metrics["learned"]["psnr"] > metrics["non_local_means"]["psnr"]


def test_a_learned_model_is_scored_but_not_boosted(run, denoising, capsys):
    stage = StageLayout(widths=[4], blocks=[0], n_experts=2, solver_steps=2)
    save_model(Pipeline(Architecture("denoise", 3, stages=[stage])), "learned.safetensors")
    metrics = run("evaluate", "scored", *denoising, "checkpoint=learned.safetensors")
    assert list(metrics) == ["input", "non_local_means", "model", "learned"]
    assert main("train", [*denoising, "init=learned.safetensors"]) == 1
    assert "experiment=finetune" in capsys.readouterr().err


def test_init_keeps_a_models_experts_and_adds_to_them(run, denoising):
    run("train", "run", *denoising, "init=denoise_small", "train.steps=0")
    before, after = load_model("denoise_small").state_dict(), weights("run")
    for name in ("stages.0.experts.coefficients", "stages.0.experts.alpha"):
        assert len(after[name]) == len(before[name]) + 12
        assert torch.equal(after[name][:-12], before[name])


@pytest.mark.parametrize("sigmas", [{"noisy": 12, "clean": 0}, {"first": 12, "second": 12}])
def test_real_pairs_teach_their_own_noise(run, sigmas):
    noise = np.random.default_rng(0)
    for role, sigma in sigmas.items():
        Path("pairs", role).mkdir(parents=True)
        for index in range(4):
            clean = data.camera()[60 * index :, 200:][:64, :64].clip(40, 215)
            shot = (clean + noise.normal(0, sigma, clean.shape)).round().clip(0, 255)
            Image.fromarray(shot.astype(np.uint8)).save(f"pairs/{role}/{index}.png")
    metrics = run("train", "run", "experiment=denoise", "data=folder", "data.root=pairs", *TINY)
    assert metrics["model"]["psnr"] > metrics["input"]["psnr"] + 0.5
    assert 255 * load_model("run/model.safetensors").architecture.sigma == pytest.approx(12, rel=0.05)


def test_a_folder_with_another_runs_training_is_left_alone(run, denoising, capsys):
    run("train", "run", *denoising)
    model = Path("run/model.safetensors").read_bytes()
    assert main("train", [*denoising, "sigma=20", "hydra.run.dir=run"]) == 1
    assert "sigma=10.0, not 20.0" in capsys.readouterr().err
    assert Path("run/model.safetensors").read_bytes() == model


def test_a_killed_and_then_interrupted_run_resumes_to_the_same_model(run, denoising, capsys, interrupted):
    overrides = [*denoising, "boost.n_experts=60", "train.checkpoint_seconds=0"]
    with subprocess.Popen([sys.executable, TRAIN, *overrides, "hydra.run.dir=stopped"]) as process:
        while process.poll() is None and not Path("stopped/state/boosting_experts.safetensors").exists():
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert interrupted(*overrides, "hydra.run.dir=stopped") == 130
    errors = capsys.readouterr().err
    assert " 0/60 " not in errors and not Path("stopped/model.safetensors").exists()
    assert main("train", printed_arguments(errors, "train")) == 0
    run("train", "whole", *overrides)
    torch.testing.assert_close(weights("stopped"), weights("whole"))


def test_two_torchrun_workers_match_one_process(run, denoising):
    overrides = [*denoising, "boost.random_share=1", "refine_experts=false", "train.learning_rate=0.05"]
    overrides.append("train.warmup_steps=0")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    finished = subprocess.run(
        [*torchrun, "--nproc-per-node=2", TRAIN, *overrides], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("To score it") == 1
    (folder,) = Path("outputs/denoise").iterdir()
    run("train", "alone", *overrides)
    assert (weights("alone")["stages.0.experts.alpha"] - 1).abs().max() > 0.1
    torch.testing.assert_close(weights(folder), weights("alone"), atol=2e-3, rtol=0)


def test_a_joblib_sweep_gives_what_single_runs_give(run, denoising):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    overrides = [*denoising, "boost.random_share=1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    overrides[2] = overrides[2].replace("=", "='", 1) + "'"  # in a sweep, a bare comma separates values
    command = [sys.executable, TRAIN, "-m", *overrides, "sigma=10,30", "hydra.sweep.dir=sweep"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    weak, strong = (json.loads(Path(f"sweep/{job}/metrics.json").read_text()) for job in (0, 1))
    assert weak["model"]["psnr"] > strong["model"]["psnr"]
    alone = run("train", "alone", *denoising, "boost.random_share=1", "sigma=30")
    assert strong["model"] == pytest.approx(alone["model"], rel=1e-3)
