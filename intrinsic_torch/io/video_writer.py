"""Writing a video, whole or not at all, with the timestamps and the sound of its source."""

from collections import deque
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
from intrinsic_torch.io.demuxing import open_video
from intrinsic_torch.io.filtering import chain, converted_by_field, ready_frames
from intrinsic_torch.io.fitting import without_data
from intrinsic_torch.io.formats import VIDEO_CONTAINERS
from intrinsic_torch.io.frames import Frame
from intrinsic_torch.io.picture import convert_depth, white_level
from intrinsic_torch.io.profiles import is_srgb, to_srgb
from intrinsic_torch.io.sound import Sound
from intrinsic_torch.io.video import BT601, BT709, UNSPECIFIED, Video, assumed_matrix

# Without B-frames, every container takes the source's timestamps as they are.
H264 = ("libx264", {"crf": "18", "preset": "superfast", "bf": "0"})
VP9 = ("libvpx-vp9", {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "8"})
# The colour matrices that are kept, by FFmpeg's numbers. Any other becomes BT.709.
MATRICES = {BT709: Colorspace.ITU709, 5: Colorspace.ITU601, BT601: Colorspace.ITU601, 9: Colorspace.BT2020}
FIELD_ORDERS = {"tff": 2, "bff": 3}
SQUARE = Fraction(1)
AVI_TICKS = 10
"""Ticks to a frame of uneven video in AVI, which stores an empty frame for each tick between real ones."""
# These describe the source's file, not what it shows.
STORAGE_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "software", "duration"}


def check_holds(path: Path, source: Video | None) -> None:
    """Raise unless the container of `path` can hold the pictures of `source`."""
    if source and source.has_alpha:
        raise InputError(f"{path}: video output cannot hold alpha; export the frames as .png files first")
    if source and source.deep and path.suffix.lower() == ".webm":
        raise InputError(f"{path}: WebM output cannot hold more than 8 bits; write a .mkv or .mp4 file")


@contextmanager
def write_video(
    path: Path, size: tuple[int, int], source: Video | None, rate: Fraction
) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that appends a frame. Frames without timestamps follow each other at `rate`."""
    kind = VIDEO_CONTAINERS[path.suffix.lower()]
    check_holds(path, source)
    with atomic_write(path) as temporary, temporary.open("wb") as file, ExitStack() as stack:
        output = av.open(file, "w", format=kind)
        try:
            pictures = _PictureTrack(output, size, source, rate)
            sound = Sound(output, stack.enter_context(open_video(source.path)), source) if source else None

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
        kind = output.format.name
        codec, options = VP9 if kind == "webm" else H264
        stream = output.add_stream(codec, rate=rate.limit_denominator(65535), options=options)
        self._output, self._stream, self._reformatter = output, stream, VideoReformatter()
        stream.codec_context.thread_type = "AUTO"
        self._source_base = source.time_base if source else 1 / rate
        self._time_base = _avi_time_base(source, rate) if source and kind == "avi" else self._source_base
        stream.time_base = stream.codec_context.time_base = self._time_base
        self._step = max(1, round(1 / (rate * self._time_base)))
        self._filters: dict[str, str] = {}
        self._graph: Any = None
        self._set_shape(size, source)
        self._set_colours(source)
        if source:
            output.metadata.update(
                {key: text for key, text in source.metadata.items() if key.lower() not in STORAGE_TAGS}
            )
        self._previous: int | None = None
        self._times: deque[int] = deque()
        self._durations: dict[int, int] = {}

    def _set_shape(self, size: tuple[int, int], source: Video | None) -> None:
        (height, width), context = size, self._stream.codec_context
        is_webm = self._output.format.name == "webm"
        aspect = source.pixel_aspect if source else SQUARE
        if (
            is_webm and aspect != SQUARE
        ):  # PyAV cannot state a pixel shape in WebM, so the picture is stretched.
            height, width = (
                2 * round(height / min(aspect, SQUARE) / 2),
                2 * round(width * max(aspect, SQUARE) / 2),
            )
        elif source:
            context.sample_aspect_ratio = aspect
        rows = 2  # Halved chroma needs even sides, in each field if there are two.
        if source and source.field_order:
            self._filters["setfield"] = source.field_order
            if is_webm or height % 2:
                self._filters["bwdif"] = "mode=send_frame"
            else:
                context.options["flags"], context.field_order = "+ildct", FIELD_ORDERS[source.field_order]
                rows = 4
        context.height, context.width = height, width
        chroma = 444 if height % rows or width % 2 else 420
        context.pix_fmt = f"yuv{chroma}p{'10le' if source and source.deep else ''}"

    def _set_colours(self, source: Video | None) -> None:
        context = self._stream.codec_context
        matrix = source.matrix if source and source.matrix in MATRICES else BT709
        self._matrix, context.colorspace, context.color_range = matrix, matrix, ColorRange.MPEG
        if source:
            for name, value in source.colour_tags.items():
                setattr(context, name, value)
            # Players differ on untagged video. Left untagged, it looks in each of them as it did before.
            if (
                source.stated_matrix == UNSPECIFIED
                and assumed_matrix(context.height, context.width) == matrix
            ):
                context.colorspace = UNSPECIFIED

    def append(self, frame: Frame) -> Fraction:
        """Encode a frame, and return its time in seconds."""
        ticks = self._source_base / self._time_base
        if frame.timestamp is None:
            time = 0 if self._previous is None else self._previous + self._step
        else:
            time = max(round(frame.timestamp * ticks), 0 if self._previous is None else self._previous + 1)
        self._previous, self._durations[time] = time, round(frame.duration * ticks) or self._step
        self._times.append(time)
        picture = _as_frame(frame)
        if self._filters:
            self._graph = self._graph or chain(picture, self._time_base, **self._filters)
            picture.pts = time
            self._graph.push(picture)
        for ready in ready_frames(self._graph) if self._graph else [picture]:
            self._encode(ready)
        return time * self._time_base

    def finish(self) -> None:
        if self._graph:
            self._graph.push(None)
            for ready in ready_frames(self._graph):
                self._encode(ready)
        self._mux(self._stream.encode())

    def _encode(self, picture: Any) -> None:
        context = self._stream.codec_context
        size, format = (context.width, context.height), context.pix_fmt
        if picture.interlaced_frame:
            colours = f"out_color_matrix={self._matrix}:out_range=limited"
            converted = converted_by_field(picture, format, *map(str, size), colours)
        else:
            converted = self._reformatter.reformat(
                picture, *size, format, dst_colorspace=MATRICES[self._matrix], dst_color_range=ColorRange.MPEG
            )
        converted.pts, converted.time_base = self._times.popleft(), self._time_base
        self._mux(self._stream.encode(converted))

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, self._step)
            self._output.mux(packet)


def _as_frame(frame: Frame) -> Any:
    picture = without_data(frame.picture)
    if picture.alpha is not None and picture.alpha.min() < white_level(picture.pixels.dtype):
        raise InputError("video output cannot hold the frames' alpha; write a folder of frames")
    if space := picture.metadata.foreign_space:
        raise InputError(f"video output cannot hold {space} frames; write a folder of frames")
    colour = (picture if is_srgb(picture.metadata) else to_srgb(picture)).colour
    deep = colour.dtype != np.uint8
    colour = convert_depth(colour, np.dtype(np.uint16)) if deep else colour
    rgb = np.ascontiguousarray(np.broadcast_to(colour, (*frame.size, 3)))
    return av.VideoFrame.from_numpy_buffer(rgb, "rgb48le" if deep else "rgb24")


def _avi_time_base(source: Video, rate: Fraction) -> Fraction:
    """A tick a frame if the frames come evenly, and otherwise finer ones."""
    return 1 / rate.limit_denominator(65535) / (1 if source.probe.even else AVI_TICKS)
