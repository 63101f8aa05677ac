"""Train the segmenter behind `Scene.foreground`, on generated objects over the embedded photos."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from intrinsic_torch.data.batches import Batch, concatenate, seeded_batches
from intrinsic_torch.data.passers_by import PassersBy
from intrinsic_torch.data.photos import embedded_photos
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.schema import ExperimentConfig, positive
from intrinsic_torch.io.archive import write_archive
from intrinsic_torch.scene.metrics import mask_scores
from intrinsic_torch.scene.segmenter import WEIGHTS, Segmenter, load_segmenter
from intrinsic_torch.training import trainer
from intrinsic_torch.training.trainer import TrainSettings

MADE_AT_ONCE = 32


@dataclass
class Config(ExperimentConfig):
    crops: int = positive(12_000)  # made once, and reused in both left-right orientations
    train: TrainSettings = field(default_factory=TrainSettings)


def segmentation_loss(model: nn.Module, batch: Batch) -> Tensor:
    """Cross-entropy, with the pixels of crops that hold only small objects counting for more."""
    weights = (batch.target.mean((1, 2, 3), keepdim=True) + 0.03).rsqrt()
    return F.binary_cross_entropy_with_logits(model(batch.observed), batch.target, weights)


def train(config: Config, run: Run) -> Metrics:
    model = (
        (Segmenter() if config.init is None else load_segmenter(config.init)).to(run.device).requires_grad_()
    )
    run.say(f"Generating {config.crops} crops.")
    pool = _crops(config, run, "train", config.crops)

    def draw(count: int, generator: torch.Generator) -> Batch:
        batch = pool[torch.randint(len(pool), (count,), generator=generator, device=run.device)]
        return batch.map(lambda each: torch.cat([each[::2], each[1::2].flip(3)]).float())

    trainer.train(
        model,
        seeded_batches(draw, config.train.batch_size, config.seed, run.device),
        segmentation_loss,
        config.train,
        run.state_folder / "training.pt",
        lambda name, value, step: run.dashboard.scalars({name: value}, step),
    )
    if run.is_main:
        write_archive(run.model_path, "segmenter", {}, model.state_dict())
    return _score(model, config, run, "validation")


def evaluate(config: Config, run: Run) -> Metrics:
    path = run.model_to_score(config, str(WEIGHTS))
    return _score(load_segmenter(path).to(run.device), config, run, config.data.split)


def _crops(config: Config, run: Run, split: str, count: int) -> Batch:
    make = seeded_batches(
        PassersBy(embedded_photos(split), run.device), MADE_AT_ONCE, config.seed + len(split), run.device
    )
    return concatenate([make(step).map(Tensor.half) for step in range(-(-count // MADE_AT_ONCE))])


@torch.no_grad()
def _score(model: Segmenter, config: Config, run: Run, split: str) -> Metrics:
    batch = _crops(config, run, split, min(config.crops, 512)).map(Tensor.float)
    change, truth = batch.observed[:, :3], batch.target > 0
    masks = {"threshold": change.abs().amax(1, keepdim=True) > 1, "segmenter": model(batch.observed) > 0}
    columns = {"change in brightness": change[:, :1] / 4 + 0.5, **masks, "truth": truth}
    run.dashboard.pictures("masks", {title: list(images[:6]) for title, images in columns.items()})
    return {
        name: mask_scores(each[:, 0].cpu().numpy(), truth[:, 0].cpu().numpy()) for name, each in masks.items()
    }
