"""Reading a video's frames through PyAV, one at a time, as a player shows them."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.format import Flags
from av.video.reformatter import VideoReformatter

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.demuxing import DECODER_OPTIONS, open_video, packets, probe, video_stream
from intrinsic_torch.io.filtering import chain, converted_by_field, ready_frames
from intrinsic_torch.io.frames import SAMPLES, Frame, Skip
from intrinsic_torch.io.picture import Picture, upright

DEFAULT_RATE = Fraction(25)
BT709, UNSPECIFIED, BT601 = 1, 2, 6  # FFmpeg's numbers for colour matrices.
CODEC_DELAY = Fraction(1, 10)
"""Sound that leads the pictures by fewer seconds than this is only its encoder's run-up."""
# The EXIF orientation that equals each display matrix.
ORIENTATIONS = {
    (1, 0, 0, 1): 1,
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


class Video:
    """A video file as footage. Frames are upright RGB, in 16 bits if the file has more than eight.

    Time starts at zero and runs on where the file's clock jumps. `rate` is for a raw stream, which has no
    timestamps. If part of the file is missing, `on_loss` is told in a line, or else the reading's `skip`.
    """

    def __init__(self, path: Path, rate: Fraction | None = None, on_loss: Skip | None = None) -> None:
        self.path, self.on_loss = path, on_loss
        self.probe = probe(path)
        with open_video(path) as container:
            stream = video_stream(container, path)
            self.format: str = container.format.name
            self._is_raw = bool(container.format.flags & Flags.no_timestamps.value)
            # For a raw stream, the average rate is only the reader's default.
            stated = (rate or stream.codec_context.framerate) if self._is_raw else stream.average_rate
            self.rate: Fraction = _fraction(stated or stream.guessed_rate or DEFAULT_RATE)
            self.time_base: Fraction = 1 / self.rate if self._is_raw else _fraction(stream.time_base)
            step = self.probe.step
            if step and not self._is_raw and not 0.6 < step * self.time_base * self.rate < 1.6:
                self.rate = 1 / (step * self.time_base)  # Some formats state their clock's rate instead.
            self.pixel_aspect: Fraction = _fraction(stream.sample_aspect_ratio or 1)
            self.metadata: dict[str, str] = dict(container.metadata)
        decoded = list(islice(self._decode(lambda _: None), SAMPLES))
        if not decoded:
            raise InputError(f"{path}: none of its frames can be decoded")
        self._describe(decoded)
        self._reformatter = VideoReformatter()
        self.size = self._frame(decoded[0], 0).size
        self.samples = [
            frame for frame in map(self._frame, decoded, range(SAMPLES)) if frame.size == self.size
        ]

    def _describe(self, decoded: list[Any]) -> None:
        first = decoded[0]
        self.deep = first.format.components[0].bits > 8
        self.has_alpha = any(part.is_alpha for part in first.format.components) and bool(
            first.to_ndarray(format="rgba")[..., 3].min() < 255
        )
        self.colour_tags = {name: getattr(first, name) for name in ("color_primaries", "color_trc")}
        self.stated_matrix: int = first.colorspace
        self.matrix: int = (
            assumed_matrix(first.height, first.width) if first.colorspace == UNSPECIFIED else first.colorspace
        )
        self._orientation = display_orientation(first, self.path)
        if self._orientation >= 5:
            self.pixel_aspect = 1 / self.pixel_aspect
        self.field_order = next((_field_order(frame) for frame in decoded if frame.interlaced_frame), None)
        """For interlaced video, whose frames hold both fields, which comes first: tff or bff."""
        if self.field_order and self._orientation > 2:
            raise InputError(f"{self.path}: it is both interlaced and turned; deinterlace it first")
        self.origin: int = first.pts
        """The file's own time, in ticks, that counts as zero."""
        sound_start = self.probe.sound_start
        if sound_start is not None and sound_start < first.pts * self.time_base - CODEC_DELAY:
            self.origin = round(sound_start / self.time_base)

    def __len__(self) -> int:
        return self.probe.shown

    def frames(self, skip: Skip, wanted: Callable[[int], bool] = lambda _: True) -> Iterator[Frame]:
        for number, decoded in enumerate(self._decode(skip, self.on_loss or skip)):
            if wanted(number):
                frame = self._frame(decoded, number)
                if frame.has_size(self.size, f"{self.path}, frame {number + 1}", skip):
                    yield frame

    def _decode(self, skip: Skip, lose: Skip = lambda _: None) -> Iterator[Any]:
        """Every frame, with a timestamp."""
        step = max(1, round(1 / (self.rate * self.time_base)))
        shift = count = following = 0
        whole = self.probe.whole
        with open_video(self.path) as container:
            stream = video_stream(container, self.path)
            stream.codec_context.thread_type, stream.codec_context.options = "AUTO", dict(DECODER_OPTIONS)
            if self._is_raw or container.format.flags & Flags.ts_discont.value:
                # These state no length, and threads may hand over a frame before it is marked as broken.
                stream.codec_context.thread_count = 1
            for number, packet in enumerate(_flushed_once(packets(container, stream))):
                if shift := self.probe.shifts.get(number, shift):
                    packet.pts = None if packet.pts is None else packet.pts + shift
                    packet.dts = None if packet.dts is None else packet.dts + shift
                # A stream with no stated length shows that it was cut only by a broken last frame.
                at_end = number + 1 >= self.probe.stored
                if at_end and packet.is_corrupt:  # An error this late would cost the frames still held back.
                    whole = False
                    continue
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    whole &= not at_end
                    if not at_end:
                        skip(f"{self.path}, near frame {number + 1}: damaged")
                    continue
                for frame in frames:
                    whole &= not (at_end and frame.is_corrupt)
                    if self._is_raw:
                        frame.pts, frame.duration = count, 1
                    elif self.format == "avi":  # It times the packets, whose order is not the frames'.
                        frame.pts, frame.duration = frame.dts, 0
                    if frame.pts is None:
                        frame.pts = following
                    count, following = count + 1, frame.pts + (frame.duration or step)
                    yield frame
        if not whole:
            lose(f"{self.path}: the file is cut short or damaged, and only {count} frames can be read")

    def _frame(self, decoded: Any, number: int) -> Frame:
        if decoded.colorspace == UNSPECIFIED:
            decoded.colorspace = self.matrix
        rgb = "rgb48le" if self.deep else "rgb24"
        if decoded.interlaced_frame:
            pixels = converted_by_field(decoded, rgb).to_ndarray()
        else:
            pixels = self._reformatter.reformat(decoded, format=rgb).to_ndarray()
        picture = Picture(upright(pixels, self._orientation))
        return Frame(picture, number, decoded.pts - self.origin, decoded.duration or 0)


def assumed_matrix(height: int, width: int) -> int:
    """What players take a video without a colour tag for."""
    return BT709 if width >= 1280 or height > 576 else BT601


def _fraction(ratio: Any) -> Fraction:
    """From version 19, PyAV has its own type for ratios."""
    return Fraction(ratio.numerator, ratio.denominator)


def _flushed_once(all_packets: Iterator[Any]) -> Iterator[Any]:
    """An empty packet in mid-file, as for a dropped frame, would end the decoding."""
    yield from (packet for packet in all_packets if packet.size)
    yield av.Packet()


def display_orientation(frame: Any, path: Path | str) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, c, d = np.sign(np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]]).tolist()
    if (a or b or c or d) and (a, b, c, d) not in ORIENTATIONS:
        raise InputError(f"{path}: it is to be shown at a slant, and only quarter turns can be applied")
    return ORIENTATIONS.get((a, b, c, d), 1)


def _field_order(frame: Any) -> str:
    """PyAV does not show a frame's field order, but a filter can select by it."""
    graph = chain(frame, Fraction(1), select="eq(interlace_type,TOPFIRST)")
    graph.push(frame)
    return "tff" if list(ready_frames(graph)) else "bff"
