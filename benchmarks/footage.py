"""Scenes on real footage, beside tidied MOG2 and FFmpeg's deflicker. docs/scenes.md defines the scores."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.harness import Comparison, Contender, Settings
from intrinsic_torch import Scene
from intrinsic_torch.scene import metrics
from intrinsic_torch.scene.separation import ESTIMATORS

CAMPUS_UNLABELLED = 56
CLIPS = ("board", "cavignal", "caviar_1", "highway_1", "highway_2")
WARM_UP = 10  # Frames of a labelled clip whose masks are not scored.
UNSCORED = 170


def comparisons(settings: Settings) -> Iterator[Comparison]:
    if not settings.data or settings.quick:
        return
    root, fit = settings.data / "scenes", partial(Scene.fit, device=settings.device)
    towers = _halved(read_frames(root / "towers.mp4")[60:490])
    yield _time_lapse(fit, "towers", towers[::5])
    yield _time_lapse(fit, "car park", _halved(read_frames(root / "car_park" / "2013-04-14")[10:129:2]))
    yield _unseen(fit, towers[::10], towers[5::10])
    yield _detail(fit, "lake", read_frames(root / "lake"), slice(90))
    yield _detail(fit, "building site", read_frames(root / "building_site"), slice(200, None))
    yield _exposure(fit, _halved(read_frames(root / "car_park" / "2013-04-14")))
    for name in CLIPS:
        yield _labelled(fit, root / "labelled" / name)
    yield _campus(fit, root / "campus")
    yield _mit(fit, settings.data)


def mask_quality(truth: np.ndarray) -> Callable[[np.ndarray], str]:
    """The truth covers the last frames. It is boolean, or else 255 on objects and `UNSCORED` in doubt."""

    def quality(masks: np.ndarray) -> str:
        found = np.asarray(masks[-len(truth) :]) & (truth != UNSCORED)
        scores = metrics.mask_scores(found, (truth != 0) & (truth != UNSCORED))
        return "F {f_measure:.3f}, IoU {iou:.2f}".format(**scores)

    return quality


def tidied_mog2(frames: np.ndarray, truth: np.ndarray) -> list[Contender]:
    if not find_spec("cv2"):
        return []
    run = lambda: list(mog2_masks(frames))  # noqa: E731
    return [Contender("OpenCV MOG2, tidied", run, mask_quality(truth), peer=True, items=len(frames))]


def mog2_masks(frames: np.ndarray) -> Iterator[np.ndarray]:
    """Without its shadow class, then a 3×3 opening and a 7×7 closing."""
    import cv2

    model = cv2.createBackgroundSubtractorMOG2()
    for frame in frames:
        mask = (model.apply(frame) == 255).view(np.uint8)
        opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        yield cv2.morphologyEx(opened, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8)).view(bool)


Fit = Callable[..., Scene]


def read_frames(path: Path) -> np.ndarray:
    from intrinsic_torch.io.folders import list_images
    from intrinsic_torch.io.frames import ImageSequence
    from intrinsic_torch.io.video import Video

    reader = ImageSequence(list_images(path)) if path.is_dir() else Video(path)
    return np.stack([frame.picture.pixels for frame in reader.frames(print)])


def _halved(frames: np.ndarray) -> np.ndarray:
    return np.stack([np.asarray(Image.fromarray(frame).reduce(2)) for frame in frames])


def _deshadowed(fit: Fit, frames: np.ndarray) -> np.ndarray:
    return fit(frames).normalize(frames)


def _learned(fit: Fit, name: str, frames: np.ndarray, quality: Callable[[np.ndarray], str]) -> Comparison:
    ours = Contender("fit, then normalize", partial(_deshadowed, fit, frames), quality, items=len(frames))
    return Comparison("normalize", f"a frame of {name}", [ours])


def _time_lapse(fit: Fit, name: str, frames: np.ndarray) -> Comparison:
    from skimage.data import astronaut

    def quality(steady: np.ndarray) -> str:
        kept = metrics.standing_objects_kept(partial(_deshadowed, fit), frames, astronaut())
        flicker = metrics.flicker_left(frames, steady)
        return f"flicker {flicker:.3f}; standing objects {kept.mean():.3f}, least {kept.min():.2f}"

    return _learned(fit, name, frames, quality)


def _detail(fit: Fit, name: str, frames: np.ndarray, rows: slice) -> Comparison:
    return _learned(
        fit, name, frames, lambda steady: f"detail {metrics.detail_kept(frames, steady, rows):.2f}"
    )


def _unseen(fit: Fit, train: np.ndarray, test: np.ndarray) -> Comparison:
    def contender(estimator: str) -> Contender:
        normalize = fit(train, estimator=estimator).normalize

        def quality(steady: np.ndarray) -> str:
            kept = metrics.contrast_kept(normalize, test)
            return f"flicker {metrics.flicker_left(test, steady):.3f}, contrast {kept:.3f}"

        return Contender(estimator, partial(normalize, test), quality, items=len(test))

    return Comparison("normalize", "an unseen frame of towers", list(map(contender, ESTIMATORS)))


def _exposure(fit: Fit, frames: np.ndarray) -> Comparison:
    """Each frame gets a seeded error of exposure and of white balance."""
    import av

    from intrinsic_torch.io.filtering import chain, ready_frames

    random = np.random.default_rng(0)
    errors = random.normal(0, 0.1, (len(frames), 1, 1, 1)) + random.normal(0, 0.03, (len(frames), 1, 1, 3))
    flickering = (frames * np.exp(errors)).round().clip(0, 255).astype(np.uint8)

    def deflicker() -> np.ndarray:
        given = [av.VideoFrame.from_ndarray(each, "rgb24").reformat(format="yuvj444p") for each in flickering]
        graph = chain(given[0], Fraction(1), deflicker="size=25")
        for frame in (*given, None):
            graph.push(frame)
        return np.stack([each.to_ndarray(format="rgb24") for each in ready_frames(graph)])

    def quality(steady: np.ndarray) -> str:
        jumps = [np.diff(np.log(each + 8.0).mean((1, 2)), axis=0).std() for each in (steady, flickering)]
        return f"jumps left {jumps[0] / jumps[1]:.2f}"

    def ours() -> np.ndarray:
        return fit(flickering).normalize(flickering, exposure_only=True)

    timed = partial(Contender, quality=quality, items=len(frames))
    contenders = [timed("fit, then exposure_only", ours), timed("FFmpeg deflicker", deflicker, peer=True)]
    return Comparison("exposure", "a frame of car park, with flicker added", contenders)


def _labelled(fit: Fit, folder: Path) -> Comparison:
    import tifffile

    frames, labels = read_frames(folder / "frames.mp4"), tifffile.imread(folder / "masks.tif")

    def quality(result: tuple[np.ndarray, ...]) -> str:
        changed = metrics.objects_changed(frames, result[0], labels)
        return f"{mask_quality(labels[WARM_UP:])(result[1])}; objects changed {changed:.1%}"

    ours = Contender("fit, then analyse", lambda: fit(frames).analyse(frames), quality, items=len(frames))
    return Comparison(
        "foreground", f"a frame of {folder.name}", [ours, *tidied_mog2(frames, labels[WARM_UP:])]
    )


def _campus(fit: Fit, folder: Path) -> Comparison:
    from copy import deepcopy

    frames, truth = read_frames(folder / "frames"), read_frames(folder / "masks") > 0
    learned = fit(frames[:CAMPUS_UNLABELLED])

    def live() -> list[np.ndarray]:
        scene, masks = deepcopy(learned), []
        for frame in frames[CAMPUS_UNLABELLED:]:
            masks.append(scene.foreground(frame))
            scene.update(frame)
        return masks

    contenders = [
        Contender("live, with update", live, mask_quality(truth), items=len(truth)),
        Contender(
            "fit, then foreground",
            lambda: fit(frames).foreground(frames),
            mask_quality(truth),
            items=len(frames),
        ),
    ]
    return Comparison("foreground", "a frame of campus", contenders + tidied_mog2(frames, truth))


def _mit(fit: Fit, root: Path) -> Comparison:
    from intrinsic_torch.data.mit import FOLDS, mit_objects
    from intrinsic_torch.shading.metrics import lmse

    objects = [mit_objects((name,), root, all_lights=True) for name in FOLDS[1] + FOLDS[2]]

    def run() -> list[torch.Tensor]:
        return [fit([each.observed for each in lit]).reflectance.cpu() for _, *lit in objects]

    def quality(reflectances: list[torch.Tensor]) -> str:
        errors = []
        for (pair, *_), reflectance in zip(objects, reflectances, strict=True):
            assert pair.albedo is not None
            image, albedo = pair.observed.mean(0, keepdim=True), reflectance.mean(0, keepdim=True)
            errors.append(float(lmse(image / albedo, albedo, pair.target, pair.albedo, pair.mask)))
        return f"LMSE {np.mean(errors):.4f}"

    ours = Contender("Scene.fit", run, quality, items=len(objects))
    return Comparison("scene learning", "an MIT object, ten lights", [ours])
