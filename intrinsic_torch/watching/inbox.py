"""The frames that wait between a source's thread and its session's."""

import time
from collections import deque
from collections.abc import Iterator
from threading import Condition

from intrinsic_torch.io.captures import Capture, Outage

LONGEST_WAIT = 0.3  # Seconds. It rides out a network's jitter.
MOST_WAITING, READ_AHEAD = 12, 2


class Inbox:
    """A queue that makes its source wait, or if it is `lossy`, drops the frames that have waited too long."""

    def __init__(self, lossy: bool) -> None:
        self._lossy, self._changed = lossy, Condition()
        self._items: deque[tuple[float, Capture | Outage]] = deque()
        self._ended = False
        self._error: Exception | None = None

    def put(self, item: Capture | Outage) -> bool:
        """False once the inbox has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self._lossy or self._ended or len(self._items) < READ_AHEAD)
            if not self._ended:
                self._items.append((time.monotonic(), item))
                self._drop_stale()
                self._changed.notify_all()
            return not self._ended

    def end(self, error: Exception | None = None, *, discard: bool = False) -> None:
        """What waits is still handed over, unless `discard`, and then `error` is raised."""
        with self._changed:
            if not self._ended:
                self._ended, self._error = True, error
            if discard:
                self._items.clear()
            self._changed.notify_all()

    def __iter__(self) -> Iterator[tuple[float, Capture | Outage]]:
        """Each item, after the monotonic time of its arrival."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._ended)
                if not self._items:
                    break
                self._drop_stale()
                entry = self._items.popleft()
                self._changed.notify_all()
            yield entry
        if self._error:
            raise self._error

    def _drop_stale(self) -> None:
        """The newest frame stays, however old, and so does every outage."""
        frames = [entry for entry in self._items if self._lossy and isinstance(entry[1], Capture)]
        for index, entry in enumerate(frames[:-1]):
            if len(frames) - index > MOST_WAITING or time.monotonic() - entry[0] > LONGEST_WAIT:
                self._items.remove(entry)
