"""Time and sound, measured on clips with a flash and a beep at the same moment."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch.io.formats import VIDEO_CONTAINERS
from intrinsic_torch.io.timeline import PacketTimes, find_shifts
from intrinsic_torch.io.video import Video
from intrinsic_torch.io.video_writer import write_video

RATE, FRAMES, FLASH = 10, 20, 12
GRAIN = np.random.default_rng(0).integers(0, 60, (FRAMES, 32, 48, 3), np.uint8)


def record(path, sound=None, *, start=0, delay=0, hertz=48_000, layout="mono", codec="libx264", **options):
    """Two seconds from `start`, with the sound from `delay` on."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=RATE, width=48, height=32)
        track = sound and container.add_stream(sound, rate=hertz, layout=layout)
        for number, pixels in enumerate(GRAIN):
            frame = av.VideoFrame.from_ndarray(pixels + np.uint8(190 * (number == FLASH)))
            frame.pts = round(start * RATE) + number
            container.mux(stream.encode(frame))
            if track and number >= delay * RATE:
                tone = 16_000 * np.sin(np.arange(hertz // RATE) * 4000 / hertz) * (number == FLASH)
                samples = av.AudioFrame.from_ndarray(tone[None].astype(np.int16), layout="mono")
                samples.sample_rate, samples.pts = hertz, frame.pts * hertz // RATE
                container.mux(track.encode(samples))
        container.mux(stream.encode() + (track.encode() if track else []))
    return path


def copy(source, path, rate=None):
    video = Video(source, rate, pytest.fail)
    with write_video(path, video.size, video, video.rate) as append:
        for frame in video.frames(pytest.fail):
            append(frame)
    return path


def play(path):
    """The times of the frames, the flashes and the beeps."""
    frames, flashes, loud = [], [], []
    with av.open(str(path)) as container:
        resampler = av.AudioResampler("flt", "mono")
        for frame in container.decode():
            if isinstance(frame, av.VideoFrame):
                is_avi = container.format.name == "avi"  # It stores only the decoding times.
                frames.append(float(frame.dts * frame.time_base) if is_avi else frame.time)
                flashes += frames[-1:] * int(frame.to_ndarray(format="gray").mean() > 150)
            else:
                for part in resampler.resample(frame):
                    loud += list(frame.time + np.flatnonzero(part.to_ndarray() > 0.15) / part.sample_rate)
    return frames, flashes, [time for time, gap in zip(loud, np.diff([-9, *loud]), strict=True) if gap > 0.5]


@pytest.mark.parametrize("suffix", VIDEO_CONTAINERS)
@pytest.mark.parametrize(
    ("sound", "name", "form"),
    [
        ("aac", "in.mp4", {}),
        ("aac", "in.ts", {}),
        ("libopus", "in.mkv", {}),
        ("flac", "in.mkv", {}),
        ("alac", "in.mov", {}),
        ("mp2", "in.ts", {}),
        ("ac3", "in.mkv", {"layout": "5.1(side)"}),
        ("libmp3lame", "in.mov", {"hertz": 8000}),
        ("pcm_mulaw", "in.mov", {"hertz": 8000}),
        ("pcm_s24le", "in.mov", {"layout": "stereo"}),
        ("adpcm_ima_wav", "in.avi", {"codec": "mpeg4"}),
    ],
)
def test_any_sound_goes_into_any_container_in_step(tmp_path, suffix, sound, name, form):
    source = record(tmp_path / name, sound, **form)
    path = copy(source, tmp_path / f"out{suffix}")
    _, flashes, beeps = play(path)
    assert beeps == pytest.approx(flashes, abs=0.02) and len(beeps) == 1
    with av.open(str(source)) as before, av.open(str(path)) as after:
        assert len({each.streams.audio[0].codec_context.channels for each in (before, after)}) == 1
        assert sum(part.samples / part.sample_rate for part in after.decode(audio=0)) == pytest.approx(
            2, abs=0.2
        )


def test_sound_is_copied_bit_for_bit(tmp_path):
    def packets(path):
        with av.open(str(path)) as container:
            return [
                (bytes(each), each.pts * each.time_base) for each in container.demux(audio=0) if each.size
            ]

    source = record(tmp_path / "in.mp4", "aac")
    assert packets(copy(source, tmp_path / "out.mp4")) == packets(source) != []


def test_sound_that_cannot_be_decoded_is_not_lost_in_silence(tmp_path):
    source = record(tmp_path / "in.mkv", "ac3")
    source.write_bytes(source.read_bytes().replace(b"A_AC3", b"A_XYZ"))
    losses = []
    video = Video(source, on_loss=losses.append)
    with write_video(tmp_path / "out.mp4", video.size, video, video.rate) as append:
        append(video.samples[0])
    assert losses == [f"{source}: its sound cannot be decoded, and is left out"]


@pytest.mark.parametrize("suffix", VIDEO_CONTAINERS)
@pytest.mark.parametrize(
    ("name", "timing", "first"),
    [
        ("late.ts", {"start": 5000}, 0),
        ("late.mkv", {"start": 5000}, 0),
        ("late_sound.mkv", {"delay": 0.8}, 0),
        ("trimmed.mp4", {"start": -0.7}, 7),  # An edit list hides what comes before zero.
    ],
)
def test_the_output_starts_where_a_player_starts(tmp_path, suffix, name, timing, first):
    source = record(tmp_path / name, "aac", **timing)
    frames, flashes, beeps = play(copy(source, tmp_path / f"out{suffix}"))
    assert len(Video(source)) == FRAMES - first
    assert frames == pytest.approx(np.arange(FRAMES - first) / RATE, abs=0.05)
    assert flashes == pytest.approx([(FLASH - first) / RATE], abs=0.05)
    assert beeps == pytest.approx(flashes, abs=0.025)


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
@pytest.mark.parametrize("starts", [(1, 1), (900, 1), (1, 900, 1)])
def test_pictures_and_sound_run_on_where_the_clock_jumps(tmp_path, suffix, starts):
    parts = [record(tmp_path / "part.ts", "aac", start=start).read_bytes() for start in starts]
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    frames, flashes, beeps = play(copy(tmp_path / "in.ts", tmp_path / f"out{suffix}"))
    assert frames == pytest.approx(np.arange(FRAMES * len(starts)) / RATE, abs=0.01)
    assert beeps == pytest.approx(flashes, abs=0.02) and len(beeps) == len(starts)


@given(
    st.integers(1, 5000), st.lists(st.tuples(st.integers(0, 50), st.integers(4, 9)), min_size=1, max_size=4)
)
def test_even_footage_is_even_after_any_jumps(step, runs):
    times = [(1000 * start + number) * step for start, length in runs for number in range(length)]
    shifts = find_shifts(
        [PacketTimes(number, time, time, step) for number, time in enumerate(times)], second=90
    )
    shift = 0
    assert set(np.diff([time + (shift := shifts.get(n, shift)) for n, time in enumerate(times)])) == {step}


@pytest.mark.parametrize(("name", "codec"), [("in.h264", "libx264"), ("in.m2v", "mpeg2video")])
@pytest.mark.parametrize("rate", [None, Fraction(4)])
def test_a_raw_stream_plays_at_its_own_rate_or_the_one_given(tmp_path, name, codec, rate):
    frames, _, _ = play(copy(record(tmp_path / name, codec=codec), tmp_path / "out.mp4", rate))
    assert frames == pytest.approx(np.arange(FRAMES) / float(rate or RATE))


def test_reordered_frames_in_avi_get_their_times_in_order(tmp_path):
    frames, _, _ = play(copy(record(tmp_path / "in.avi"), tmp_path / "out.mp4"))
    assert frames == pytest.approx(np.arange(FRAMES) / RATE)


@pytest.mark.parametrize("last", [9, 16])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mkv", {}),
        ("in.mkv", {"live": "1"}),
        ("in.mp4", {"movflags": "faststart"}),
        ("in.mp4", {"movflags": "empty_moov", "frag_duration": "500000"}),
        ("in.avi", {"codec": "mpeg4"}),
        ("in.flv", {}),
        ("in.ts", {}),
        ("in.h264", {}),
    ],
)
def test_a_cut_file_gives_what_it_has_and_says_so(tmp_path, name, options, last):
    path = record(tmp_path / name, **options)
    assert len(list(Video(path).frames(pytest.fail))) == FRAMES
    with av.open(str(path)) as container:
        packet = list(container.demux())[last]
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2])
    lines = []
    count = len(list(Video(path).frames(lines.append)))
    assert count in (last, last + 1)
    assert lines == [f"{path}: the file is cut short or damaged, and only {count} frames can be read"]


@pytest.mark.parametrize("name", ["in.h264", "in.ts"])
def test_a_cut_is_told_even_in_frames_that_are_slow_to_decode(tmp_path, name):
    path, random = tmp_path / name, np.random.default_rng(0)
    view = random.integers(0, 128, (480, 640, 3), np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"}, width=640, height=480)
        for number in range(11):
            pixels = np.roll(view, number, 1) + random.integers(0, 30, view.shape, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    content = path.read_bytes()
    with av.open(str(path)) as container:
        middles = [packet.pos + packet.size // 2 for packet in container.demux() if packet.size]
    for middle in middles[5:10]:
        path.write_bytes(content[: middle // 188 * 188])  # Whole transport packets show no cut.
        lines = []
        list(Video(path).frames(lines.append))
        assert len(lines) == 1 and "cut short" in lines[0]


def test_a_hole_in_the_middle_is_told_too(tmp_path):
    path = record(tmp_path / "in.mkv", cluster_time_limit="300")
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 1500] = bytes(1500)
    path.write_bytes(content)
    losses = []
    assert len(list(Video(path, on_loss=losses.append).frames(lambda _: None))) < FRAMES
    assert len(losses) == 1
