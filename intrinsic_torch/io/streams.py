"""The frames of a file, a pipe or a network camera, decoded as they come."""

import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

import av
import numpy as np
from av.format import Flags
from av.video.reformatter import VideoReformatter

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.captures import Capture, Outage
from intrinsic_torch.io.demuxing import DECODER_OPTIONS, LENIENT_TAGS, probe, video_stream
from intrinsic_torch.io.names import utf8_name
from intrinsic_torch.io.picture import upright
from intrinsic_torch.io.sources import Source
from intrinsic_torch.io.video import DEFAULT_RATE, UNSPECIFIED, assumed_matrix, display_orientation

STALL_SECONDS = 10.0
FIRST_RETRY, LONGEST_RETRY = 0.5, 15.0
SNAPSHOT_SECONDS = 0.5
_PROMPT = {"analyzeduration": "500000", "fpsprobesize": "2", "fflags": "-genpts", **DECODER_OPTIONS}
# Over UDP, lost packets smear the picture. No playlist may lead to a local file.
_NETWORK = {"rtsp_transport": "tcp", "protocol_whitelist": "rtsp,rtsps,rtp,rtmp,http,https,tcp,tls,crypto"}

# FFmpeg's log quotes URLs whole.
logging.getLogger("libav").addHandler(logging.NullHandler())
logging.getLogger("libav").propagate = False


def recorded_frames(source: Source) -> Iterator[Capture]:
    """Every frame of a file or a pipe. If it is cut short, that is raised after the last one."""
    count, scaler = 0, _Scaler(source)
    with utf8_name(source.path or "") as path:
        try:
            name, options = path if source.path else "fd:", {"protocol_whitelist": "file,fd", **_PROMPT}
            with av.open(name, options=options, **LENIENT_TAGS) as container:
                for frame, moment in _decoded(container, source):
                    yield scaler.capture(frame, count, moment)
                    count += 1
        except av.FFmpegError as error:
            where = f"after frame {count}" if count else "as a video"
            raise InputError(f"{source.label}: cannot read it {where}: {error.strerror}") from error
    is_file = source.path and source.path.is_file()
    if not count:
        hint = "" if is_file else "; a pipe takes MPEG-TS or Matroska, but not most MP4 files"
        raise InputError(f"{source.label}: none of its frames can be decoded{hint}")
    if source.path and is_file and not probe(source.path).whole:
        raise InputError(
            f"{source.path}: the file is cut short or damaged, and only {count} frames can be read"
        )


def live_frames(source: Source, stop: Event) -> Iterator[Capture | Outage]:
    """A camera's frames until `stop`, timed as they arrive. It connects again and again, with back-off."""
    numbers, scaler, began, delay = itertools.count(), _Scaler(source), 0.0, FIRST_RETRY
    while not stop.is_set():
        connected, count, cause, is_picture = time.monotonic(), 0, "the stream ended", False
        try:
            with av.open(
                source.url, options=_NETWORK | _PROMPT, timeout=STALL_SECONDS, **LENIENT_TAGS
            ) as container:
                is_picture = container.format.name == "image2" or container.format.name.endswith("_pipe")
                for frame in _paced(container, source, stop):
                    began, count = began or time.monotonic(), count + 1
                    yield scaler.capture(frame, next(numbers), time.monotonic() - began)
        except (av.error.ExitError, TimeoutError):
            cause = f"no picture for {STALL_SECONDS:g} s"
        except av.FFmpegError as error:  # Only its `strerror` is free of the URL.
            cause = str(error.strerror)
        except InputError as error:
            cause = str(error).removeprefix(f"{source.label}: ")
        if is_picture and count == 1:
            stop.wait(SNAPSHOT_SECONDS)
            continue
        if count and time.monotonic() - connected > 2 * delay:
            delay = FIRST_RETRY
        if not stop.is_set():
            yield Outage(time.monotonic() - began if began else 0.0, time.time(), cause)
        stop.wait(delay)
        delay = min(2 * delay, LONGEST_RETRY)


def _paced(container: Any, source: Source, stop: Event) -> Iterator[Any]:
    """Sound frames. A playlist or a served file comes in bursts, so it is slowed to its own rate."""
    in_bursts, began = container.format.name == "hls" or bool(container.duration), time.monotonic()
    # Joined between key frames, HEVC shows grey smears until the next.
    whole = video_stream(container, source.label).codec_context.name != "hevc"
    for frame, moment in _decoded(container, source, STALL_SECONDS):
        if stop.wait(min(began + moment - time.monotonic(), 1) if in_bursts else 0):
            return
        whole |= frame.key_frame
        if whole and not frame.is_corrupt:
            yield frame


def _decoded(container: Any, source: Source, stall: float = float("inf")) -> Iterator[tuple[Any, float]]:
    """The frames and their times, which start at zero and run on where the stream's clock goes back."""
    stream = video_stream(container, source.label)
    stream.codec_context.options = dict(DECODER_OPTIONS)
    is_raw = bool(container.format.flags & Flags.no_timestamps.value)
    rate = (stream.codec_context.framerate if is_raw else stream.guessed_rate) or DEFAULT_RATE
    step, previous, seen = rate.denominator / rate.numerator, None, time.monotonic()
    moment: float = -step
    for frame in _frames(container, stream):
        # Sound or damaged packets keep a connection busy, and a read that times out may flush a last frame.
        if time.monotonic() - seen > stall:
            raise TimeoutError
        if frame is None:
            continue
        stamp = None if is_raw else frame.time
        moment += (
            stamp - previous if stamp is not None and previous is not None and stamp > previous else step
        )
        previous = stamp
        yield frame, moment
        seen = time.monotonic()


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    """The stream's frames, and None for each packet that gives none."""
    with suppress(IndexError):  # PyAV, at the very end, if a stream began in mid-file.
        for packet in container.demux():
            frames = []
            if packet.stream.index == stream.index and packet.size:
                with suppress(av.FFmpegError):
                    frames = stream.decode(packet)
            yield from frames or [None]
    with suppress(av.FFmpegError):
        yield from stream.decode(None)


class _Scaler:
    """Shrinks while it converts to RGB, which costs a fifth of converting first."""

    def __init__(self, source: Source) -> None:
        self._label, self._orientation = source.label, 0
        self._reformatters: defaultdict[int, VideoReformatter] = defaultdict(VideoReformatter)

    def capture(self, frame: Any, number: int, moment: float) -> Capture:
        # Only once: a frame whose side data has been read waits for the garbage collector.
        self._orientation = self._orientation or display_orientation(frame, self._label)
        size = (frame.width, frame.height) if self._orientation >= 5 else (frame.height, frame.width)
        return Capture(number, moment, time.time(), size, partial(self._pixels, frame))

    def _pixels(self, frame: Any, factor: int) -> np.ndarray:
        if frame.colorspace == UNSPECIFIED:
            frame.colorspace = assumed_matrix(frame.height, frame.width)
        width, height = -(-frame.width // factor), -(-frame.height // factor)
        kind = "rgb48le" if frame.format.components[0].bits > 8 else "rgb24"
        scaled = self._reformatters[factor].reformat(
            frame, width, height, kind, interpolation="AREA", threads=1
        )
        return upright(scaled.to_ndarray(), self._orientation)
