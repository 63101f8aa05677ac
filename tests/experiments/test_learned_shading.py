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


def test_training_on_generated_pages_lowers_the_loss_on_others(run, curve, tmp_path, monkeypatch):
    photos = learned_shading.embedded_photos("validation")
    monkeypatch.setattr(learned_shading, "bsd", lambda *_: photos)
    monkeypatch.setattr(held_out, "SIDE", 48)
    settings = ["data.limit=2", *TINY, "bulk=20", "train.learning_rate=0.01", "train.steps=60"]
    run("train", tmp_path, "experiment=document", *settings)
    assert load_model(tmp_path / "model.safetensors").architecture.subject == "page"
    before, after = curve(tmp_path, "training/loss/validation")
    assert after < 0.8 * before


def test_fine_tuning_starts_from_the_given_model_and_learns_from_a_folder(run, tmp_path):
    batch = simple_shapes(6, 48)
    for index in range(len(batch)):
        for role, images in (("image", batch.observed), ("shading", batch.target)):
            write_image(
                tmp_path / f"own/{role}/{index}.png", (images[index, 0].numpy() * 65535).astype(np.uint16)
            )
    data = ["data=folder", f"data.root={tmp_path / 'own'}", "data.linear=true"]
    start = ["experiment=shading_finetune", "from_shipped=false", "fine.solver_steps=6", *TINY]
    first = run("train", tmp_path / "first", *start, *data, "train.steps=0")
    model = tmp_path / "first/model.safetensors"
    settings = ["crop=48", "train.steps=40", "train.learning_rate=0.01", f"init={model}"]
    tuned = run("train", tmp_path / "tuned", "experiment=shading_finetune", *data, *settings)
    assert tuned["before"]["mse"] == pytest.approx(first["model"]["mse"], rel=0.01)
    assert tuned["model"]["mse"] < 0.9 * tuned["before"]["mse"]


@pytest.mark.parametrize(
    ("command", "overrides", "cause"),
    [
        ("evaluate", ["experiment=general", "shipped=null"], "checkpoint=FILE"),
        ("train", ["experiment=document", "data=documents"], "for scoring"),
        ("train", ["experiment=document", "data=paper"], "never see"),
        ("train", ["experiment=general_mit", "data=generated"], "no measured examples"),
        ("train", ["experiment=general", "rounds=[tenth]"], "there is no tenth"),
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
