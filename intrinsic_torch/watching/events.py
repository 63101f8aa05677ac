"""Events as users get them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from intrinsic_torch.io.captures import Capture, Outage
from intrinsic_torch.watching.tracking import Changes, Track


class Event(NamedTuple):
    fields: dict[str, Any]
    capture: Capture | None = None
    """For a start, the frame that shows it."""


class EventWriter:
    """Describes what happens at one `source`. Sources that share `ids` never use the same one."""

    def __init__(self, source: str, ids: Iterator[int]) -> None:
        self._source, self._ids = source, ids
        self._open: dict[Track, int] = {}

    def objects(self, changes: Changes, capture: Capture, factor: int) -> list[Event]:
        """The tracks are in pixels that are `factor` times the size of the frame's."""
        events = []
        for track in changes.ended:
            events.append(Event(self._object("end", self._open.pop(track), track, capture, factor)))
        for track in changes.started:
            self._open[track] = next(self._ids)
            events.append(Event(self._object("start", self._open[track], track, capture, factor), capture))
        return events

    def camera(self, kind: str, number: int, moment: Capture | Outage, **more: str) -> Event:
        return Event({"event": kind, **self._when(number, moment), **more})

    def _object(self, kind: str, name: int, track: Track, capture: Capture, factor: int) -> dict[str, Any]:
        limits = np.array(capture.size[::-1])
        near, far = (track.blob.box * factor).round().reshape(2, 2)
        near = near.clip(0, limits - 1)
        box = [int(each) for each in (*near, *(far.clip(near + 1, limits) - near))]
        return {"event": kind, "id": name, **self._when(capture.number, capture), "box": box}

    def _when(self, number: int, moment: Capture | Outage) -> dict[str, Any]:
        clock = datetime.fromtimestamp(moment.clock, UTC).isoformat(timespec="seconds")
        return {"source": self._source, "frame": number, "time": round(moment.time, 3), "clock": clock}
