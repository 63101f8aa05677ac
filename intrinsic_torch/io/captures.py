"""What a source hands to `watch`: its frames, and news of its connection."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Capture:
    """One frame. Its pixels are made only when asked for, so a frame that is dropped costs little."""

    number: int
    time: float
    """Seconds from the stream's start."""
    clock: float
    """When it arrived, in seconds since 1970."""
    size: tuple[int, int]
    read: Callable[[int], Any]
    """The pixels: this many times smaller each way where the source can do that cheaply, or else whole."""
    past: bool = False
    """Whether it was taken before the watch began. Such a frame is learned from, and makes no event."""


def in_memory(pixels: Any) -> Callable[[int], Any]:
    """The `read` of a frame that is decoded already."""
    return lambda _: pixels


@dataclass(frozen=True, eq=False)
class Outage:
    """The source has stopped giving frames for now."""

    time: float
    clock: float
    cause: str
