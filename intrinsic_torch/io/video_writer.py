"""Writing a video, whole or not at all, with the timestamps and the sound of its source."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import atomic_write
from intrinsic_torch.io.frames import Frame
from intrinsic_torch.io.picture import convert_depth
from intrinsic_torch.io.video import Video, open_video

CONTAINERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".avi": "avi",
    ".ts": "mpegts",
}
# Without B-frames, every container takes the source's timestamps as they are.
H264 = ("libx264", {"crf": "18", "preset": "superfast", "bf": "0"})
VP9 = ("libvpx-vp9", {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "8"})
BT709 = 1  # FFmpeg's number for this colour matrix.


def is_video_name(path: Path) -> bool:
    return path.suffix.lower() in CONTAINERS


@contextmanager
def write_video(
    path: Path, size: tuple[int, int], source: Video | None, rate: Fraction
) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that appends a frame. Frames without timestamps follow each other at `rate`."""
    kind = CONTAINERS[path.suffix.lower()]
    with atomic_write(path) as temporary, temporary.open("wb") as file, ExitStack() as stack:
        output = av.open(file, "w", format=kind)
        try:
            pictures = _PictureTrack(output, size, source, rate)
            sound = _Sound(output, stack.enter_context(open_video(source.path))) if source else None

            def append(frame: Frame) -> None:
                time = pictures.append(frame)
                if sound:
                    sound.copy_until(time)

            yield append
            pictures.finish()
            if sound:
                sound.finish()
            output.close()
        except av.FFmpegError as error:
            raise InputError(f"{path}: cannot write: {error.strerror}") from error
        finally:
            with suppress(av.FFmpegError, OSError):
                output.close()


class _PictureTrack:
    def __init__(self, output: Any, size: tuple[int, int], source: Video | None, rate: Fraction) -> None:
        codec, options = VP9 if output.format.name == "webm" else H264
        stream = output.add_stream(codec, rate=rate.limit_denominator(65535), options=options)
        stream.height, stream.width = size
        # Halved chroma needs even sides.
        stream.pix_fmt = (
            f"yuv{444 if size[0] % 2 or size[1] % 2 else 420}p{'10le' if source and source.deep else ''}"
        )
        stream.thread_type = "AUTO"
        self._time_base = source.time_base if source else 1 / rate
        stream.time_base = stream.codec_context.time_base = self._time_base
        stream.codec_context.colorspace, stream.codec_context.color_range = BT709, ColorRange.MPEG
        if source:
            output.metadata.update(source.metadata)
            stream.codec_context.sample_aspect_ratio = source.pixel_aspect
            for name, value in source.colour_tags.items():
                setattr(stream.codec_context, name, value)
        self._output, self._stream, self._reformatter = output, stream, VideoReformatter()
        self._step = max(1, round(1 / (rate * self._time_base)))
        self._previous: int | None = None
        self._durations: dict[int, int] = {}

    def append(self, frame: Frame) -> Fraction:
        """Encode a frame, and return its time in seconds."""
        colour = frame.picture.colour
        deep = colour.dtype != np.uint8
        colour = convert_depth(colour, np.dtype(np.uint16)) if deep else colour
        rgb = np.ascontiguousarray(np.broadcast_to(colour, (*frame.size, 3)))
        encoded = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(rgb, "rgb48le" if deep else "rgb24"),
            format=self._stream.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        time = frame.timestamp
        if time is None or (self._previous is not None and time <= self._previous):
            time = 0 if self._previous is None else self._previous + (self._step if time is None else 1)
        encoded.pts, encoded.time_base, self._previous = time, self._time_base, time
        self._durations[time] = frame.duration or self._step
        self._mux(self._stream.encode(encoded))
        return time * self._time_base

    def finish(self) -> None:
        self._mux(self._stream.encode())

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, self._step)
            self._output.mux(packet)


class _Sound:
    """Every audio track: copied as it is, or encoded again where the container cannot hold its codec."""

    def __init__(self, output: Any, source: Any) -> None:
        self._output = output
        self._copied, self._encoded = {}, {}
        for track in source.streams.audio:
            if track.codec_context is None:
                continue
            if track.codec_context.codec.canonical_name in output.supported_codecs:
                self._copied[track.index] = output.add_stream_from_template(track)
            else:
                codec = "libopus" if output.format.name == "webm" else "aac"
                self._encoded[track.index] = output.add_stream(codec, rate=48_000)
        indices = [*self._copied, *self._encoded]
        self._packets = source.demux(indices) if indices else iter(())
        self._reached: Fraction | None = None

    def copy_until(self, time: Fraction | float) -> None:
        """Keep level with the pictures, so that the muxer has little to hold back."""
        while self._reached is None or self._reached <= time:
            try:
                packet = next(self._packets)
            except (StopIteration, av.InvalidDataError):
                return
            if packet.dts is not None:
                self._reached = packet.dts * packet.time_base
            if packet.stream.index in self._encoded:
                with suppress(av.InvalidDataError):
                    for samples in packet.decode():
                        self._output.mux(self._encoded[packet.stream.index].encode(samples))
            elif packet.size:
                packet.stream = self._copied[packet.stream.index]
                self._output.mux(packet)

    def finish(self) -> None:
        self.copy_until(float("inf"))
        for track in self._encoded.values():
            self._output.mux(track.encode())
