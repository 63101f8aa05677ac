"""Train the outline network behind `scan`, on generated pages over photos and generated desks."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from intrinsic_torch.data.batches import Batch, Sampler, concatenate, held_out_batch, seeded_batches
from intrinsic_torch.data.sets import photos
from intrinsic_torch.data.synthetic.desks import MADE_AT_ONCE, DeskPhotos
from intrinsic_torch.experiments.fitting import fit
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.schema import ExperimentConfig
from intrinsic_torch.images.filters import halve
from intrinsic_torch.models import save_auxiliary
from intrinsic_torch.pages.network import KIND, SIDE, WEIGHTS, OutlineNetwork, load_network, outline_loss
from intrinsic_torch.settings import positive
from intrinsic_torch.training.trainer import TrainSettings


@dataclass
class Config(ExperimentConfig):
    # How many prints and desks the photos are arranged from.
    variety: int = positive(1024)
    # Photos are made for this many steps at a time, and each is used in its four quarter turns.
    bulk: int = positive(64)
    scored: int = positive(256)
    train: TrainSettings = field(default_factory=TrainSettings)


def train(config: Config, run: Run) -> Metrics:
    network = OutlineNetwork() if config.init is None else load_network(config.init)
    network = network.to(run.device).to(memory_format=torch.channels_last).requires_grad_()
    validation = _scored_photos(config, run, "validation")
    make = _maker(config, "train", config.variety, config.seed)

    def turned(count: int, generator: torch.Generator) -> Batch:
        made = make(-(-count // 4), generator).map(Tensor.half)
        return made.map(lambda each: torch.cat([each.rot90(turn, (2, 3)) for turn in range(4)]))

    batches = seeded_batches(turned, config.train.batch_size, config.seed, torch.device("cpu"), config.bulk)
    fit(
        network,
        _loss,
        config.train,
        run,
        batches=lambda step: batches(step).to(run.device).map(Tensor.float),
        held_out=validation,
        score=lambda _: _score(network, validation, run)["network"],
    )
    if run.is_main:
        save_auxiliary(network, KIND, run.model_path)
    return _score(network, validation, run)


def evaluate(config: Config, run: Run) -> Metrics:
    network = load_network(run.model_to_score(config, str(WEIGHTS))).to(run.device)
    return _score(network, _scored_photos(config, run, config.data.split), run)


def _loss(network: nn.Module, batch: Batch) -> Tensor:
    return outline_loss(network(batch.observed), batch.target)


def _maker(config: Config, split: str, variety: int, seed: int) -> Sampler:
    desks = DeskPhotos(photos(config.data, split), SIDE, variety, torch.Generator().manual_seed(seed))
    return lambda count, generator: concatenate(
        [desks(min(MADE_AT_ONCE, count - done), generator) for done in range(0, count, MADE_AT_ONCE)]
    )


def _scored_photos(config: Config, run: Run, split: str) -> Batch:
    """Their prints, desks and backgrounds are none of the training's."""
    make = _maker(config, split, -(-config.scored // 2), 2**31 + 1)
    return held_out_batch(make, config.scored, torch.device("cpu")).to(run.device)


@torch.no_grad()
def _score(network: OutlineNetwork, batch: Batch, run: Run) -> Metrics:
    """Beside keeping the whole picture, and keeping what is lighter than its mean."""
    found = torch.cat([network(some)[:, :1] > 0 for some in batch.observed.split(MADE_AT_ONCE)])
    page, writing = (batch.target > 0.5).split(1, 1)
    columns = {"photo": halve(batch.observed), "page": found, "true page": page}
    run.dashboard.pictures("photos", {title: list(images[:8]) for title, images in columns.items()})

    def scores(kept: Tensor) -> dict[str, float]:
        overlap, union = ((each.sum((1, 2, 3)) + 1) for each in (kept & page, kept | page))
        lost = (page & writing & ~kept).sum() / (page & writing).sum().clamp_min(1)
        return {"iou": float((overlap / union).mean()), "writing_lost": float(lost)}

    grey = halve(batch.observed.mean(1, keepdim=True))
    return {
        "whole picture": scores(torch.ones_like(page)),
        "threshold": scores(grey > grey.mean((2, 3), keepdim=True)),
        "network": scores(found),
    }
