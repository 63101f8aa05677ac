"""`watch`: the events in a stream of frames."""

import itertools
import math
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.devices import resolve_device
from intrinsic_torch.errors import InputError
from intrinsic_torch.images.frames import each_frame
from intrinsic_torch.io.captures import Capture, in_memory
from intrinsic_torch.scene.scene import Scene
from intrinsic_torch.watching.events import EventWriter
from intrinsic_torch.watching.live_scene import LiveScene
from intrinsic_torch.watching.options import PATIENCE, Options
from intrinsic_torch.watching.session import Session


def watch(
    frames: Any,
    *,
    scene: Scene | str | Path | None = None,
    ignore: Any = None,
    min_area: float | None = None,
    sensitivity: float = 1.0,
    patience: float = PATIENCE,
    fps: float = 25.0,
    source: str = "frames",
    device: str | torch.device = "cpu",
) -> Iterator[dict[str, Any]]:
    """Yield one `start` and one `end` for each object in a fixed camera's frames, as they come.

    `frames` is a stack, or any iterable of frames of one size, at `fps` frames a second. `scene` is a
    `Scene`, which goes on learning, or a file to resume from and save to. `ignore` is an (H, W) mask.
    An object covers `min_area` pixels or more, and ends once it has stood for `patience` seconds.
    A `sensitivity` above 1 finds fainter objects, and one below 1 raises fewer false alarms.

    >>> frames = np.full((40, 48, 64, 3), 120, np.uint8)
    >>> for step in range(12):
    ...     frames[12 + step, 20:36, 4 * step : 4 * step + 10] = (200, 30, 30)
    >>> [(event["event"], event["id"]) for event in watch(frames)]
    [('start', 1), ('end', 1)]
    """
    if not 0 < fps < math.inf:
        raise InputError(f"fps is a number above zero, not {fps}")
    if ignore is not None:
        ignore = ignore.cpu().numpy() != 0 if isinstance(ignore, Tensor) else np.asarray(ignore) != 0
    options = Options(ignore, min_area, sensitivity, patience)
    writer = EventWriter(source, itertools.count(1))
    session = Session(
        LiveScene(scene, resolve_device(device)), options, writer, replay=True, warn=warnings.warn
    )
    return _events(session, frames, fps)


def _events(session: Session, frames: Any, fps: float) -> Iterator[dict[str, Any]]:
    try:
        for number, frame in enumerate(each_frame(frames)):
            # A camera's library may hand over the same buffer again and again.
            pixels = frame.source.detach().clone() if frame.is_tensor else frame.source.copy()
            capture = Capture(number, number / fps, time.time(), frame.size, in_memory(pixels))
            yield from (event.fields for event in session.step(capture))
            session.save_if_due()
        yield from (event.fields for event in session.finish())
    finally:
        session.save()
