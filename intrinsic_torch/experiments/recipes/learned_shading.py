"""Train every parameter of a shading model through the solver, from scratch or from a shipped model."""

from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from intrinsic_torch.data.batches import Batch, Pair, Sampler, held_out_batch, seeded_batches
from intrinsic_torch.data.open_photos import open_photos
from intrinsic_torch.data.packs import is_pack
from intrinsic_torch.data.photos import bsd, embedded_photos
from intrinsic_torch.data.renders import Renders
from intrinsic_torch.data.sets import DataConfig, load, sets_for, shading_pairs
from intrinsic_torch.data.synthetic.measured import Measured
from intrinsic_torch.data.synthetic.mixes import Mix, mixed_pictures
from intrinsic_torch.data.synthetic.stock import make_stock
from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.baselines import fitted_baselines
from intrinsic_torch.experiments.fitting import chosen_rounds, fit, new_model, round_as_saved
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.schema import ExperimentConfig
from intrinsic_torch.experiments.scoring import ShadingEstimator, decomposer, score_pages, score_shading
from intrinsic_torch.experts.architecture import GUIDE_WIDTHS, Architecture, StageLayout
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import channels_last, load_model, save_model
from intrinsic_torch.settings import bounded, one_of, positive
from intrinsic_torch.shading.cues import ALL_PLANES, LOCAL_PLANES
from intrinsic_torch.shading.losses import shading_loss
from intrinsic_torch.shading.model import estimate_log_shading
from intrinsic_torch.shading.page_scores import blurred_background
from intrinsic_torch.training import trainer
from intrinsic_torch.training.workers import in_turns

_MOST_OPEN_PHOTOS = 500  # of each set; a photo takes 1.6 MB on the training device
PAGE_BASELINES: dict[str, ShadingEstimator] = {
    "input": lambda image, _: torch.ones_like(image),
    "blurred_background": lambda image, _: blurred_background(image),
}


@dataclass
class Round:
    mix: Mix = field(default_factory=lambda: Mix(measured=1))
    crop: int = bounded(256, 32, 1024)
    # With data=renders: only the first so many, so that the round repeats however many the folder gains.
    views: int | None = positive(None)
    # The solver's steps from this round on. Training is quicker with fewer than converge on every photo.
    solver_steps: int | None = bounded(None, 1, 1000)
    train: trainer.TrainSettings = field(default_factory=trainer.TrainSettings)


@dataclass
class Config(Round, ExperimentConfig):
    subject: str = one_of("scene", ("scene", "page"))
    # The shipped model that `evaluate` scores when it is given no checkpoint.
    shipped: str | None = None
    # Without `init`, start from the shipped model, not from scratch.
    from_shipped: bool = False
    # Failing both, start from this other model. Unlike `init`, it leaves the experiment fit to `evaluate`.
    base: str | None = None
    # A new model's fine stage takes this model's network, and has new experts.
    network_from: str | None = None
    # A trained model that has no guide gains one this wide.
    add_guide: int = one_of(0, GUIDE_WIDTHS)
    coarse: StageLayout | None = None
    fine: StageLayout = field(default_factory=StageLayout)
    # How many planes of cues the network is handed beside the picture.
    cues: int = one_of(ALL_PLANES, (LOCAL_PLANES, ALL_PLANES))
    # How many steps' batches are made at once. A GPU wants many.
    bulk: int = positive(8)
    # Rounds that follow the first, which is named `training`. Each starts its optimiser afresh.
    further: dict[str, Round] = field(default_factory=dict)
    # Only these rounds, by name. To go on from the result of earlier ones, give it as `init`.
    rounds: list[str] | None = None


def loss(model: Pipeline, batch: Batch) -> Tensor:
    estimates = estimate_log_shading(model, batch.observed, batch.mask)
    return shading_loss(estimates, batch.observed, batch.target, batch.mask, model.architecture.subject)


def train(config: Config, run: Run) -> Metrics:
    if config.data.name == "documents":
        raise InputError("data: the documents set is for scoring; train on your own pairs with data=folder")
    chosen = chosen_rounds(["training"], config.further, config.rounds)
    start = config.init or (config.shipped if config.from_shipped else config.base)
    if start is None:
        model = _new_model(config)
    else:
        model = load_model(start, "shading")
        if any(stage.descriptor != "learned" for stage in model.architecture.stages):
            raise InputError(f"{start}: a model of the paper's kind goes on training with experiment=shading")
        if config.add_guide and not model.architecture.stages[-1].guide_width:
            model = _with_guide(model, config.add_guide)
    model = channels_last(model.to(run.device).requires_grad_())
    validation = _pairs(config, "validation")
    score = score_pages if model.architecture.subject == "page" else score_shading
    before = {} if start is None else score({"before": decomposer(model)}, validation, run)

    def validate(step: int) -> dict[str, float]:
        return score({"model": decomposer(model)}, validation, run, "validation", step)["model"]

    steps = 0
    for number, (name, each) in enumerate({"training": config, **config.further}.items()):
        if name not in chosen:
            continue
        if each.solver_steps:
            model.stages[-1].take_solver_steps(each.solver_steps)
        if number:
            round_as_saved(model)
            if not each.train.steps:
                continue
        pictures, size = partial(_pictures, config.data, each, run.device), each.train.batch_size
        steps += fit(
            model,
            loss,
            each.train,
            run,
            batches=seeded_batches(
                pictures("train"), size, config.seed + number, run.device, config.bulk, in_turns
            ),
            held_out=held_out_batch(pictures("validation"), 8 * size, run.device),
            score=validate,
            phase=name,
        )
    if run.is_main:
        save_model(model, run.model_path, half=True)
    run.say(f"Trained for {steps} steps. Scores on the validation split:")
    return before | score({"model": decomposer(model)}, validation, run)


def evaluate(config: Config, run: Run) -> Metrics:
    if config.checkpoint is None and config.shipped is None:
        raise InputError(f"checkpoint: no model is shipped for {config.name}; name one with checkpoint=FILE")
    model = load_model(run.model_to_score(config, str(config.shipped)), "shading", run.device)
    pairs, methods = _pairs(config, config.data.split), {"model": decomposer(model)}
    if model.architecture.subject == "page":
        return score_pages(PAGE_BASELINES | methods, pairs, run, "results")
    if config.data.name == "documents":
        raise InputError("data: pages with clean shots can only score a page model, such as document")
    training = _pairs(replace(config, data=replace(config.data, all_lights=False)), "train")
    return score_shading(fitted_baselines(training, run.device, "lmse") | methods, pairs, run, "results")


@torch.no_grad()
def _new_model(config: Config) -> Pipeline:
    stages = [config.fine] if config.coarse is None else [config.coarse, config.fine]
    model = new_model(Architecture("shading", 3, config.cues, stages, subject=config.subject))
    for stage in model.stages:
        # Weights move slowly, so start them spread out, and trusting derivatives more than levels.
        alpha = stage.experts.alpha.normal_(std=0.4).exp_()
        for index, each in enumerate(stage.bank.filters):
            alpha[:, index] *= 1 if each.ignores_constant else 0.2
    if config.network_from is not None:
        _copy_network(config.network_from, model)
    return model


def _with_guide(model: Pipeline, width: int) -> Pipeline:
    """A model that gives the same results, until its new guide has learned."""
    *earlier, last = model.architecture.stages
    guided = Pipeline(replace(model.architecture, stages=[*earlier, replace(last, guide_width=width)]))
    guided.load_state_dict(model.state_dict(), strict=False)
    return guided


def _copy_network(source: str, model: Pipeline) -> None:
    trained = load_model(source, "shading").stages[-1].descriptor.state_dict()
    try:
        model.stages[-1].descriptor.load_state_dict(trained)
    except RuntimeError as error:
        raise InputError(f"network_from: {source} has another network than `fine` describes") from error


def _pictures(data: DataConfig, settings: Round, device: torch.device, split: str) -> Sampler:
    name, mix = data.name, settings.mix
    if mix.needs_renders and name != "renders":
        raise InputError("data: this mix needs path-traced views; add data=renders data.root=DIR")
    if name == "renders" and not mix.needs_renders:
        raise InputError("mix.traced_scenes: at 0, training would never see data=renders")
    has_examples = name not in sets_for("scoring")
    if mix.needs_examples and not has_examples:
        raise InputError(f"mix: data={name} has no measured examples to show, recolour or repaint")
    if has_examples and not mix.needs_examples:
        raise InputError(f"mix.measured: at 0, training would never see data={name}")
    examples = Measured(shading_pairs(data, split), device) if has_examples else None
    renders = Renders(str(data.root), split, settings.views, device) if mix.needs_renders else None
    sheets, seed = (96, 0) if split == "train" else (24, 1)
    stock = make_stock(_photos(data, split), device, sheets, seed) if mix.needs_stock else None
    return mixed_pictures(mix, settings.crop, stock, examples, renders)


def _photos(data: DataConfig, split: str) -> list[Tensor]:
    """For the generators to paint with."""
    if data.name in ("open", "renders"):
        root = data.root if data.name == "open" or is_pack(data.root) else data.photos
        return [each / 255 for each in open_photos(split, root, _MOST_OPEN_PHOTOS)]
    pairs = bsd(split, data.root) if data.name in ("mit", "generated") else embedded_photos(split)
    return [each.target for each in pairs]


def _pairs(config: Config, split: str) -> list[Pair]:
    if config.data.name in sets_for("scoring"):
        return load(config.data, "scoring", split, config.subject)[: config.data.limit]
    return shading_pairs(config.data, split)
