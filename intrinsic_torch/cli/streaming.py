"""Overlap the steps of a stream of files or frames, with only a few of them in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby, islice, repeat
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from intrinsic_torch.io.picture import Picture

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = 1, ahead: int = 1
) -> Iterator[tuple[Item, Future[Result]]]:
    """Each item with its future result, in order, with so many later ones already under way.

    >>> [result.result() for _, result in in_threads(abs, [-1, -2, -3], threads=2)]
    [1, 2, 3]
    """
    pending: deque[tuple[Item, Future[Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append((item, pool.submit(function, item)))
            if len(pending) > ahead:
                yield pending.popleft()
        while pending:
            yield pending.popleft()


def read_ahead(items: Iterable[Item], ahead: int = 3) -> Iterator[Item]:
    """The same items, made in another thread before they are needed."""
    for _, future in in_threads(lambda rest: list(islice(rest, 1)), repeat(iter(items)), ahead=ahead):
        if not (made := future.result()):
            return
        yield made[0]


def in_batches(
    items: Iterable[Item], pictures: Callable[[Item], Sequence["Picture"]], most_pixels: int
) -> Iterator[list[Item]]:
    """Runs of items whose pictures have the same shapes and types, and so can be stacked."""
    for _, run in groupby(items, lambda item: [(p.pixels.shape, p.pixels.dtype) for p in pictures(item)]):
        for first in run:
            yield [first, *islice(run, max(most_pixels // pixel_count(pictures(first)) - 1, 0))]  # noqa: B031


def pixel_count(pictures: Iterable["Picture"]) -> int:
    return sum(picture.pixels.shape[0] * picture.pixels.shape[1] for picture in pictures)


@contextmanager
def sharing_cores(most_workers: int) -> Iterator[int]:
    """Give each worker thread its share of the cores, and say how many workers the cores can take.

    Small operations use a core each better than they share, and torch's idle threads spin.
    """
    import torch

    cores = torch.get_num_threads()
    workers = min(cores, most_workers)
    torch.set_num_threads(cores // workers)
    try:
        yield workers
    finally:
        torch.set_num_threads(cores)
