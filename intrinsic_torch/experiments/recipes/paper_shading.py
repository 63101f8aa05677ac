"""Shading as Tappen, Adelson and Freeman (2006) estimate it: boosted experts on log derivatives, in grey."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import torch

from intrinsic_torch.data.batches import Pair, held_out_batch, seeded_batches
from intrinsic_torch.data.log_crops import log_crops, with_random_contrast
from intrinsic_torch.data.sets import shading_pairs
from intrinsic_torch.experiments import boosted
from intrinsic_torch.experiments.baselines import fitted_baselines, in_linear_light, log_loss
from intrinsic_torch.experiments.fitting import fit
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.scoring import ShadingEstimator, decomposer, score_shading
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import channels_last, load_model, save_model
from intrinsic_torch.settings import bounded, one_of, positive
from intrinsic_torch.shading.baselines import ClassifiedDerivatives
from intrinsic_torch.shading.log_losses import GREY_LEVEL, LOG_LOSSES
from intrinsic_torch.training import trainer

SHIPPED_MODEL = "shading_small"
_VARIANTS = ("basic", "lorentzian", "classification", "learned")
_LORENTZIAN_EXPERTS = 400  # where the paper stops them
_LEARNED_CROP = 64


@dataclass
class Config(boosted.BoostedConfig):
    # The image error on which the weights and Retinex are trained. MIT's default is lmse, the rest's mse.
    loss: str | None = one_of(None, LOG_LOSSES)
    # Further models to train and score.
    compare: list[str] = one_of([], _VARIANTS)  # noqa: RUF009
    learned_steps: int = positive(3000)
    contrast_jitter: float = bounded(0.0, 0, 2)  # see `with_random_contrast`
    both_folds: bool = False  # of MIT or real paper: repeat with the folds swapped, and report the mean

    @property
    def image_error(self) -> str:
        return self.loss or ("lmse" if self.data.name == "mit" else "mse")


def train(config: Config, run: Run) -> Metrics:
    model, metrics = _train_and_score(config, run, prefix="")
    if run.is_main:
        save_model(model, run.model_path)
    if not (config.both_folds and config.data.name in ("mit", "real_paper")):
        return metrics
    swapped = replace(config, data=replace(config.data, fold=3 - config.data.fold))
    _, others = _train_and_score(swapped, run, prefix=f"fold{swapped.data.fold}_")
    return {
        method: {name: fmean([value, others[method][name]]) for name, value in scores.items()}
        for method, scores in metrics.items()
    }


def evaluate(config: Config, run: Run) -> Metrics:
    model = load_model(run.model_to_score(config, SHIPPED_MODEL), "shading", run.device)
    scored = shading_pairs(config.data, config.data.split)
    methods = fitted_baselines(shading_pairs(config.data, "train"), run.device, config.image_error)
    if boosted.is_boosted(model):
        methods["unweighted"] = decomposer(boosted.without_weights(model))
    return score_shading({**methods, "model": decomposer(model)}, scored, run, config.data.split)


def _train_and_score(config: Config, run: Run, prefix: str) -> tuple[Pipeline, Metrics]:
    start = boosted.starting_model(config, "shading", run)
    training, validation, scored = (
        shading_pairs(config.data, split) for split in ("train", "validation", config.data.split)
    )
    task = boosted.Task(
        Architecture("shading"),
        filters="derivatives",
        grey_level=GREY_LEVEL,
        train=with_random_contrast(log_crops(training, config.crop_size, run.device), config.contrast_jitter),
        validation=log_crops(validation, config.crop_size, run.device),
        loss=log_loss(config.image_error),
    )
    model = boosted.boost_model(task, config, run, f"{prefix}experts", start)
    patches = boosted.only_stage(model).layout.descriptor

    def validate(step: int) -> dict[str, float]:
        return score_shading({"estimate": decomposer(model)}, validation, run, f"{prefix}progress", step)[
            "estimate"
        ]

    boosted.learn_weights(model, task, config, run, f"{prefix}weights", validate)

    def variant(name: str) -> ShadingEstimator:
        boost = partial(boosted.boost_model, task, config, run, prefix + name)
        if name == "basic":
            return decomposer(boost(patches=name))
        if name == "lorentzian":
            return decomposer(
                boost(criterion=name, n_experts=min(config.boost.n_experts, _LORENTZIAN_EXPERTS))
            )
        if name == "classification":
            return in_linear_light(ClassifiedDerivatives(boosted.only_stage(boost(criterion=name))))
        return decomposer(_learn_descriptor(training, validation, config, run, prefix + name))

    variants = {name: variant(name) for name in config.compare}
    methods = fitted_baselines(training, run.device, config.image_error)
    if "basic" in variants:
        methods["basic"] = variants.pop("basic")  # the paper's table has it before the multiscale patches
    methods |= {
        patches: decomposer(boosted.without_weights(model)),
        "weighted": decomposer(model),
        **variants,
    }
    if config.data.all_lights:  # the training error is for the photos that have a measured shading
        training = shading_pairs(replace(config.data, all_lights=False), "train")
    on_training, metrics = (
        score_shading(methods, training, run),
        score_shading(methods, scored, run, prefix + config.data.split),
    )
    for method, scores in on_training.items():
        metrics[method] |= {f"train_{name}": value for name, value in scores.items()}
    return model, metrics


def _learn_descriptor(
    training: Sequence[Pair], validation: Sequence[Pair], config: Config, run: Run, label: str
) -> Pipeline:
    """The same filters, images and error, but a small network chooses the experts, and everything trains."""
    layout = StageLayout(
        filters="derivatives",
        n_experts=16,
        widths=[24, 32, 48],
        blocks=[2, 2, 2],
        features=7,
        regressors=4,
        solver_steps=6,
        preconditioner="spectral",
    )
    torch.manual_seed(config.seed)
    model = channels_last(Pipeline(Architecture("shading", stages=[layout])).to(run.device))
    settings = trainer.TrainSettings(steps=config.learned_steps, learning_rate=4e-3, weight_decay=0.1)
    crops = with_random_contrast(log_crops(training, _LEARNED_CROP, run.device), config.contrast_jitter)
    held_out = held_out_batch(log_crops(validation, _LEARNED_CROP, run.device), 32, run.device)
    batches = seeded_batches(crops, settings.batch_size, config.seed, run.device)
    fit(model, log_loss(config.image_error), settings, run, batches=batches, held_out=held_out, phase=label)
    return model.requires_grad_(False)
