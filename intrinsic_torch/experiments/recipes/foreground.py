"""Train the light network behind `Scene`, on generated light and objects over photos."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from intrinsic_torch.data.batches import Batch, Sampler, concatenate, held_out_batch, seeded_batches
from intrinsic_torch.data.sets import photos
from intrinsic_torch.data.synthetic.surveillance.crops import SurveillanceCrops
from intrinsic_torch.experiments.fitting import fit
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.schema import ExperimentConfig
from intrinsic_torch.images.filters import magnitude
from intrinsic_torch.models import save_auxiliary
from intrinsic_torch.scene.metrics import mask_scores
from intrinsic_torch.scene.network import WEIGHTS, LightNetwork, light_loss, load_network, predict_crops
from intrinsic_torch.settings import bounded, positive
from intrinsic_torch.training.trainer import TrainSettings

MADE_AT_ONCE = 16
MOST_SCORED = 512


@dataclass
class Config(ExperimentConfig):
    crop: int = bounded(112, 48)
    # Making a crop costs more than learning from it. So this many are made, and each is used `reuse` times.
    crops: int = positive(1536)
    reuse: int = positive(10)
    train: TrainSettings = field(default_factory=TrainSettings)


def train(config: Config, run: Run) -> Metrics:
    network = LightNetwork() if config.init is None else load_network(config.init)
    network = network.to(run.device).to(memory_format=torch.channels_last).requires_grad_()
    validation = _scored_crops(config, run, "validation")
    fit(
        network,
        _loss,
        config.train,
        run,
        batches=_batches(config, run),
        held_out=validation,
        score=lambda _: _score(network, validation, run)["network"],
    )
    if run.is_main:
        save_auxiliary(network, "light network", run.model_path)
    return _score(network, validation, run)


def evaluate(config: Config, run: Run) -> Metrics:
    network = load_network(run.model_to_score(config, str(WEIGHTS))).to(run.device)
    return _score(network, _scored_crops(config, run, config.data.split), run)


def _loss(network: nn.Module, batch: Batch) -> Tensor:
    return light_loss(predict_crops(network, batch.observed), batch.target)


def _maker(config: Config, run: Run, split: str) -> Sampler:
    crops = SurveillanceCrops(photos(config.data, split), config.crop, run.device)
    return lambda count, generator: concatenate(
        [crops(MADE_AT_ONCE, generator).map(Tensor.half) for _ in range(0, count, MADE_AT_ONCE)]
    )


def _batches(config: Config, run: Run) -> Callable[[int], Batch]:
    pools = seeded_batches(_maker(config, run, "train"), config.crops, config.seed, run.device)
    size = config.train.batch_size

    def batch_for(step: int) -> Batch:
        passes, start = divmod(step * size, config.crops)
        # Each pass over a pool mirrors its crops and meets them in other company.
        order = torch.randperm(config.crops, generator=torch.Generator().manual_seed(passes))
        batch = pools(passes // config.reuse)[order[torch.arange(start, start + size) % config.crops]]
        return batch.map(lambda each: (each.flip(3) if passes % 2 else each).float())

    return batch_for


def _scored_crops(config: Config, run: Run, split: str) -> Batch:
    count = min(config.crops, MOST_SCORED)
    return held_out_batch(_maker(config, run, split), count, run.device).map(Tensor.float)


@torch.no_grad()
def _score(network: LightNetwork, crops: Batch, run: Run) -> Metrics:
    """Beside the two trivial answers: that no change is light, and that all of it is."""
    predictions = [predict_crops(network, some) for some in crops.observed.split(MADE_AT_ONCE)]
    light = torch.cat([each.light() for each in predictions])
    masks = torch.cat([each.foreground() > 0 for each in predictions])
    frame, background = crops.observed[:, :3], crops.observed[:, 3:6]
    truth, objects = crops.target[:, :3], crops.target[:, 3:4] > 0
    columns = {
        "background": background.exp(),
        "frame": frame.exp(),
        "light removed": (frame - light).exp(),
        "mask": masks,
        "true mask": objects,
    }
    run.dashboard.pictures("crops", {title: list(images[:6]) for title, images in columns.items()})

    def scores(light: Tensor, masks: Tensor) -> dict[str, float]:
        error = magnitude(light - truth)
        errors = {"light_error": error[~objects].mean(), "light_error_in_objects": error[objects].mean()}
        overlap = mask_scores(masks[:, 0].cpu().numpy(), objects[:, 0].cpu().numpy())
        return {name: float(each) for name, each in errors.items()} | overlap

    changed = magnitude(frame - background) > 0.25
    return {
        "no light, threshold": scores(torch.zeros_like(truth), changed),
        "all light, threshold": scores(frame - background, changed),
        "network": scores(light, masks),
    }
