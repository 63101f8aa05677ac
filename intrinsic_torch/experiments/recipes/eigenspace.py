"""Learn a scene from every other frame, show its eigenspace, and score each estimator on the rest."""

import math
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from intrinsic_torch.data.sets import Footage, load
from intrinsic_torch.data.street import Street, StreetFrame
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.scene_figures import show_eigenspace, show_frames
from intrinsic_torch.experiments.schema import ExperimentConfig
from intrinsic_torch.io.picture import convert_depth
from intrinsic_torch.scene.eigenspace import IlluminationEigenspace
from intrinsic_torch.scene.metrics import contrast_kept, flicker_left, mask_scores
from intrinsic_torch.scene.scene import Scene
from intrinsic_torch.scene.separation import ESTIMATORS
from intrinsic_torch.scene.storage import FEWEST_LIGHTS, MOST_LIGHTS
from intrinsic_torch.settings import bounded, one_of

TABLE_RATIOS = (0.845, 0.9, 0.95)  # With the eigenspace's own 0.99, the columns of the paper's table.
TEST_PIXELS = 20_000_000
MOST_TEST_FRAMES = 60
SHOWN = 4


@dataclass
class StreetConfig:
    frames: int = bounded(480, 8)
    height: int = bounded(120, 8)
    width: int = bounded(160, 8)
    days: float = bounded(2.0, 0.001)
    traffic: int = bounded(4, 0)


@dataclass
class Config(ExperimentConfig):
    street: StreetConfig = field(default_factory=StreetConfig)
    lights: int = bounded(192, FEWEST_LIGHTS, MOST_LIGHTS)  # the most that are stored
    window: int = bounded(1, 1)  # frames whose median makes a background
    estimator: str = one_of("interpolation", tuple(ESTIMATORS))  # the one saved with the scene


def train(config: Config, run: Run) -> Metrics:
    footage = _footage(config)
    if config.init is None:
        scene = _fit(config, run, footage)
    else:
        scene = Scene.load(config.init, run.device)
        scene.update(_frames(footage, run, range(0, _length(config, footage), 2)))
    if run.is_main:
        scene.save(run.model_path)
    return _score(config, run, scene, footage)


def evaluate(config: Config, run: Run) -> Metrics:
    footage = _footage(config)
    if config.checkpoint is not None:
        return _score(config, run, Scene.load(config.checkpoint, run.device), footage)
    run.say("No checkpoint given. A scene belongs to one camera, so none is shipped: learning one now.")
    return _score(config, run, _fit(config, run, footage), footage)


def _footage(config: Config) -> Footage:
    street = config.street
    size = (street.frames, street.height, street.width)
    return load(
        config.data,
        "footage",
        partial(Street, *size, days=street.days, traffic=street.traffic, seed=config.seed),
    )


def _length(config: Config, footage: Footage) -> int:
    return min(len(footage), 2 * (config.data.limit or len(footage)))


def _frames(footage: Footage, run: Run, numbers: range) -> Iterator[np.ndarray]:
    if isinstance(footage, Street):
        return (footage[number].image for number in numbers)
    frames = footage.frames(lambda line: run.say(f"{line}; skipped"), numbers.__contains__)
    return (frame.picture.colour for frame in frames)


def _fit(config: Config, run: Run, footage: Footage) -> Scene:
    numbers = range(0, _length(config, footage), 2)
    run.say(f"Learning from {len(numbers)} frames.")
    frames = _frames(footage, run, numbers)
    return Scene.fit(
        frames, estimator=config.estimator, lights=config.lights, window=config.window, device=run.device
    )


def _score(config: Config, run: Run, scene: Scene, footage: Footage) -> Metrics:
    count = min(MOST_TEST_FRAMES, max(SHOWN, TEST_PIXELS // math.prod(scene.size)))
    numbers = range(1, length := _length(config, footage), 2 * math.ceil(length / 2 / count))
    given = _frames(footage, run, numbers)
    frames = np.stack(np.broadcast_arrays(*(convert_depth(each, np.dtype(np.float32)) for each in given)))
    truth = [footage[number] for number in numbers] if isinstance(footage, Street) else None

    def gain_only(frames: np.ndarray) -> np.ndarray:
        return frames / scene.gain(frames)[:, None, None, None]

    metrics = {"gain_only": _normalising_scores(gain_only, frames, truth)}
    for name in reversed(ESTIMATORS):
        scene.estimator = name
        metrics[name] = _normalising_scores(scene.normalize, frames, truth)
        if truth and any(each.foreground.any() for each in truth):
            metrics[name] |= mask_scores(
                scene.foreground(frames), np.stack([each.foreground for each in truth])
            )
    show_frames(run, scene, frames[:: max(1, len(frames) // SHOWN)][:SHOWN])
    show_eigenspace(run, scene.eigenspace)
    return metrics | _lookup_table(scene.eigenspace)


def _normalising_scores(
    normalize: Callable[[np.ndarray], np.ndarray], frames: np.ndarray, truth: list[StreetFrame] | None
) -> dict[str, float]:
    def in_levels(levels: np.ndarray) -> np.ndarray:
        return 255 * normalize(levels / 255)

    before = 255 * frames
    after = in_levels(before)
    # Vehicles should stay, so where the truth is known they are not counted as flicker.
    background = np.stack([~each.foreground for each in truth]) if truth else None
    return {
        "flicker_left": flicker_left(before, after, background),
        "contrast_kept": contrast_kept(in_levels, before),
    }


def _lookup_table(space: IlluminationEigenspace) -> Metrics:
    """The paper's table: for each contribution ratio, the dimension, the lookup time and the compression."""
    cumulative = space.cumulative_ratio
    dimensions = {min(int((cumulative < ratio).sum()) + 1, space.dimension) for ratio in TABLE_RATIOS}
    rows = {}
    for dimension in sorted(dimensions | {space.dimension}):
        part = space.truncated(dimension)
        queries = ((part.coordinates + part.coordinates.roll(1, 0)) / 2).repeat(8, 1)
        seconds = min(timeit.repeat(partial(part.nearest, queries), number=1, repeat=3))
        rows[f"lookup_{dimension}"] = {
            "dimension": dimension,
            "ratio": float(cumulative[dimension - 1]),
            "lookup_us": 1e6 * seconds / len(queries),
            "compression": part.compression,
        }
    return rows
