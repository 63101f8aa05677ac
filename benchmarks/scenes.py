"""Scene learning, lookup, normalising and `deshadow`, beside OpenCV's MOG2 and faiss."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.harness import Comparison, Contender, Settings, command
from intrinsic_torch import IlluminationEigenspace, Scene
from intrinsic_torch.data.street import Street
from intrinsic_torch.scene.metrics import contrast_kept, flicker_left, mask_scores
from intrinsic_torch.scene.separation import ESTIMATORS

CAMPUS_UNLABELLED = 56


def comparisons(settings: Settings) -> Iterator[Comparison]:
    yield _lookup(settings)
    for count in (32,) if settings.quick else (2048, 20480):
        yield _learning(settings, count)
    for count, height, width in [(12, 48, 64)] if settings.quick else [(240, 240, 320), (90, 720, 1280)]:
        yield from _footage(settings, Street(count, height, width, days=count / 1000))
    if settings.data and not settings.quick:
        yield _towers(settings, settings.data / "scenes" / "towers.mp4")
        yield _campus(settings, settings.data / "scenes" / "campus")
        yield _mit(settings, settings.data)


def _lookup(settings: Settings) -> Comparison:
    """The eigenvalues fall as in the paper: 13 of them hold about 85% of the variance."""
    random = torch.Generator().manual_seed(0)
    eigenvalues = torch.arange(1.0, 121) ** -1.45
    stored, queries = (
        torch.randn(count, 120, generator=random) * eigenvalues.sqrt() for count in (2048, 1024)
    )
    space = IlluminationEigenspace(torch.zeros(120), torch.eye(120), eigenvalues, stored, eigenvalues.sum())
    points, weighted = stored * space.weights, queries * space.weights
    exact = torch.cdist(weighted.double(), points.double(), p=1).argmin(1)

    def agreement(found: torch.Tensor | np.ndarray) -> str:
        return f"{(torch.as_tensor(found).cpu().flatten() == exact).float().mean():.1%} exact"

    ours = partial(space.to(settings.device).nearest, queries.to(settings.device))
    contenders = [Contender("nearest", ours, agreement, items=len(queries))]
    if find_spec("faiss"):
        import faiss

        index = faiss.IndexFlat(120, faiss.METRIC_L1)
        index.add(points.numpy())
        search = lambda: index.search(weighted.numpy(), 1)[1]  # noqa: E731
        contenders.append(Contender("faiss flat L1", search, agreement, peer=True, items=len(queries)))
    return Comparison("lookup", "2,048 × 120, a query of 1,024", contenders)


def _learning(settings: Settings, count: int) -> Comparison:
    """Rendering is slower than learning, so the stream cycles through frames that are made beforehand."""
    size = (48, 64) if settings.quick else (243, 360)
    frames = list(Street(min(count, 509), *size, days=2).images())
    fit = Contender("Scene.fit", lambda: Scene.fit(islice(cycle(frames), count), device=settings.device))
    return Comparison("scene learning", f"{count:,} frames of {size[1]}×{size[0]}", [fit])


def _footage(settings: Settings, street: Street) -> Iterator[Comparison]:
    rendered = [(each.image, each.foreground) for each in map(street.__getitem__, range(len(street)))]
    frames, truth = (np.stack(part) for part in zip(*rendered, strict=True))
    scene = Scene.fit(frames, device=settings.device)
    size, some = f"{scene.size[1]}×{scene.size[0]}", slice(None, None, 6)

    def flicker(steady: np.ndarray) -> str:
        return f"flicker {flicker_left(frames[some], np.asarray(steady[some]), ~truth[some]):.2f}"

    timed = partial(Contender, items=len(frames))
    contenders = [
        timed("normalize", lambda: scene.normalize(frames), flicker),
        timed("normalize, one frame a call", lambda: [scene.normalize(frame) for frame in frames], flicker),
        timed("foreground", lambda: scene.foreground(frames), _mask_quality(truth)),
    ]
    yield Comparison("normalize", f"a {size} frame", contenders + _mog2(frames, truth))
    if not find_spec("av"):
        return
    with TemporaryDirectory() as name:
        video, saved, out = (Path(name, file) for file in ("in.mp4", "scene.safetensors", "out.mp4"))
        repeats = 1 if settings.quick else 5
        _write(video, [*frames] * repeats)
        shared = ("--overwrite", "--device", settings.device)
        case, count = f"a {size} frame of {len(frames) * repeats}, start-up included", len(frames) * repeats
        learn = command("learn-scene", video, "-o", saved, *shared)
        yield Comparison(
            "scene learning", case, [Contender("intrinsic-torch learn-scene", learn, items=count)]
        )
        scene.save(saved)
        deshadow = command("deshadow", video, "-o", out, "--scene", saved, *shared)
        yield Comparison("deshadow", case, [Contender("intrinsic-torch deshadow", deshadow, items=count)])


def _write(path: Path, frames: list[np.ndarray]) -> None:
    from intrinsic_torch.io.frames import Frame
    from intrinsic_torch.io.picture import Picture
    from intrinsic_torch.io.video_writer import write_video

    with write_video(path, (frames[0].shape[0], frames[0].shape[1]), None, Fraction(30)) as append:
        for number, frame in enumerate(frames):
            append(Frame(Picture(frame), number))


def _mask_quality(truth: np.ndarray) -> Callable[[np.ndarray], str]:
    """The truth covers the last frames."""
    return lambda masks: "F {f_measure:.3f}, IoU {iou:.2f}".format(
        **mask_scores(np.asarray(masks[-len(truth) :]) != 0, truth)
    )


def _mog2(frames: np.ndarray, truth: np.ndarray) -> list[Contender]:
    if not find_spec("cv2"):
        return []
    import cv2

    def run() -> list[np.ndarray]:
        model = cv2.createBackgroundSubtractorMOG2()
        return [model.apply(frame) for frame in frames]

    def quality(masks: list[np.ndarray]) -> str:
        return _mask_quality(truth)(np.stack(masks) == 255)  # Shadows are marked 127.

    return [Contender("OpenCV MOG2", run, quality, peer=True, items=len(frames))]


def _towers(settings: Settings, path: Path) -> Comparison:
    from PIL import Image

    from intrinsic_torch.io.video import Video

    decoded = Video(path).frames(print, range(60, 490, 5).__contains__)
    frames = np.stack([np.asarray(Image.fromarray(frame.picture.pixels).reduce(2)) for frame in decoded])
    test = frames[1::2]

    def contender(estimator: str) -> Contender:
        normalize = Scene.fit(frames[::2], estimator=estimator, device=settings.device).normalize

        def quality(steady: np.ndarray) -> str:
            kept, faint = contrast_kept(normalize, test), contrast_kept(normalize, test, (0.88,) * 3)
            return f"flicker {flicker_left(test, steady):.3f}, contrast {kept:.3f} (faint {faint:.2f})"

        return Contender(estimator, partial(normalize, test), quality, items=len(test))

    return Comparison("normalize", "a frame of towers", list(map(contender, ESTIMATORS)))


def _campus(settings: Settings, folder: Path) -> Comparison:
    from intrinsic_torch.io.folders import list_images
    from intrinsic_torch.io.images import read_image

    frames, truth = (
        np.stack([read_image(path).pixels for path in list_images(folder / part)])
        for part in ("frames", "masks")
    )

    def causal() -> list[np.ndarray]:
        scene, masks = Scene.fit(frames[:CAMPUS_UNLABELLED], device=settings.device), []
        for frame in frames[CAMPUS_UNLABELLED:]:
            masks.append(scene.foreground(frame))
            scene.update(frame)
        return masks

    scored = partial(Contender, quality=_mask_quality(truth > 0), items=len(frames))
    whole = scored(
        "fit, then foreground", lambda: Scene.fit(frames, device=settings.device).foreground(frames)
    )
    contenders = [whole, scored("past frames only, with update", causal), *_mog2(frames, truth > 0)]
    return Comparison("foreground", "a frame of campus", contenders)


def _mit(settings: Settings, root: Path) -> Comparison:
    from intrinsic_torch.data.batches import MeasuredPair
    from intrinsic_torch.data.mit import FOLDS, mit_objects
    from intrinsic_torch.shading.metrics import lmse

    objects = [mit_objects((name,), root, all_lights=True) for name in FOLDS[1] + FOLDS[2]]

    def run() -> list[torch.Tensor]:
        return [
            Scene.fit([each.observed for each in lit], device=settings.device).reflectance.cpu()
            for _, *lit in objects
        ]

    def quality(reflectances: list[torch.Tensor]) -> str:
        errors = []
        for (pair, *_), reflectance in zip(objects, reflectances, strict=True):
            assert isinstance(pair, MeasuredPair)
            image, albedo = pair.observed.mean(0, keepdim=True), reflectance.mean(0, keepdim=True)
            errors.append(float(lmse(image / albedo, albedo, pair.target, pair.albedo, pair.mask)))
        return f"LMSE {np.mean(errors):.4f}"

    return Comparison(
        "scene learning",
        "an MIT object, ten lights",
        [Contender("Scene.fit", run, quality, items=len(objects))],
    )
