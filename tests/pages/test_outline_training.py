import json

import torch
from skimage import data

from intrinsic_torch.cli.main import main
from intrinsic_torch.data.synthetic.desks import DeskPhotos
from intrinsic_torch.pages.network import SIDE, load_network, outline_loss, shipped_network


def test_the_shipped_network_finds_generated_pages():
    generator = torch.Generator().manual_seed(5)
    batch = DeskPhotos([torch.from_numpy(data.coffee()).permute(2, 0, 1)], SIDE, 8, generator)(24, generator)
    found, page = shipped_network()(batch.observed)[:, 0] > 0, batch.target[:, 0] > 0.5
    assert 0.3 < page.float().mean() < 0.85
    assert (found & page).sum() / (found | page).sum() > 0.93


def test_the_experiment_learns_from_scratch(tmp_path):
    overrides = "data=photos variety=4 bulk=2 scored=4 train.steps=20 train.batch_size=4 train.warmup_steps=2"
    assert main(["train", "experiment=outline", *overrides.split(), f"hydra.run.dir={tmp_path}"]) == 0
    assert set(json.loads((tmp_path / "metrics.json").read_text())["network"]) == {"iou", "writing_lost"}
    generator = torch.Generator().manual_seed(5)
    batch = DeskPhotos([torch.from_numpy(data.coffee()).permute(2, 0, 1)], SIDE, 2, generator)(8, generator)
    logits = load_network(tmp_path / "model.safetensors")(batch.observed)
    assert outline_loss(logits, batch.target) < 0.85 * outline_loss(0 * logits, batch.target)
