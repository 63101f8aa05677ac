import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch.watching.tracking import Tracker


def follow(boxes, score=4.0, interval=0.2, patience=10, restless=False):
    """`boxes` has a list of (left, top, width, height) for each frame. Gives each event's two frames."""
    tracker, spans = Tracker(30, patience), {}
    for number, present in enumerate([*boxes, *[[]] * 80]):
        logits = np.full((100, 200), -5, np.float32)
        for left, top, width, height in present:
            logits[top : top + height, left : left + width] = score
        changes = tracker.step(logits, number, interval, is_restless=lambda _: restless)
        spans |= {track: [number] for track in changes.started}
        for track in changes.ended:
            spans[track].append(number)
    return list(spans.values())


def walking(lefts, top=40):
    return [[] if left is None else [(left, top, 10, 24)] for left in lefts]


@given(st.integers(1, 25), st.booleans())
def test_a_crossing_at_any_speed_is_one_event(speed, backwards):
    lefts = range(0, 190, speed)[:40][:: -1 if backwards else 1]
    [(start, end)] = follow(walking(lefts))
    assert start == 2 and len(lefts) < end <= len(lefts) + 15


@pytest.mark.parametrize(
    "lefts",
    [
        [*range(0, 60, 6), *[60] * 60, *range(60, 190, 6)],
        [*range(0, 60, 6), *[None] * 8, *range(108, 190, 6)],
        [*range(0, 60, 6), *[None] * 8, *range(60, 0, -6)],
        [*range(0, 100, 12), *range(100, 0, -12)],
    ],
    ids=["pauses", "passes behind something", "hides and turns back", "turns sharply"],
)
def test_an_object_stays_one_event(lefts):
    [(_, end)] = follow(walking(lefts))
    assert end > len(lefts)


def test_two_that_cross_are_two_events_to_the_end():
    both = [a + b for a, b in zip(walking(range(0, 190, 3)), walking(range(189, 0, -3), 46), strict=False)]
    assert [end > len(both) for _, end in follow(both)] == [True, True]


def test_an_object_that_breaks_in_two_is_one_event():
    broken = [[(left, 20, 12, 14), (left, 42, 12, 14)] for left in range(30, 90, 3)]
    assert len(follow([[(left, 20, 12, 36)] for left in range(0, 30, 3)] + broken)) == 1


def test_a_faint_blob_counts_only_if_it_goes_somewhere():
    assert len(follow(walking(range(0, 60, 2)), score=1.5)) == 1
    assert follow(walking([50, 54] * 20), score=1.5) == []
    assert follow([[(0, 40, width, 24)] for width in range(5, 90, 2)], score=1.5) == []


def test_one_frame_is_a_flicker_in_video_and_a_visit_among_stills():
    assert follow(walking([50])) == []
    assert follow(walking([50]), interval=60) == [[0, 1]]


@pytest.mark.parametrize(("interval", "frames"), [(0.2, 100), (0.04, 250)])
def test_an_object_that_stands_ends_after_its_patience(interval, frames):
    assert follow(walking([50] * (frames + 1)), interval=interval) == [[2, frames]]


def test_what_moves_on_the_spot_is_given_longer_but_not_for_ever():
    assert follow(walking([50] * 241), patience=4, restless=True) == [[2, 240]]


@given(st.integers(0, 10**6))
def test_every_start_has_one_later_end(seed):
    random = np.random.default_rng(seed)
    boxes = [random.integers(1, (190, 90, 40, 40), (random.integers(5), 4)).tolist() for _ in range(15)]
    assert all(len(span) == 2 and span[0] < span[1] for span in follow(boxes))
