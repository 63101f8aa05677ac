"""Carrying a video's sound into another container, in step with the pictures."""

from fractions import Fraction
from typing import Any

import av

from intrinsic_torch.io.demuxing import packets
from intrinsic_torch.io.filtering import chain, ready_frames
from intrinsic_torch.io.timeline import LONGEST_PAUSE
from intrinsic_torch.io.video import CODEC_DELAY, Video

# FFmpeg's own lists include pairs that it then refuses, or writes so that nothing plays them.
_COMMON = {"aac", "mp3", "ac3", "eac3"}
_PCM = {"pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_s32le", "pcm_f32le"}
COPIED = {
    "mp4": _COMMON | {"alac", "flac", "opus"},
    "mov": _COMMON | _PCM | {"alac", "pcm_alaw", "pcm_mulaw"},
    "matroska": _COMMON | _PCM | {"alac", "flac", "opus", "vorbis", "mp2", "dts"},
    "webm": {"opus", "vorbis"},
    "mpegts": _COMMON | {"mp2", "opus", "dts"},
    "avi": set(),  # Its sound has no timestamps, so a late start or a gap must be written as silence.
}
ENCODERS = {"webm": "libopus", "avi": "pcm_s16le"}
WITH_EDIT_LISTS = ("mp4", "mov")
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "7.1", 8: "7.1"}
SAMPLE_RATE = 48_000
BITS_PER_CHANNEL = 80_000
LOWEST_MP3_RATE = 16_000  # In MP4.


class Sound:
    """Every audio track of `source`, which is open as `container`."""

    def __init__(self, output: Any, container: Any, source: Video) -> None:
        streams = [stream for stream in container.streams.audio if _can_decode(stream)]
        # Phones add a track in a private codec beside the ordinary one, which is no loss.
        self._source, self._none_decodes = source, bool(container.streams.audio) and not streams
        self._tracks = {stream.index: _Track(output, stream, source) for stream in streams}
        self._packets = packets(container, *streams) if streams else iter(())
        self._reached = Fraction(0)

    def copy_until(self, time: Fraction | float) -> None:
        """Keep level with the pictures, so that the muxer has little to hold back."""
        while self._reached <= time and (packet := next(self._packets, None)) is not None:
            if packet.size:
                self._reached = self._tracks[packet.stream.index].append(packet)

    def finish(self) -> None:
        self.copy_until(float("inf"))
        for track in self._tracks.values():
            track.finish()
        if self._source.on_loss and (self._none_decodes or any(each.lost for each in self._tracks.values())):
            self._source.on_loss(f"{self._source.path}: its sound cannot be decoded, and is left out")


class _Track:
    """One track: copied as it is, or encoded again where the container cannot hold it."""

    def __init__(self, output: Any, stream: Any, source: Video) -> None:
        self._output, self._input = output, stream
        self._shifts = [
            (shift - source.origin) * source.time_base for shift in (0, *source.probe.shifts.values())
        ]
        self._expected: Fraction | None = None
        self._written: int | None = None
        given = stream.codec_context
        self._copies = _can_copy(given, output.format.name, source)
        if self._copies:
            self._stream = output.add_stream_from_template(stream)
        else:
            self._stream = output.add_stream(
                ENCODERS.get(output.format.name, "aac"),
                rate=given.sample_rate if output.format.name == "avi" else SAMPLE_RATE,
                layout=LAYOUTS.get(given.channels, "7.1"),
            )
            self._stream.codec_context.bit_rate = BITS_PER_CHANNEL * self._stream.codec_context.channels
        self._stream.disposition = stream.disposition.value
        self._stream.metadata.update(
            {key: text for key, text in stream.metadata.items() if key in ("language", "title")}
        )
        self._resampler: Any = None
        self._form: tuple[str, str, int] | None = None
        self._samples, self._damaged = 0, False
        self._is_timed = source.format != "avi"

    @property
    def lost(self) -> bool:
        return self._damaged and not self._samples

    def append(self, packet: Any) -> Fraction:
        """Write a packet, and return its time in seconds."""
        time = self._place(packet)
        packet.pts = packet.dts = round(time / packet.time_base)
        if not self._copies:
            self._transcode(packet)
            return Fraction(self._samples, self._stream.codec_context.sample_rate)
        if self._is_heard(packet, time):
            self._written, packet.stream = packet.pts, self._stream
            self._output.mux(packet)
        return time

    def finish(self) -> None:
        if not self._copies:
            self._transcode(None)
            self._drain()
            self._output.mux(self._stream.encode())

    def _place(self, packet: Any) -> Fraction:
        """Where the clock jumps, the sound takes the shift of the pictures that best continues it."""
        expected = self._expected or Fraction(0)
        time = expected
        if packet.pts is not None:
            stated = packet.pts * packet.time_base
            gap = stated + self._shifts[0] - expected
            if self._expected is not None and not -CODEC_DELAY < gap < LONGEST_PAUSE:
                misses = [abs(stated + shift - expected) for shift in self._shifts]
                del self._shifts[: misses.index(min(misses))]
            time = stated + self._shifts[0]
        self._expected = time + (packet.duration or 0) * packet.time_base
        return time

    def _is_heard(self, packet: Any, time: Fraction) -> bool:
        if self._written is not None and packet.pts <= self._written:
            return False
        if time < 0:  # Before a trimmed start. Without an edit list to hide it, it would be played.
            return self._output.format.name in WITH_EDIT_LISTS or time > -CODEC_DELAY / 2
        return not packet.is_discard

    def _transcode(self, packet: Any) -> None:
        try:
            frames = self._input.decode(packet)
        except av.FFmpegError:  # A damaged packet becomes silence.
            self._damaged = True
            return
        for frame in frames:
            if self._form and not self._is_timed:  # The reader's guesses can be far out.
                frame.pts = None
            if (form := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._form:
                self._drain()  # Broadcasts change from stereo to surround in mid-stream.
                self._form, self._resampler = form, self._make_resampler(frame)
            self._resampler.push(frame)
            self._encode_ready()

    def _make_resampler(self, frame: Any) -> Any:
        """It also fills gaps with silence and cuts overlaps, so that the samples alone keep the time."""
        wanted = self._stream.codec_context
        first = self._samples * frame.sample_rate // wanted.sample_rate
        return chain(
            frame,
            self._input.time_base,
            aresample=f"{wanted.sample_rate}:async=1:min_hard_comp=0.02:first_pts={first}",
            aformat=f"sample_fmts={wanted.format.name}:channel_layouts={wanted.layout.name}",
        )

    def _drain(self) -> None:
        if self._resampler:
            self._resampler.push(None)
            self._encode_ready()

    def _encode_ready(self) -> None:
        for frame in ready_frames(self._resampler):
            frame.pts, frame.time_base = self._samples, Fraction(1, frame.sample_rate)
            self._samples += frame.samples
            self._output.mux(self._stream.encode(frame))


def _can_decode(stream: Any) -> bool:
    context = stream.codec_context
    return context is not None and context.sample_rate > 0 and context.channels > 0


def _can_copy(context: Any, target: str, source: Video) -> bool:
    if source.probe.hidden_sound > 2 * CODEC_DELAY and target not in WITH_EDIT_LISTS:
        return False  # A copy would inherit the length to skip, and skip sound that is meant to be heard.
    codec = context.codec.canonical_name
    if target == "mp4" and codec == "mp3" and context.sample_rate < LOWEST_MP3_RATE:
        return False
    return codec in COPIED[target]
