"""A video's timestamps as a player follows them: where the clock jumps, the pictures just go on."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

LONGEST_PAUSE = 10
"""In a broadcast stream, a gap of more seconds than this, and as many frames, is a jump of the clock."""


class PacketTimes(NamedTuple):
    """When a packet is shown and decoded, in ticks."""

    number: int
    pts: int
    dts: int | None
    duration: int


def frame_gaps(stamps: Sequence[PacketTimes]) -> list[int]:
    """The times between frames, wherever the clock runs forwards."""
    times = [stamp.dts for stamp in stamps if stamp.dts is not None]
    return [later - earlier for earlier, later in pairwise(times) if later > earlier]


def find_shifts(stamps: Sequence[PacketTimes], second: float | None) -> dict[int, int]:
    """The ticks to add from each packet on at which the clock jumps, by the packet's number.

    `second` is the ticks in a second, for formats whose clock may also jump forwards.

    >>> find_shifts([PacketTimes(n, time, time, 4) for n, time in enumerate([20, 24, 28, 0, 4])], None)
    {3: 32}
    """
    step = median_low(frame_gaps(stamps) or [1])
    longest = float("inf") if second is None else LONGEST_PAUSE * max(second, step)
    shifts: dict[int, int] = {}
    shift, previous, end = 0, None, stamps[0].pts if stamps else 0
    for stamp in stamps:
        if stamp.dts is not None:
            gap = 0 if previous is None else stamp.dts - previous
            if gap > longest or (gap < -step and stamp.pts + shift < end - step):
                shifts[stamp.number] = shift = end - stamp.pts
            previous = stamp.dts
        end = max(end, stamp.pts + shift + (stamp.duration or step))
    return shifts
