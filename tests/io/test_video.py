from fractions import Fraction

import av
import numpy as np
import pytest

from intrinsic_torch import InputError
from intrinsic_torch.io.frames import Frame, ImageSequence
from intrinsic_torch.io.images import write_image
from intrinsic_torch.io.picture import Picture
from intrinsic_torch.io.video import Video
from intrinsic_torch.io.video_writer import CONTAINERS, write_video

MILLISECONDS = [0, 40, 80, 200, 240, 400, 440, 480]


def picture(height=32, width=48):
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([200 - 2 * rows, 40 + 3 * columns, 60 + rows]).astype(np.uint8)


def record(path, pixels, *, rotation=0, sound=None, pixel_format="yuv444p"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "5"})
        (stream.height, stream.width), stream.pix_fmt = pixels.shape[:2], pixel_format
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        track = sound and container.add_stream(sound, rate=8000, layout="mono")
        for time in MILLISECONDS:
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track:
            tone = av.AudioFrame.from_ndarray(
                (9000 * np.sin(np.arange(8000) / 3))[None].astype(np.int16), layout="mono"
            )
            tone.sample_rate, tone.pts = 8000, 0
            container.mux(track.encode(tone) + track.encode())
    return path


def copy(source, path):
    video = Video(source)
    with write_video(path, video.size, video, video.rate) as append:
        for frame in video.frames(pytest.fail):
            append(frame)
    return Video(path)


@pytest.mark.parametrize("suffix", CONTAINERS)
@pytest.mark.parametrize("size", [(32, 48), (33, 47)])
def test_size_colours_and_timestamps_are_kept(tmp_path, suffix, size):
    video = copy(record(tmp_path / "in.mp4", picture(*size)), tmp_path / f"out{suffix}")
    frames = list(video.frames(pytest.fail))
    assert np.abs(frames[3].picture.pixels - picture(*size).astype(int)).mean() < 3
    times = [round(1000 * (frame.timestamp - frames[0].timestamp) * video.time_base) for frame in frames]
    assert times == MILLISECONDS or (suffix == ".avi" and len(times) == 8)  # AVI has no presentation times.


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotated_footage_comes_out_upright(tmp_path, turns):
    source = record(tmp_path / "in.mp4", np.rot90(picture(), -turns).copy(), rotation=90 * turns)
    assert (
        np.abs(copy(source, tmp_path / "out.mp4").samples[0].picture.pixels - picture().astype(int)).mean()
        < 3
    )


def test_sound_is_copied_bit_for_bit(tmp_path):
    def packets(path):
        with av.open(str(path)) as container:
            return [
                (bytes(each), each.pts * each.time_base) for each in container.demux(audio=0) if each.size
            ]

    source = record(tmp_path / "in.mp4", picture(), sound="aac")
    assert packets(copy(source, tmp_path / "out.mp4").path) == packets(source) != []


@pytest.mark.parametrize("suffix", CONTAINERS)
@pytest.mark.parametrize("sound", ["pcm_mulaw", "aac"])
def test_sound_survives_in_any_container(tmp_path, suffix, sound):
    video = copy(record(tmp_path / "in.mov", picture(), sound=sound), tmp_path / f"out{suffix}")
    with av.open(str(video.path)) as container:
        assert sum(each.samples / each.sample_rate for each in container.decode(audio=0)) == pytest.approx(
            1, abs=0.2
        )


def test_ten_bits_stay_ten_bits(tmp_path):
    video = copy(record(tmp_path / "in.mp4", picture(), pixel_format="yuv420p10le"), tmp_path / "out.mp4")
    assert video.deep
    assert np.abs(video.samples[0].picture.pixels / 257 - picture()).mean() < 3


@pytest.mark.parametrize("content", [b"", b"not a video" * 20])
def test_a_file_that_is_no_video_is_refused(tmp_path, content):
    (path := tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"clip\.mp4"):
        Video(path)


def test_a_video_that_is_cut_short_gives_what_it_has_and_says_so(tmp_path):
    with av.open(str(path := tmp_path / "clip.mp4"), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("mpeg4", rate=5, width=48, height=32)
        for frame in np.random.default_rng(0).integers(0, 255, (40, 32, 48, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    skipped = []
    assert 5 < len(list(Video(path).frames(skipped.append))) < 25
    assert "cut short" in skipped[-1]


def test_a_name_that_looks_like_a_protocol_is_only_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = record(tmp_path / "in.mp4", picture()).rename("concat:é%d.mp4")
    assert len(copy(source, source.with_name("pipe:1.mp4"))) == len(MILLISECONDS)


def test_a_failure_leaves_no_file(tmp_path):
    with (
        pytest.raises(KeyboardInterrupt),
        write_video(tmp_path / "out.mp4", (32, 48), None, Fraction(25)) as append,
    ):
        append(Frame(Picture(picture()), 0))
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_sequence_has_its_commonest_size_and_names_what_it_skips(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(5)]
    for path in paths:
        write_image(path, picture(20 if path == paths[0] else 32))
    paths[2].write_bytes(b"")
    skipped = []
    assert [frame.number for frame in ImageSequence(paths).frames(skipped.append)] == [1, 3, 4]
    assert [line.partition(":")[0] for line in skipped] == [str(paths[0]), str(paths[2])]
