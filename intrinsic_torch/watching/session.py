"""One camera, from its frames to its events."""

import itertools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.frames import size_text
from intrinsic_torch.io.captures import Capture, Outage
from intrinsic_torch.scene.reflectance import median_picture
from intrinsic_torch.scene.sampling import FEWEST_FRAMES
from intrinsic_torch.scene.scene import numerics
from intrinsic_torch.scene.view import check_sides
from intrinsic_torch.watching.detection import Detector, Disturbance
from intrinsic_torch.watching.events import Event, EventWriter
from intrinsic_torch.watching.live_scene import LiveScene
from intrinsic_torch.watching.options import Options
from intrinsic_torch.watching.tracking import Tracker

OPENING_FRAMES = 10
SHORTEST_INTERVAL = 1 / 60
RESIZED_FRAMES = 3  # Fewer in a row are strays, such as thumbnails among stills.
MIN_AREA = 30  # In working pixels.
DISTURBED_FRAMES = 5  # A shorter disturbance is a glitch or a flash.
DISTURBED_SECONDS = 1.0  # A shorter cover or move is a bird or a gust.


@dataclass
class _Disturbed:
    since: int
    frames: deque[tuple[Capture, Tensor]] = field(default_factory=lambda: deque(maxlen=DISTURBED_FRAMES))


class Session:
    """With `replay`, the opening frames are searched too once they are learned, so their events come late."""

    def __init__(
        self,
        scene: LiveScene,
        options: Options,
        writer: EventWriter,
        *,
        replay: bool,
        warn: Callable[[str], None],
    ) -> None:
        self._scene, self._options, self._writer = scene, options, writer
        self._replay, self._warn = replay, warn
        self._bias = 2 * math.log(max(options.sensitivity, 1e-9))
        self._opening: list[Capture] | None = None if scene.is_learned else []
        self._detector: Detector | None = None
        self._tracker = Tracker(MIN_AREA, options.patience)
        self._ignored: np.ndarray | None = None
        self._latest: Capture | None = None
        self._interval, self._resized = 0.2, 0
        self._disturbed: _Disturbed | None = None
        self._lost = self._covered = False

    @property
    def is_learning(self) -> bool:
        """Whether the next step may take seconds."""
        return self._opening is not None and len(self._opening) + 1 >= OPENING_FRAMES

    @property
    def has_learned(self) -> bool:
        return self._scene.is_learned

    def step(self, item: Capture | Outage) -> list[Event]:
        with numerics():
            return self._lose(item) if isinstance(item, Outage) else self._take(item)

    def save_if_due(self) -> None:
        try:
            self._scene.save(if_due=True)
        except InputError as error:  # A full disk must not blind the camera.
            self._warn(str(error))

    def finish(self) -> list[Event]:
        """End the open events. A stream that was too short to learn from is searched now."""
        with numerics():
            short = self._replay and self._detector is None and len(self._opening or []) >= FEWEST_FRAMES
            return (self._learn() if short else []) + self._end_all()

    def save(self) -> None:
        self._scene.save()

    def _lose(self, outage: Outage) -> list[Event]:
        if self._lost:
            return []
        events, self._lost = self._end_all(), True
        return [*events, self._writer.camera("lost", self._latest.number + 1 if self._latest else 0, outage)]

    def _take(self, capture: Capture) -> list[Event]:
        events = []
        if self._lost:
            # The light may be quite another by now.
            self._lost, self._detector, self._disturbed = False, None, None
            events.append(self._writer.camera("back", capture.number, capture))
        if self._latest is None:
            self._check(capture.size)
        elif capture.size != self._latest.size:
            self._resized += 1
            if self._resized < RESIZED_FRAMES:
                return events
            check_sides(capture.size)
            events += self._end_all()
            events.append(self._moved(capture, "size"))
        else:
            interval = (capture.time - self._latest.time) / (capture.number - self._latest.number)
            # In logs, so that one long pause does not turn video into stills.
            self._interval *= min(max(interval, SHORTEST_INTERVAL) / self._interval, 4) ** 0.25
        self._latest, self._resized = capture, 0
        if self._opening is None:
            return events if capture.past else events + self._search(capture)
        self._opening.append(capture)
        if self._detector:
            events += self._search(capture)
        return events + (self._learn() if len(self._opening) >= OPENING_FRAMES else [])

    def _check(self, size: tuple[int, int]) -> None:
        check_sides(size)
        self._scene.check_size(size)
        if (ignore := self._options.ignore) is not None and ignore.shape != size:
            name = self._options.ignore_name
            raise InputError(f"{name} is {size_text(ignore.shape)} but the frames are {size_text(size)}")

    def _learn(self) -> list[Event]:
        assert self._opening
        captures = self._opening
        if not self._scene.fit(captures):  # The camera is still waking up, or being turned.
            del captures[: len(captures) // 2]
            return []
        searched, self._opening, self._ignored = self._detector is not None, None, None
        self._detector = Detector(self._scene.view.working, self._scene.view.match)
        unseen = [each for each in captures if self._replay and not searched and not each.past]
        return [event for each in unseen if self._opening is None for event in self._search(each)]

    def _search(self, capture: Capture) -> list[Event]:
        picture = self._scene.picture(capture)
        found = self._detect(capture, picture)
        if isinstance(found, Disturbance):
            return self._wait_out(found, capture, picture)
        self._disturbed = None
        return found

    def _detect(self, capture: Capture, picture: Tensor) -> list[Event] | Disturbance:
        scene, tracker = self._scene, self._tracker
        batch = cache(partial(scene.compare, picture))
        self._detector = self._detector or Detector(scene.background(batch()), scene.view.match)
        detection = self._detector.detect(picture, self._bias)
        if isinstance(detection, Disturbance):
            return detection
        logits = self._without_ignored(detection.logits[0, 0].cpu().numpy())
        if self._options.min_area is not None:
            tracker.min_area = self._options.min_area / scene.view.factor**2
        changes = tracker.step(
            logits,
            capture.number,
            self._interval,
            is_ghost=lambda blob: detection.is_ghost(blob.box),
            is_object=lambda blob: scene.confirms(batch(), blob, logits, self._bias),
            is_restless=lambda blob: detection.is_restless(blob.box),
        )
        held = [track.blob.box for track in tracker.tracks if track.is_clear]
        self._detector.learn(detection, held, changes.settled + changes.ghosts)
        if not self._covered and (changes.settled or scene.is_due(capture)):
            scene.update(batch(), capture, changes.settled)
            if scene.is_outdated and self._opening is None:
                self._opening = []
        return self._writer.objects(changes, capture, scene.view.factor)

    def _wait_out(self, disturbance: Disturbance, capture: Capture, picture: Tensor) -> list[Event]:
        """If the disturbance lasts, say what has happened and start from the new background."""
        disturbed = self._disturbed = self._disturbed or _Disturbed(capture.number)
        disturbed.frames.append((capture, picture))
        if len(disturbed.frames) < DISTURBED_FRAMES:
            return []
        batch = self._scene.compare(picture)
        recognised, covered = batch.alignment.recognised[0], disturbance is Disturbance.COVER
        elsewhere = recognised is False or (recognised is None and disturbance is Disturbance.VIEW)
        moved = elsewhere and not covered and not self._scene.shows_more(batch)
        if (moved or covered) and (capture.number - disturbed.since) * self._interval < DISTURBED_SECONDS:
            return []
        if moved:
            return [*self._end_all(), self._moved(capture, "view")]
        self._disturbed, was_covered, self._covered = None, self._covered, covered
        background = median_picture([picture[0] for _, picture in disturbed.frames])
        self._detector = Detector(background, self._scene.view.match)
        if covered:
            news = self._writer.camera("moved", capture.number, capture, cause="covered")
            return [] if was_covered else [*self._end_all(), news]
        first, _ = disturbed.frames[0]
        events = [self._writer.camera("back", first.number, first)] if was_covered else []
        # Whoever has set off a lamp is in these frames.
        for found in itertools.starmap(self._detect, disturbed.frames):
            events += [] if isinstance(found, Disturbance) else found
        return events

    def _moved(self, capture: Capture, cause: str) -> Event:
        self._opening, self._detector, self._disturbed, self._covered = [], None, None, False
        return self._writer.camera("moved", capture.number, capture, cause=cause)

    def _end_all(self) -> list[Event]:
        changes = self._tracker.clear()
        if not (changes.ended and self._latest):
            return []
        return self._writer.objects(changes, self._latest, self._scene.view.factor)

    def _without_ignored(self, logits: np.ndarray) -> np.ndarray:
        if self._options.ignore is None:
            return logits
        if self._ignored is None:
            mask = torch.from_numpy(self._options.ignore)[None].float()
            self._ignored = F.adaptive_avg_pool2d(mask, logits.shape)[0].numpy() > 0
        return np.where(self._ignored, -1, logits)
