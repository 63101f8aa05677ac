"""Scene learning, lookup, normalising and `deshadow`, beside OpenCV's MOG2 and faiss."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.footage import mask_quality, tidied_mog2
from benchmarks.harness import Comparison, Contender, Settings, command
from intrinsic_torch import IlluminationEigenspace, Scene
from intrinsic_torch.data.street import Street
from intrinsic_torch.scene.metrics import flicker_left


def comparisons(settings: Settings) -> Iterator[Comparison]:
    yield _lookup(settings)
    for count in (32,) if settings.quick else (2048, 20480):
        yield _learning(settings, count)
    for count, height, width in [(12, 48, 64)] if settings.quick else [(240, 240, 320), (90, 720, 1280)]:
        yield from _footage(settings, Street(count, height, width, days=count / 1000))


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
        timed("foreground", lambda: scene.foreground(frames), mask_quality(truth)),
    ]
    yield Comparison("normalize", f"a {size} frame", contenders + tidied_mog2(frames, truth))
    if not find_spec("av"):
        return
    with TemporaryDirectory() as name:
        video, saved, out = (Path(name, file) for file in ("in.mp4", "scene.safetensors", "out.mp4"))
        repeats = 1 if settings.quick else 5
        write_frames(video, [*frames] * repeats)
        shared = ("--overwrite", "--device", settings.device)
        case, count = f"a {size} frame of {len(frames) * repeats}, start-up included", len(frames) * repeats
        scene.save(saved)
        lines = {
            "intrinsic-torch deshadow, learning included": ("deshadow", video, "-o", out),
            "with --scene": ("deshadow", video, "-o", out, "--scene", saved),
            "intrinsic-torch learn-scene": ("learn-scene", video, "-o", saved),
        }
        contenders = [Contender(name, command(*line, *shared), items=count) for name, line in lines.items()]
        yield Comparison("deshadow", case, contenders)


def write_frames(path: Path, frames: Sequence[np.ndarray], rate: int = 30) -> None:
    from intrinsic_torch.io.frames import Frame
    from intrinsic_torch.io.picture import Picture
    from intrinsic_torch.io.video_writer import write_video

    with write_video(path, (frames[0].shape[0], frames[0].shape[1]), None, Fraction(rate)) as append:
        for number, frame in enumerate(frames):
            append(Frame(Picture(frame), number))
