"""`Scene`: what one fixed camera has learned about its view and its light."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.devices import cache_sized, full_precision, resolve_device
from intrinsic_torch.errors import InputError
from intrinsic_torch.scene.eigenspace import IlluminationEigenspace
from intrinsic_torch.scene.estimators import ESTIMATORS
from intrinsic_torch.scene.footage import Footage, each_frame, size_text, with_colours
from intrinsic_torch.scene.learning import Knowledge, learn
from intrinsic_torch.scene.masks import foreground_masks, log_ratio
from intrinsic_torch.scene.reflectance import camera_gain
from intrinsic_torch.scene.resampling import shrink
from intrinsic_torch.scene.storage import FEWEST_LIGHTS, MOST_LIGHTS, read_scene, write_scene
from intrinsic_torch.scene.updating import Reading, Updater
from intrinsic_torch.scene.view import HIGHEST, LOWEST, OFFSET, Sighting

BATCH_PIXELS = 2_000_000  # Enough frames to share the cost of many small steps on the cells.


class Analysis(NamedTuple):
    normalized: Any
    foreground: Any
    recognised: list[bool | None]
    """Whether each frame shows this scene; None where it is too dark or too plain to tell."""


class Scene:
    """Removes changing light from a fixed camera's frames, and finds what is not light.

    Frames are NumPy `(T, H, W[, C])`, tensors `(T, C, H, W)`, or a list of single frames; one frame
    alone works too. Results come back in the same form.

    >>> from intrinsic_torch.data.street import Street
    >>> frames = np.stack(list(Street(count=20, height=48, width=64).images()))
    >>> scene = Scene.fit(frames)
    >>> scene.normalize(frames).shape, scene.foreground(frames).shape
    ((20, 48, 64, 3), (20, 48, 64))
    """

    def __init__(self, known: Knowledge, estimator: str, lights: int) -> None:
        """Use `Scene.fit` or `Scene.load`."""
        self._known, self._lights = known, lights
        self._updater: Updater | None = None
        # A live loop asks for a frame's mask and then learns from it, which needs the same mask.
        self._latest: Reading | None = None
        self.estimator = estimator

    @classmethod
    def fit(
        cls,
        frames: Any,
        *,
        estimator: str = "interpolation",
        lights: int = 64,
        window: int = 3,
        device: str | torch.device | None = None,
    ) -> "Scene":
        """Learn from three frames or more, in order of time. Any iterable is streamed, in bounded memory.

        `lights` is the most backgrounds that are stored, and `window` the most frames whose median
        makes one. The scene lives on `device`: by default where the frames are.
        """
        _check_estimator(estimator)
        if not FEWEST_LIGHTS <= lights <= MOST_LIGHTS or window < 1:
            raise InputError(f"lights runs from {FEWEST_LIGHTS} to {MOST_LIGHTS}, and window from 1")
        with _numerics():
            known = learn(frames, lights, window, None if device is None else resolve_device(device))
        return cls(known, estimator, lights)

    @classmethod
    def load(cls, path: str | Path, device: str | torch.device = "cpu") -> "Scene":
        with _numerics():
            return cls(*read_scene(path, resolve_device(device)))

    def save(self, path: str | Path) -> None:
        write_scene(path, self._known, self.estimator, self._lights)

    @property
    def estimator(self) -> str:
        """How light is estimated: "interpolation", "projection" or "nearest". It can change at any time."""
        return self._estimator

    @estimator.setter
    def estimator(self, name: str) -> None:
        _check_estimator(name)
        self._estimator = name

    @property
    def size(self) -> tuple[int, int]:
        """The frames' height and width."""
        return self._known.view.size

    @property
    def device(self) -> torch.device:
        return self._known.noise.device

    @property
    def reflectance(self) -> Any:
        """The empty scene under the steady light of `normalize`: floats, laid out like one of the frames."""
        picture = (self._known.view.reflectance - OFFSET).clamp_(min=1e-2) * (self._known.white / 255)
        return picture.permute(2, 0, 1) if self._known.tensors else picture.squeeze(2).cpu().numpy()

    @property
    def eigenspace(self) -> IlluminationEigenspace:
        """The PCA of the stored log illumination images, (h, w, C) each, that two of the estimators use."""
        with _numerics():
            return self._known.table.eigenspace

    def normalize(self, frames: Any) -> Any:
        """The frames under one steady, shadowless light, with their objects kept, in the dtype given."""
        analysis = self.analyse(frames, masks=False)
        _check_camera(analysis.recognised)
        return analysis.normalized

    def foreground(self, frames: Any) -> Any:
        """A boolean (H, W) mask for each frame: true on people and vehicles, not on light and shadow."""
        footage = self._footage(frames)
        return footage.pack_masks(self._map(footage, self._masks))

    def illumination(self, frames: Any) -> Any:
        """The light on each frame, camera gain included: float32, and 1 where it is the steady light."""
        footage = self._footage(frames)
        corrections = self._map(footage, partial(self._known.view.correction, colours=footage.colours))
        return footage.pack_floats(with_colours(1 / each, footage.colours) for each in corrections)

    def gain(self, frames: Any) -> Any:
        """Each frame's camera gain. The illumination divided by it has a median of 1."""
        footage, reflectance = self._footage(frames), self._known.view.working
        return footage.pack_numbers(self._map(footage, lambda _, found: camera_gain(found / reflectance)))

    def analyse(self, frames: Any, *, masks: bool = True) -> Analysis:
        """`normalize` and `foreground` from one estimate. Frames of another view are flagged, not refused."""
        footage = self._footage(frames)
        recognised: list[bool | None] = []
        found: list[Tensor] = []
        offset = OFFSET / self._to_levels(footage)

        def pieces() -> Iterator[Tensor]:
            for sighting, backgrounds in self._estimates(footage):
                start = len(recognised)
                recognised.extend(sighting.recognised)
                with _numerics():
                    if masks:
                        found.append(self._masks(sighting, backgrounds))
                    correction = self._known.view.correction(sighting, backgrounds, footage.colours)
                # The frames that were sighted serve again, where they are the footage's own.
                if (
                    self._is_in_levels(footage)
                    and sighting.untouched
                    and sighting.pictures.shape[1:] == footage.stack.shape[1:]
                ):
                    yield correction.mul_(sighting.pictures)
                else:
                    yield footage.read(start, len(recognised), self.device).add_(offset).mul_(correction)

        normalized = footage.pack(pieces(), offset)
        return Analysis(normalized, footage.pack_masks(found) if masks else None, recognised)

    def update(self, frames: Any, *, patience: int = 100) -> None:
        """Keep learning from the next frames of a stream, in bounded memory.

        An object that stands still for `patience` frames becomes part of the reflectance.
        """
        if patience < 1:
            raise InputError("patience is at least one frame")
        stacked = isinstance(frames, Tensor | np.ndarray)
        verdicts: set[bool | None] = set()
        with _numerics():
            self._updater = self._updater or Updater(self._known, self._lights)
            for footage in [self._footage(frames)] if stacked else each_frame(frames):
                self._check_size(footage)
                for index in range(len(footage)):
                    sighting = self._sight(footage, index, index + 1)
                    verdicts.update(sighting.recognised)
                    if sighting.usable[0]:
                        latest, self._latest = self._latest, None
                        read = partial(self._levels, footage, index, index + 1, 1)
                        self._updater.add(sighting, read, patience, latest)
        _check_camera(verdicts)

    def _footage(self, frames: Any) -> Footage:
        shape = tuple(getattr(frames, "shape", ()))
        if len(shape) != 3:
            single = len(shape) == 2
        elif isinstance(frames, Tensor):
            single = shape[0] == self._known.view.reflectance.shape[2] == 3
        else:
            single = shape[1:] != self.size and shape[2] <= 4
        return self._check_size(Footage(frames, single=single))

    def _check_size(self, footage: Footage) -> Footage:
        if footage.size != self.size:
            raise InputError(
                f"the frames are {size_text(footage.size)} but the scene is {size_text(self.size)}"
            )
        return footage

    def _to_levels(self, footage: Footage) -> float:
        return 255 / (footage.scale * self._known.white)

    def _is_in_levels(self, footage: Footage) -> bool:
        return footage.scale == 255 and self._known.white == 1

    def _levels(self, footage: Footage, start: int, stop: int, factor: int) -> Tensor:
        pictures = shrink(footage.read(start, stop, self.device), factor)
        if not self._is_in_levels(footage):
            pictures.mul_(self._to_levels(footage)).clamp_(LOWEST - OFFSET, HIGHEST)
        return with_colours(pictures, self._known.view.working.shape[2]).add_(OFFSET)

    def _sight(self, footage: Footage, start: int, stop: int) -> Sighting:
        view = self._known.view
        if view.factor == 1:
            return view.sight(self._levels(footage, start, stop, 1))
        return view.sight(
            torch.cat([self._levels(footage, at, at + 1, view.factor) for at in range(start, stop)])
        )

    def _map(self, footage: Footage, use: Callable[[Sighting, Tensor], Tensor]) -> Iterator[Tensor]:
        """What `use` makes of each piece's sighting and estimated backgrounds."""
        verdicts: set[bool | None] = set()
        for sighting, backgrounds in self._estimates(footage):
            verdicts.update(sighting.recognised)
            with _numerics():
                result = use(sighting, backgrounds)
            yield result
        _check_camera(verdicts)

    def _estimates(self, footage: Footage) -> Iterator[tuple[Sighting, Tensor]]:
        """The footage in pieces: how each was sighted, and its estimated backgrounds."""
        count = max(1, cache_sized(BATCH_PIXELS, self.device) // self._known.noise.numel())
        for start in range(0, len(footage), count):
            with _numerics():
                sighting = self._sight(footage, start, min(start + count, len(footage)))
                pieces, done = ESTIMATORS[self.estimator](self._known.table, sighting.pictures), 0
            while done < len(sighting.pictures):
                with _numerics():
                    piece = next(pieces)
                for backgrounds in piece.split(max(1, len(piece) // self._known.view.factor**2)):
                    yield sighting[done : (done := done + len(backgrounds))], backgrounds

    def _masks(self, sighting: Sighting, backgrounds: Tensor) -> Tensor:
        masks = foreground_masks(log_ratio(sighting.pictures, backgrounds), backgrounds, self._known.noise)
        if len(masks) == 1 and self.estimator == "interpolation":
            self._latest = Reading(sighting.pictures, backgrounds.clone(), masks.clone())
        masks[~torch.tensor(sighting.usable)] = 0
        return self._known.view.onto_frames(sighting, masks.permute(0, 2, 3, 1)) >= 0.5


@contextmanager
def _numerics() -> Iterator[None]:
    """Plain float32 without gradients, whatever the caller has set. What it makes outlives inference mode."""
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    cpu = torch.device("cpu")
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        full_precision(cpu),
        full_precision(accelerator or cpu),
    ):
        yield


def _check_estimator(name: str) -> None:
    if name not in ESTIMATORS:
        raise InputError(f"unknown estimator {name!r}: choose from {', '.join(ESTIMATORS)}")


def _check_camera(verdicts: Collection[bool | None]) -> None:
    if False in verdicts and True not in verdicts:
        raise InputError(
            "the frames do not show this scene: they come from another camera, or it has been moved"
        )
