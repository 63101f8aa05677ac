from itertools import count, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch.cli.streaming import in_batches, in_threads, pixel_count, read_ahead
from intrinsic_torch.io.picture import Picture


@given(st.lists(st.none() | st.integers()), st.integers(1, 4))
def test_order_is_kept(items, ahead):
    assert list(read_ahead(items, ahead)) == items
    assert [result.result() for _, result in in_threads(repr, items, 2, ahead)] == list(map(repr, items))


def test_only_a_few_items_are_made_ahead():
    endless = count()
    assert list(islice(read_ahead(endless, 3), 5)) == [0, 1, 2, 3, 4]
    assert next(endless) == 5 + 3


def test_a_readers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(read_ahead(1 / number for number in (1, 0)))


@given(st.lists(st.tuples(st.integers(1, 2), st.sampled_from(["uint8", "uint16"]))), st.integers(0, 9))
def test_batches_can_be_stacked_and_keep_to_their_size(kinds, most):
    pictures = [Picture(np.zeros((side, 2), dtype)) for side, dtype in kinds]
    batches = list(in_batches(range(len(kinds)), lambda number: [pictures[number]], most))
    assert [number for batch in batches for number in batch] == list(range(len(kinds)))
    for batch in batches:
        assert len({kinds[number] for number in batch}) == 1
        assert len(batch) == 1 or pixel_count(pictures[number] for number in batch) <= most
