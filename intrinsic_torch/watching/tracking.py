"""Following blobs from frame to frame, and deciding which are objects.

Any blob continues a track, but a track starts an event only on strong or moving ones. So an object that is
hard to see for a while stays one event, and a flicker of the mask is none.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from intrinsic_torch.watching.blobs import Blob, centre, find_blobs, merged, share_inside, sides

SMALLEST_BLOB = 12
FEWEST_SIGHTINGS = 3
LASTING_SIGHTINGS, LASTING_SCORE = 15, 1.7
WEAK_SCORE, EVIDENCE = 2.0, 3.0  # Scores above the first add up to the second for an object that stands.
MOVING_SCORE, CLEAR_SCORE = 1.0, 2.7
SPARSE_INTERVAL = 1.5  # Seconds between stills, beyond which a passer-by may be in only one.
SHORTEST_GAP, LONGEST_GAP_SECONDS = 12, 3.0  # How long an object may be unseen: frames, and a limit in time.
FEWEST_STANDING_FRAMES = 100
RESTLESS_PATIENCE = (
    12  # What moves on the spot, such as a person or a flag, is given this many times as long.
)


@dataclass(eq=False)
class Track:
    blob: Blob
    """As it was last seen."""
    seen_at: int
    origin: np.ndarray
    anchor: np.ndarray
    """The box in which it has stood since `moved_at`."""
    moved_at: int
    still_since: int
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    sightings: int = 0
    misses: int = 0
    evidence: float = 0.0
    mean_score: float = 0.0
    mean_area: float = 0.0
    path: float = 0.0
    swelling: float = 1.0
    started: bool = False
    was_clear: bool = False

    @property
    def is_clear(self) -> bool:
        """Whether it has shown itself to be an object beyond doubt, and is still the same one."""
        same = self.blob.area < 2 * self.mean_area and self.blob.score > MOVING_SCORE
        return self.was_clear and same and not self.misses

    def predicted(self, number: int) -> np.ndarray:
        return self.blob.box + np.tile(self.velocity * (number - self.seen_at), 2)

    def distance(self, blob: Blob, number: int) -> float:
        """How badly `blob` continues the track. Beyond 1 it is something else."""
        box, predicted = self.blob.box, self.predicted(number)
        size = (np.sqrt(sides(box).prod()) + np.sqrt(sides(blob.box).prod())) / 2
        growth = abs(math.log(blob.area / self.mean_area))
        fading = max(0, 1 - blob.score / self.mean_score)
        if self.sightings == 1:  # Its speed is not known yet.
            reach = size * (1 + 3 * max(0, 1 - growth))
        else:
            reach = size + 0.3 * np.hypot(*self.velocity) * min(number - self.seen_at, 5)
        offset = np.hypot(*(centre(blob.box) - centre(predicted))) / reach
        overlap = max(share_inside(predicted, blob.box), share_inside(blob.box, predicted))
        offset = min(offset, 1.1 - overlap)
        if self.started:  # It may have stopped, or turned, where it was last seen.
            offset = min(offset, 0.3 + 0.5 * np.hypot(*(centre(blob.box) - centre(box))) / size)
        return offset + 0.2 * min(growth, 3) + 0.7 * fading

    def see(self, blob: Blob, number: int) -> None:
        if self.sightings:
            self.swelling = float(sides(blob.box).prod() / sides(self.blob.box).prod())
            step = centre(blob.box) - centre(self.blob.box)
            self.velocity += (step / (number - self.seen_at) - self.velocity) * max(1 / self.sightings, 0.3)
            self.path += float(np.hypot(*step))
        self.blob, self.seen_at, self.misses = blob, number, 0
        self.sightings += 1
        rate = max(1 / self.sightings, 0.1)
        self.mean_score += (blob.score - self.mean_score) * rate
        self.mean_area += (blob.area - self.mean_area) * rate
        self.evidence = max(0, self.evidence + blob.score - WEAK_SCORE)
        if _travel(self.anchor, blob.box) > 0.25:
            self.anchor, self.moved_at = blob.box, number

    def is_moving(self) -> bool:
        """Whether it has gone somewhere, rather than to and fro."""
        distance = np.hypot(*(centre(self.blob.box) - centre(self.origin)))
        return self.sightings > 4 and _travel(self.origin, self.blob.box) > 0.7 and distance > 0.7 * self.path


@dataclass
class Changes:
    started: list[Track] = field(default_factory=list)
    ended: list[Track] = field(default_factory=list)
    settled: list[np.ndarray] = field(default_factory=list)
    """The boxes of what has stood for so long that it is background now."""
    ghosts: list[np.ndarray] = field(default_factory=list)


class Tracker:
    """An object covers `min_area` pixels or more, and ends once it has stood for `patience` seconds."""

    def __init__(self, min_area: float, patience: float) -> None:
        self.min_area, self.patience = min_area, patience
        self.tracks: list[Track] = []

    def step(
        self,
        logits: np.ndarray,
        number: int,
        interval: float,
        is_ghost: Callable[[Blob], bool] = lambda _: False,
        is_object: Callable[[Blob], bool] = lambda _: True,
        is_restless: Callable[[Blob], bool] = lambda _: False,
    ) -> Changes:
        """Take frame `number`, whose (h, w) `logits` are positive on the foreground.

        Frames are `interval` seconds apart. Ghosts are not followed, and `is_object` may refuse a start.
        """
        blobs = find_blobs(logits, min(SMALLEST_BLOB, self.min_area))
        arrived = [each.predicted(number) for each in self.tracks if _travel(each.origin, each.blob.box) > 1]
        ghosts = [
            each for each in blobs if not any(_holds(box, each.box) for box in arrived) and is_ghost(each)
        ]
        self._associate([each for each in blobs if each not in ghosts], number)
        changes, kept = Changes(ghosts=[each.box for each in ghosts]), []
        for track in self.tracks:
            if track.started and not track.misses and is_restless(track.blob):
                track.still_since = number
            settled = self._has_settled(track, number, interval)
            if settled or self._is_gone(track, number, interval):
                changes.settled += [track.blob.box] * settled
                changes.ended += [track] * track.started
                continue
            if not track.started and self._is_confirmed(track, interval) and is_object(track.blob):
                track.started, track.was_clear = True, track.mean_score > CLEAR_SCORE
                changes.started.append(track)
            if track.started and not track.was_clear:  # No shadow is so quick.
                quick = np.hypot(*track.velocity) > 0.2 * sides(track.blob.box).min()
                track.was_clear = quick and track.is_moving()
            kept.append(track)
        self.tracks = kept
        return changes

    def clear(self) -> Changes:
        ended, self.tracks = [track for track in self.tracks if track.started], []
        return Changes(ended=ended)

    def _associate(self, blobs: list[Blob], number: int) -> None:
        parts: dict[Track, list[Blob]] = {}
        started = [track for track in self.tracks if track.started]
        blobs = _match(started, blobs, number, parts)
        blobs = [blob for blob in blobs if not _join(blob, parts, number)]
        blobs = _match([track for track in self.tracks if not track.started], blobs, number, parts)
        blobs = [blob for blob in blobs if not _join(blob, parts, number)]
        whole = {track: merged(found) for track, found in parts.items()}
        for track in self.tracks:
            if track in whole:
                continue
            track.misses += 1
            box = track.predicted(number)
            # Two objects that meet are one blob until they part.
            hosts = [each for other, each in whole.items() if other.started and _holds(each.box, box)]
            if track.started and hosts:
                inwards = (hosts[0].box[:2] - box[:2]).clip(min=0) + (hosts[0].box[2:] - box[2:]).clip(max=0)
                track.blob = Blob(box + np.tile(inwards, 2), track.blob.area, track.blob.score)
                track.seen_at, track.misses = number, 0
        for blob in blobs:
            self.tracks.append(track := Track(blob, number, blob.box, blob.box, number, number))
            whole[track] = blob
        for track, blob in whole.items():
            track.see(blob, number)

    def _has_settled(self, track: Track, number: int, interval: float) -> bool:
        stood, still = number - track.moved_at, number - max(track.moved_at, track.still_since)
        long_enough = max(still, stood / RESTLESS_PATIENCE) >= self.patience / interval
        return not track.misses and stood >= FEWEST_STANDING_FRAMES and long_enough

    def _is_confirmed(self, track: Track, interval: float) -> bool:
        if track.misses or track.blob.area < self.min_area:
            return False
        others = (each for each in self.tracks if each.started and not each.misses)
        if any(_holds(each.blob.box, track.blob.box) for each in others):  # It may be a limb or a bag.
            return False
        if not 0.6 < track.swelling < 1.5 and track.evidence < 4 * EVIDENCE:  # Its box is not to be trusted.
            return False
        if interval >= SPARSE_INTERVAL and track.blob.score > CLEAR_SCORE:
            return True
        strong = track.evidence >= EVIDENCE and track.sightings >= FEWEST_SIGHTINGS
        lasting = track.sightings >= LASTING_SIGHTINGS and track.mean_score >= LASTING_SCORE
        return strong or lasting or (track.mean_score >= MOVING_SCORE and track.is_moving())

    @staticmethod
    def _is_gone(track: Track, number: int, interval: float) -> bool:
        if not track.started or interval >= SPARSE_INTERVAL:
            return track.misses > min(2, track.sightings - 1)
        # A slow object takes long to pass behind something of its own size.
        passing = 1.5 * sides(track.blob.box).max() / (np.hypot(*track.velocity) + 1e-3)
        waited = number - track.seen_at
        return track.misses >= SHORTEST_GAP and waited >= min(passing, LONGEST_GAP_SECONDS / interval)


def _match(tracks: list[Track], blobs: list[Blob], number: int, parts: dict[Track, list[Blob]]) -> list[Blob]:
    """Give each track its nearest blob, the closest pair first. Returns the blobs that are left."""
    pairs = [
        (track.distance(blob, number), index, track) for track in tracks for index, blob in enumerate(blobs)
    ]
    left = dict(enumerate(blobs))
    for distance, index, track in sorted(pairs, key=lambda pair: pair[0]):
        if distance < 1 and index in left and track not in parts:
            parts[track] = [left.pop(index)]
    return list(left.values())


def _join(blob: Blob, parts: dict[Track, list[Blob]], number: int) -> bool:
    """Add `blob` to the object of which it is a fragment, if there is one."""
    for track, found in parts.items():
        if max(share_inside(blob.box, box) for box in (track.predicted(number), found[0].box)) < 0.5:
            continue
        whole = merged([*found, blob])
        if sides(whole.box).prod() < 3.5 * max(whole.area, track.mean_area):
            found.append(blob)
            return True
    return False


def _holds(outer: np.ndarray, inner: np.ndarray) -> bool:
    return share_inside(inner, outer) > 0.5


def _travel(before: np.ndarray, after: np.ndarray) -> float:
    """How far a box has moved, in its own sizes. Both edges must move, so growing does not count."""
    near, far = (after - before).reshape(2, 2)
    shift = np.where(near * far > 0, np.minimum(abs(near), abs(far)), 0)
    return float((shift / np.maximum((sides(before) + sides(after)) / 2, 8)).max())
