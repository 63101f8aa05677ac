"""`Scene`: what one fixed camera has learned about its view and its light."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.devices import full_precision, resolve_device
from intrinsic_torch.errors import InputError
from intrinsic_torch.images.frames import Frames, each_frame, size_text, with_colours
from intrinsic_torch.images.resampling import shrink
from intrinsic_torch.scene.eigenspace import IlluminationEigenspace
from intrinsic_torch.scene.learning import learn
from intrinsic_torch.scene.reflectance import camera_gain
from intrinsic_torch.scene.separation import ESTIMATORS, SceneModel, Separation
from intrinsic_torch.scene.storage import FEWEST_LIGHTS, MOST_LIGHTS, read_scene, write_scene
from intrinsic_torch.scene.updating import Updater
from intrinsic_torch.scene.view import HIGHEST, LOWEST, OFFSET, groups

LIGHTS = 64
STRIDE = 3  # Neighbouring frames are much alike, so `update` learns from one in this many.


class Analysis(NamedTuple):
    normalized: Any
    foreground: Any
    recognised: list[bool | None]
    """Whether each frame shows this scene; None where it is too dark or too plain to tell."""


class Batch:
    """A few frames, and what the model makes of them while it stays as it is."""

    def __init__(self, model: SceneModel, pictures: Tensor) -> None:
        self.pictures, self.alignment = pictures, model.view.align(pictures)
        self.separation = cache(partial(Separation, model, self.alignment.pictures))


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

    def __init__(self, model: SceneModel, estimator: str, lights: int) -> None:
        """Use `Scene.fit` or `Scene.load`."""
        self.model, self._lights = model, lights
        self._updater: Updater | None = None
        self._updates = 0
        # A live loop asks for a frame's mask and then learns from it, which takes the same work.
        self._latest: Batch | None = None
        self.estimator = estimator

    @classmethod
    def fit(
        cls,
        frames: Any,
        *,
        estimator: str = "interpolation",
        lights: int = LIGHTS,
        window: int = 1,
        device: str | torch.device | None = None,
    ) -> "Scene":
        """Learn from three frames or more, in order of time. Any iterable is streamed, in bounded memory.

        `lights` is the most lights that are stored, and `window` the most frames whose median
        gives one. The scene lives on `device`: by default where the frames are.
        """
        _check_estimator(estimator)
        if not FEWEST_LIGHTS <= lights <= MOST_LIGHTS or window < 1:
            raise InputError(f"lights runs from {FEWEST_LIGHTS} to {MOST_LIGHTS}, and window from 1")
        with numerics():
            model = learn(frames, lights, window, None if device is None else resolve_device(device))
        return cls(model, estimator, lights)

    @classmethod
    def load(cls, path: str | Path, device: str | torch.device = "cpu") -> "Scene":
        with numerics():
            return cls(*read_scene(path, resolve_device(device)))

    def save(self, path: str | Path) -> None:
        write_scene(path, self.model, self.estimator, self._lights)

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
        return self.model.view.size

    @property
    def device(self) -> torch.device:
        return self.model.deviation.device

    @property
    def reflectance(self) -> Any:
        """The empty scene under the steady light of `normalize`: floats, laid out like one of the frames."""
        picture = (self.model.view.reflectance - OFFSET).clamp_(min=1e-2) * (self.model.white / 255)
        return picture.permute(2, 0, 1) if self.model.tensors else picture.squeeze(2).cpu().numpy()

    @property
    def eigenspace(self) -> IlluminationEigenspace:
        """The PCA of the stored log illumination images, (h, w, C) each."""
        with numerics():
            return self.model.lights.eigenspace(self.model.view.logs.shape[2:])

    def normalize(
        self, frames: Any, *, strength: float = 1.0, exposure_only: bool = False, ignore: Any = None
    ) -> Any:
        """The frames under one steady, shadowless light, with their objects kept, in the dtype given.

        `strength` is the share of the light that goes. `exposure_only` corrects each frame's brightness and
        colour as a whole, and leaves its shadows. So does `ignore`, an (H, W) mask, where it is true.
        """
        analysis = self.analyse(
            frames, masks=False, strength=strength, exposure_only=exposure_only, ignore=ignore
        )
        _check_camera(analysis.recognised)
        return analysis.normalized

    def foreground(self, frames: Any, *, ignore: Any = None) -> Any:
        """A boolean (H, W) mask for each frame: true on people and vehicles, not on light and shadow."""
        footage = self._footage(frames)
        return footage.pack_masks(self._map(footage, partial(self._masks, ignored=self._ignored(ignore))))

    def illumination(self, frames: Any) -> Any:
        """The light on each frame, camera gain included: float32, and 1 where it is the steady light."""
        footage = self._footage(frames)
        corrections = self._map(footage, partial(self._corrections, colours=footage.colours))
        return footage.pack_floats(with_colours(1 / each, footage.colours) for each in corrections)

    def gain(self, frames: Any) -> Any:
        """Each frame's camera gain. Except at night, the illumination divided by it has a median of 1."""

        def gain(batch: Batch) -> list[Tensor]:
            return [camera_gain(batch.separation(self.estimator).light().exp().permute(0, 2, 3, 1))]

        footage = self._footage(frames)
        return footage.pack_numbers(self._map(footage, gain))

    def analyse(
        self,
        frames: Any,
        *,
        masks: bool = True,
        strength: float = 1.0,
        exposure_only: bool = False,
        ignore: Any = None,
    ) -> Analysis:
        """`normalize` and `foreground` from one estimate. Frames of another view are flagged, not refused."""
        if not 0 <= strength <= 1:
            raise InputError(f"strength runs from 0 to 1, and is {strength}")
        footage, ignored = self._footage(frames), self._ignored(ignore)
        recognised: list[bool | None] = []
        found: list[Tensor] = []
        offset = OFFSET / self._to_levels(footage)

        def corrected() -> Iterator[Tensor]:
            for batch in self._batches(footage):
                start = len(recognised)
                recognised.extend(batch.alignment.recognised)
                with numerics():
                    if masks:
                        found.extend(self._masks(batch, ignored))
                    corrections = self._corrections(batch, footage.colours, strength, exposure_only)
                    if ignored is not None:
                        exposures = self._corrections(batch, footage.colours, strength, gain_only=True)
                        corrections = map(Tensor.where, exposures, repeat(ignored), corrections)
                for each in corrections:
                    yield footage.read(start, start + len(each), self.device).add_(offset).mul_(each)
                    start += len(each)

        normalized = footage.pack(corrected(), offset)
        return Analysis(normalized, footage.pack_masks(found) if masks else None, recognised)

    def update(self, frames: Any, *, patience: int = 100) -> None:
        """Keep learning from the next frames of a stream, in bounded memory.

        An object that stands still for `patience` frames becomes part of the reflectance.
        """
        if patience < 1:
            raise InputError("patience is at least one frame")
        stacked = isinstance(frames, Tensor | np.ndarray)
        verdicts: set[bool | None] = set()
        with numerics():
            for footage in [self._footage(frames)] if stacked else each_frame(frames):
                self._check_size(footage)
                for index in range(len(footage)):
                    batch = self._batch(footage, index, index + 1)
                    verdicts.update(batch.alignment.recognised)
                    if batch.alignment.usable[0]:
                        self._updates += 1
                        if self._updates % STRIDE == 1:
                            original = partial(self.levels, footage, index, index + 1, 1)
                            self.learn_from(batch, original, patience / STRIDE)
        _check_camera(verdicts)

    def learn_from(self, batch: Batch, original: Callable[[], Tensor], patience: float) -> None:
        """One step of `update`, on a batch of one frame. See `Updater.add`."""
        self._latest, self._updater = None, self._updater or Updater(self.model, self._lights)
        self._updater.add(batch.alignment, batch.separation("interpolation"), original, patience)

    def _footage(self, frames: Any) -> Frames:
        shape = tuple(getattr(frames, "shape", ()))
        if len(shape) != 3:
            single = len(shape) == 2
        elif isinstance(frames, Tensor):
            single = shape[0] in (3, 4) and self.model.view.reflectance.shape[2] == 3
        else:
            single = shape[1:] != self.size and shape[2] <= 4
        return self._check_size(Frames(frames, single=single))

    def _ignored(self, mask: Any) -> Tensor | None:
        if mask is None:
            return None
        ignored = mask != 0 if isinstance(mask, Tensor) else torch.from_numpy(np.asarray(mask) != 0)
        if ignored.shape != self.size:
            raise InputError(
                f"ignore is a mask of the frames' shape, {self.size}, not {tuple(ignored.shape)}"
            )
        return ignored.to(self.device)[..., None]

    def _check_size(self, footage: Frames) -> Frames:
        if footage.size != self.size:
            raise InputError(
                f"the frames are {size_text(footage.size)} but the scene is {size_text(self.size)}"
            )
        return footage

    def _to_levels(self, footage: Frames) -> float:
        return 255 / (footage.scale * self.model.white)

    def _is_in_levels(self, footage: Frames) -> bool:
        return footage.scale == 255 and self.model.white == 1

    def levels(self, footage: Frames, start: int, stop: int, factor: int) -> Tensor:
        """Some frames, made `factor` times smaller, on the scale and with the channels of the model."""
        spans = groups(range(start, stop), footage.size, self.device) if factor > 1 else [range(start, stop)]
        pieces = [shrink(footage.read(span[0], span[-1] + 1, self.device), factor) for span in spans]
        pictures = torch.cat(pieces) if len(pieces) > 1 else pieces[0]
        if not self._is_in_levels(footage):
            pictures.mul_(self._to_levels(footage)).clamp_(LOWEST - OFFSET, HIGHEST)
        return with_colours(pictures, self.model.view.working.shape[2]).add_(OFFSET)

    def _batch(self, footage: Frames, start: int, stop: int) -> Batch:
        pictures = self.levels(footage, start, stop, self.model.view.factor)
        batch = self._latest
        if batch is None or not torch.equal(batch.pictures, pictures):
            batch = self._latest = Batch(self.model, pictures)
        return batch

    def _batches(self, footage: Frames) -> Iterator[Batch]:
        for span in groups(range(len(footage)), self.model.view.working.shape, self.device):
            with numerics():
                batch = self._batch(footage, span[0], span[-1] + 1)
            yield batch

    def _map(self, footage: Frames, use: Callable[[Batch], Iterable[Tensor]]) -> Iterator[Tensor]:
        """The pieces that `use` makes of each batch of the footage."""
        verdicts: set[bool | None] = set()
        for batch in self._batches(footage):
            verdicts.update(batch.alignment.recognised)
            with numerics():
                pieces = list(use(batch))
            yield from pieces
        _check_camera(verdicts)

    def _corrections(
        self, batch: Batch, colours: int, strength: float = 1.0, gain_only: bool = False
    ) -> Iterator[Tensor]:
        parts = batch.separation(self.estimator)
        light = strength * parts.daylight() * (parts.gain if gain_only else parts.light())
        return self.model.view.corrections(batch.alignment, light, colours)

    def _masks(self, batch: Batch, ignored: Tensor | None) -> Iterator[Tensor]:
        logits = batch.separation(self.estimator).foreground()
        if not all(batch.alignment.usable):
            logits[[not usable for usable in batch.alignment.usable]] = -1
        for each in self.model.view.onto_frames(batch.alignment, logits.permute(0, 2, 3, 1)):
            yield each > 0 if ignored is None else (each > 0) & ~ignored


@contextmanager
def numerics() -> Iterator[None]:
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
