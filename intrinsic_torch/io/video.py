"""Reading a video's frames through PyAV: upright, with their timestamps, one at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.formats import MAX_PIXELS
from intrinsic_torch.io.frames import SAMPLES, Frame, Skip
from intrinsic_torch.io.names import utf8_name
from intrinsic_torch.io.picture import Picture

DEFAULT_RATE = Fraction(25)


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    """The container of a local file. A playlist or a name that looks like a URL never reaches the network."""
    with utf8_name(path) as name:
        try:
            options = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS)}
            container = av.open(name, options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            raise InputError(f"{path}: cannot read it as a video: {error.strerror}") from error
        with container:
            yield container


class Video:
    """A video file as footage. Frames are RGB, in 16 bits if the file has more than eight."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_video(path) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"{path}: it holds no video that can be decoded")
            self.rate: Fraction = stream.average_rate or stream.guessed_rate or DEFAULT_RATE
            self.time_base: Fraction = stream.time_base
            self.pixel_aspect: Fraction = stream.sample_aspect_ratio or Fraction(1)
            self.metadata: dict[str, str] = dict(container.metadata)
            self._count, end = 0, 0
            for packet in filter(lambda each: each.size, _packets(container, stream)):
                self._count, end = self._count + 1, max(end, packet.pts or packet.dts or 0)
            missing = ((stream.start_time or 0) + (stream.duration or 0) - end) * stream.time_base
            self._cut_short = self._count < stream.frames and missing > 3 / self.rate + 1
        decoded = list(islice(self._decode(lambda _: None), SAMPLES))
        if not decoded:
            raise InputError(f"{path}: none of its frames can be decoded")
        first = decoded[0]
        self.deep = first.format.components[0].bits > 8
        self.colour_tags = {name: getattr(first, name) for name in ("color_primaries", "color_trc")}
        self._turns = round(first.rotation / 90)
        if self._turns % 2:
            self.pixel_aspect = 1 / self.pixel_aspect
        self._reformatter = VideoReformatter()
        self.size = self._frame(first, 0).size
        self.samples = [
            frame for frame in map(self._frame, decoded, range(SAMPLES)) if frame.size == self.size
        ]

    def __len__(self) -> int:
        return self._count

    def frames(self, skip: Skip, wanted: Callable[[int], bool] = lambda _: True) -> Iterator[Frame]:
        for number, decoded in enumerate(self._decode(skip)):
            if wanted(number):
                frame = self._frame(decoded, number)
                if frame.has_size(self.size, f"{self.path}, frame {number + 1}", skip):
                    yield frame
        if self._cut_short:
            skip(f"{self.path}: the file is cut short, and what follows frame {self._count} is missing")

    def _decode(self, skip: Skip) -> Iterator[Any]:
        with open_video(self.path) as container:
            stream = container.streams.best("video")
            stream.thread_type = "AUTO"
            for number, packet in enumerate(_packets(container, stream), 1):
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError:
                    skip(f"{self.path}, near frame {number}: damaged")

    def _frame(self, decoded: Any, number: int) -> Frame:
        pixels = self._reformatter.reformat(decoded, format="rgb48le" if self.deep else "rgb24").to_ndarray()
        return Frame(Picture(np.rot90(pixels, self._turns)), number, decoded.pts, decoded.duration or 0)


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """A stream's packets, up to the end or to damage that the container cannot pass; the last one flushes."""
    try:
        yield from container.demux(stream)
    except av.InvalidDataError:
        yield av.Packet()
