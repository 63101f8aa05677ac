import numpy as np
import pytest
import torch

from intrinsic_torch.data.batches import concatenate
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


def test_training_on_generated_pages_lowers_the_loss_on_others(run, tmp_path, monkeypatch):
    monkeypatch.setattr(learned_shading, "bsd", lambda split, _: learned_shading.embedded_photos(split))
    monkeypatch.setattr(held_out, "SIDE", 48)
    settings = [
        "experiment=document",
        "data.limit=2",
        *TINY,
        "train.learning_rate=0.01",
    ]
    pages = concatenate([pair.as_batch() for pair in held_out.generated_pairs("page", "test", 12)])
    losses = []
    for steps in (0, 60):
        run("train", tmp_path / str(steps), *settings, f"train.steps={steps}")
        model = load_model(tmp_path / f"{steps}/model.safetensors")
        losses.append(learned_shading.loss(model, pages).item())
    assert model.architecture.subject == "page"
    assert losses[1] < 0.8 * losses[0]


def test_fine_tuning_starts_from_the_given_model_and_learns_from_a_folder(run, tmp_path):
    batch = simple_shapes(6, 48)
    for index in range(len(batch)):
        for role, images in (("image", batch.observed), ("shading", batch.target)):
            write_image(
                tmp_path / f"own/{role}/{index}.png", (images[index, 0].numpy() * 65535).astype(np.uint16)
            )
    data = ["data=folder", f"data.root={tmp_path / 'own'}", "data.linear=true"]
    mix = [f"mix.{kind}=0" for kind in ("objects", "scenes", "repainted")]
    first = run("train", tmp_path / "first", "experiment=general", *data, *mix, *TINY, "train.steps=0")
    model = tmp_path / "first/model.safetensors"
    settings = ["crop=48", "train.steps=40", "train.learning_rate=0.01", f"init={model}"]
    tuned = run("train", tmp_path / "tuned", "experiment=shading_finetune", *data, *settings)
    assert tuned["before"]["mse"] == pytest.approx(first["model"]["mse"], rel=0.01)
    assert tuned["model"]["mse"] < tuned["before"]["mse"]


@pytest.mark.parametrize(
    ("command", "overrides", "cause"),
    [
        ("evaluate", ["experiment=general_fold2"], "checkpoint=FILE"),
        ("train", ["experiment=document", "data=documents"], "for scoring"),
        ("train", ["experiment=document", "data=paper"], "never see"),
        ("train", ["experiment=general", "data=generated"], "no measured examples"),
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
