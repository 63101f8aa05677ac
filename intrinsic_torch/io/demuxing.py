"""Opening a video's container, and what one pass over its packets tells without decoding them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from statistics import median_low
from typing import Any

import av
import av.logging
from av.format import Flags

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.names import utf8_name
from intrinsic_torch.io.timeline import PacketTimes, find_shifts, frame_gaps

MAX_FRAME_PIXELS = 40_000_000
"""Room for 8K. A decoder holds many frames at once, so this is far below the limit for one image."""
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
MATROSKA = "matroska,webm"
TRANSPORT_PACKETS = (188, 192, 204)  # Their sizes in bytes.


@dataclass(frozen=True)
class Probe:
    stored: int
    shown: int
    """Of the stored frames: a trimmed file hides some."""
    shifts: dict[int, int]
    """See `find_shifts`."""
    step: int | None
    """The usual ticks from one frame to the next."""
    even: bool
    """Whether the frames come at one rate, give or take rounding."""
    sound_start: Fraction | None
    """In seconds."""
    hidden_sound: Fraction
    """The seconds that a trimmed file hides before that."""
    whole: bool


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    """The container of a local file. A playlist or a name that looks like a URL never reaches the network."""
    with utf8_name(path) as name:
        try:
            options = {"protocol_whitelist": "file", **DECODER_OPTIONS}
            container = av.open(name, options=options, **LENIENT_TAGS)
        except av.FFmpegError as error:
            raise InputError(f"{path}: cannot read it as a video: {error.strerror}") from error
        with container:
            yield container


def video_stream(container: Any, path: Path | str) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise InputError(f"{path}: it holds no video that can be decoded")
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{path}: too large: its frames are {width}×{height}, "
            f"and the limit for video is {MAX_FRAME_PIXELS // 10**6} megapixels"
        )
    return stream


def packets(container: Any, *streams: Any) -> Iterator[Any]:
    """The streams' packets, up to the end or to damage that cannot be passed. Empty ones flush at the end."""
    try:
        yield from container.demux(*streams)
    except IndexError:  # PyAV, at the very end, if a stream began in mid-file.
        return
    except av.FFmpegError:
        for stream in streams:
            flush: Any = av.Packet()
            flush.stream, flush.is_corrupt = stream, True
            yield flush


def probe(path: Path) -> Probe:
    with _logged_errors() as errors, open_video(path) as container:
        stream = video_stream(container, path)
        stamps: list[PacketTimes] = []
        sound_starts: dict[int, Fraction] = {}
        stored = hidden = 0
        hidden_sound = Fraction(0)
        broken_off = False
        for packet in packets(container, stream, *container.streams.audio):
            if not packet.size:
                broken_off |= packet.is_corrupt
                continue
            broken_off = packet.is_corrupt
            time = packet.dts if packet.pts is None else packet.pts
            is_picture = packet.stream.index == stream.index
            if time is not None and not packet.is_discard:
                if is_picture:
                    stamps.append(PacketTimes(stored, time, packet.dts, packet.duration or 0))
                elif packet.stream.index not in sound_starts:
                    sound_starts[packet.stream.index] = time * packet.time_base
            elif time is not None and not is_picture:
                hidden_sound = max(hidden_sound, -time * packet.time_base)
            stored += is_picture
            hidden += is_picture and packet.is_discard
        if container.format.name == "mpegts":
            broken_off |= all(container.size % size for size in TRANSPORT_PACKETS)
        broken_off |= any(
            _indexed_end(each) > container.size > 0 for each in (stream, *container.streams.audio)
        )
        gaps = frame_gaps(stamps)
        may_jump = container.format.flags & Flags.ts_discont.value
        # Matroska's reader steps over damage, and ends quietly in mid-file. Only its log tells.
        stepped_over = any(name == MATROSKA for _, name, _ in errors)
        return Probe(
            stored=stored,
            shown=stored - hidden,
            shifts=find_shifts(stamps, float(1 / stream.time_base) if may_jump else None),
            step=median_low(gaps) if gaps else None,
            even=not gaps or max(gaps) < 1.2 * min(gaps),
            sound_start=min(sound_starts.values(), default=None),
            hidden_sound=hidden_sound,
            whole=not (
                broken_off or stepped_over or (stored < stream.frames and _ends_early(stream, stamps))
            ),
        )


def _indexed_end(stream: Any) -> int:
    """The byte up to which the file's own index places the stream."""
    entries = stream.index_entries
    return entries[-1].pos + entries[-1].size if len(entries) else 0


def _ends_early(stream: Any, stamps: list[PacketTimes]) -> bool:
    """Whether the frames stop short of the stated length. Trimming lowers only their count."""
    # An AVI file counts its ticks as frames, and its reader scales the duration to the bytes that are left.
    length = stream.frames if stream.container.format.name == "avi" else stream.duration or 0
    end = max((stamp.pts + stamp.duration for stamp in stamps), default=0)
    return (stream.start_time or 0) + length - end > 2 * median_low(frame_gaps(stamps) or [1])


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    level, skips_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as errors:
            yield errors
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips_repeats)
