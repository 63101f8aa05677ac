"""Chains of FFmpeg's filters."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import av.filter


def chain(like: Any, time_base: Fraction, **filters: str) -> Any:
    """A graph that passes frames such as `like` through `filters`, each given as name=arguments."""
    graph = av.filter.Graph()
    if isinstance(like, av.AudioFrame):
        source = graph.add_abuffer(
            sample_rate=like.sample_rate, format=like.format, layout=like.layout, time_base=time_base
        )
        sink = graph.add("abuffersink")
    else:
        source = graph.add_buffer(
            width=like.width, height=like.height, format=like.format, time_base=time_base
        )
        sink = graph.add("buffersink")
    graph.link_nodes(source, *(graph.add(*each) for each in filters.items()), sink).configure()
    return graph


def converted_by_field(frame: Any, format: str, *options: str) -> Any:
    """An interlaced frame in another pixel format. PyAV's reformatter may blend its fields' colours."""
    graph = chain(frame, Fraction(1), scale=":".join([*options, "interl=1"]), format=format)
    graph.push(frame)
    return graph.pull()


def ready_frames(graph: Any) -> Iterator[Any]:
    """What a filter graph can give without further input."""
    while True:
        try:
            frame = graph.pull()
        except (BlockingIOError, EOFError):
            return
        yield frame
