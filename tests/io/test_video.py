import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from intrinsic_torch import InputError
from intrinsic_torch.io.filtering import chain
from intrinsic_torch.io.formats import VIDEO_CONTAINERS
from intrinsic_torch.io.frames import Frame, ImageSequence
from intrinsic_torch.io.images import write_image
from intrinsic_torch.io.picture import Metadata, Picture
from intrinsic_torch.io.video import Video
from intrinsic_torch.io.video_writer import write_video

MILLISECONDS = [0, 40, 80, 200, 240, 400, 440, 480]


def picture(height=32, width=48):
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([200 - 2 * rows, 40 + 3 * columns, 60 + rows]).astype(np.uint8)


def record(path, pixels, *, matrix=None, pixel_format="yuv444p", times=MILLISECONDS, **coding):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "5"})
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = pixels.shape[:2], pixel_format
        stream.time_base = context.time_base = Fraction(1, 1000)
        for name, value in coding.items():
            setattr(context, name, value)
        if matrix:
            a, b, c, d = (round(value * 2**16) for value in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 2**30])
        for time in times:
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def copy(source, path):
    video = Video(source)
    with write_video(path, video.size, video, video.rate) as append:
        for frame in video.frames(pytest.fail):
            append(frame)
    return Video(path)


def first_frame(path):
    with av.open(str(path)) as container:
        return next(container.decode(video=0))


@pytest.mark.parametrize("suffix", VIDEO_CONTAINERS)
@pytest.mark.parametrize("size", [(32, 48), (33, 47)])
def test_size_colours_and_timestamps_are_kept(tmp_path, suffix, size):
    video = copy(record(tmp_path / "in.mp4", picture(*size)), tmp_path / f"out{suffix}")
    frames = list(video.frames(pytest.fail))
    assert np.abs(frames[3].picture.pixels - picture(*size).astype(int)).mean() < 3
    times = [round(1000 * (frame.timestamp - frames[0].timestamp) * video.time_base) for frame in frames]
    assert times == pytest.approx(MILLISECONDS, abs=4 if suffix == ".avi" else 0)


@pytest.mark.parametrize(
    "matrix", [m for x in (1, -1) for y in (1, -1) for m in ((x, 0, 0, y), (0, x, y, 0))], ids=str
)
def test_turned_and_mirrored_footage_comes_out_as_it_is_shown(tmp_path, matrix):
    rows, columns = np.mgrid[:32, :48]
    x, y = matrix[0] * columns + matrix[2] * rows, matrix[1] * columns + matrix[3] * rows
    shown = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1, 3), int)
    shown[y - y.min(), x - x.min()] = picture()
    video = copy(record(tmp_path / "in.mp4", picture(), matrix=matrix), tmp_path / "out.mp4")
    assert np.abs(video.samples[0].picture.pixels - shown).mean() < 3


def test_a_slant_is_refused(tmp_path):
    with pytest.raises(InputError, match="slant"):
        Video(record(tmp_path / "in.mp4", picture(), matrix=(0.7, 0.7, -0.7, 0.7)))


@pytest.mark.parametrize("suffix", VIDEO_CONTAINERS)
@pytest.mark.parametrize(("matrix", "shape"), [(None, Fraction(2)), ((0, 1, -1, 0), Fraction(1, 2))])
def test_the_shape_on_screen_is_kept(tmp_path, suffix, matrix, shape):
    source = record(tmp_path / "in.mp4", picture(), matrix=matrix, sample_aspect_ratio=Fraction(4, 3))
    video = copy(source, tmp_path / f"out{suffix}")
    assert video.pixel_aspect * video.size[1] / video.size[0] == shape


@pytest.mark.parametrize(
    ("size", "tag", "shown_as"),
    [((16, 1280), 2, "itu709"), ((16, 640), 2, "itu601"), ((16, 1280), 6, "itu601"), ((16, 64), 9, "bt2020")],
)
def test_colours_are_read_and_written_as_a_player_shows_them(tmp_path, size, tag, shown_as):
    source = record(tmp_path / "in.mp4", np.full((*size, 3), (30, 180, 60), np.uint8), colorspace=tag)
    shown = first_frame(source).to_ndarray(format="rgb24", src_colorspace=shown_as).astype(int)
    assert np.abs(Video(source).samples[0].picture.pixels - shown).max() <= 2
    written = first_frame(copy(source, tmp_path / "out.mp4").path)
    assert written.colorspace == tag
    assert np.abs(written.to_ndarray(format="rgb24", src_colorspace=shown_as) - shown).max() <= 3


def test_untagged_video_is_tagged_if_a_turn_would_change_a_players_guess(tmp_path):
    source = record(tmp_path / "in.mp4", np.zeros((16, 640, 3), np.uint8), matrix=(0, 1, -1, 0))
    assert first_frame(copy(source, tmp_path / "out.mp4").path).colorspace == 6


def interlaced(path, order):
    """Six frames that turn from blue to red, a step with each field."""
    fields = 2 * np.arange(6)[:, None] + (np.arange(32) + (order == "bff")) % 2
    frames = np.stack([20 + 18 * fields, 60 + 0 * fields, 220 - 18 * fields], axis=2)
    frames = frames[:, :, None].repeat(48, axis=2).astype(np.uint8)
    with av.open(str(path), "w") as container:
        options = {"crf": "5", "flags": "+ildct"}
        stream = container.add_stream("libx264", 25, options, width=48, height=32, pix_fmt="yuv444p")
        graph = chain(
            av.VideoFrame.from_ndarray(frames[0]), Fraction(1, 25), setfield=order, format="yuv444p"
        )
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = number
            graph.push(frame)
            container.mux(stream.encode(graph.pull()))
        container.mux(stream.encode())
    return frames.astype(int)


@pytest.mark.parametrize("suffix", VIDEO_CONTAINERS)
@pytest.mark.parametrize("order", ["tff", "bff"])
def test_fields_stay_apart_and_in_order_or_are_deinterlaced(tmp_path, suffix, order):
    expected = interlaced(tmp_path / "in.ts", order)
    video = copy(tmp_path / "in.ts", tmp_path / f"out{suffix}")
    assert [frame.timestamp * video.time_base * 25 for frame in video.samples] == list(range(6))
    pixels = video.samples[3].picture.pixels
    if suffix == ".webm":
        assert video.field_order is None
        assert np.abs(pixels - expected[3, int(order == "bff")]).mean() < 3
    else:
        assert video.field_order == order
        assert np.abs(pixels - expected[3]).mean() < 3


def test_ten_bits_stay_ten_bits(tmp_path):
    source = record(tmp_path / "in.mp4", picture(), pixel_format="yuv420p10le", color_trc=18)
    video = copy(source, tmp_path / "out.mp4")
    assert (video.deep, video.colour_tags["color_trc"]) == (True, 18)
    assert np.abs(video.samples[0].picture.pixels / 257 - picture()).mean() < 3
    with pytest.raises(InputError, match=r"more than 8 bits; write a \.mkv"):
        copy(source, tmp_path / "out.webm")


def test_linear_frames_become_a_video_that_looks_the_same(tmp_path):
    with write_video(tmp_path / "out.mp4", (16, 16), None, Fraction(25)) as append:
        append(Frame(Picture(np.full((16, 16, 3), 0.18, np.float32), Metadata(gamma=1)), 0))
    assert first_frame(tmp_path / "out.mp4").to_ndarray(format="rgb24").mean() == pytest.approx(118, abs=3)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (Picture(np.zeros((16, 16, 4), np.uint8)), "alpha"),
        (Picture(np.zeros((16, 16, 3), np.uint16), Metadata(foreign_space="HDR (PQ)")), "HDR"),
    ],
)
def test_frames_that_a_video_cannot_show_are_refused(tmp_path, frame, cause):
    with (
        pytest.raises(InputError, match=f"{cause}.*write a folder"),
        write_video(tmp_path / "out.mp4", (16, 16), None, Fraction(25)) as append,
    ):
        append(Frame(frame, 0))


def test_a_false_size_is_refused_before_any_decoding(tmp_path):
    with av.open(str(path := tmp_path / "in.ivf"), "w") as container:
        stream = container.add_stream("libvpx", width=48, height=32)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture())) + stream.encode())
    path.write_bytes(path.read_bytes().replace(struct.pack("<HH", 48, 32), struct.pack("<HH", 16000, 16000)))
    with pytest.raises(InputError, match="16000×16000, and the limit for video is 40 megapixels"):
        Video(path)


@pytest.mark.parametrize("content", [b"", b"not a video" * 20])
def test_a_file_that_is_no_video_is_refused(tmp_path, content):
    (path := tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"clip\.mp4"):
        Video(path)


def test_a_tag_that_is_not_utf8_does_not_cost_the_video(tmp_path):
    with av.open(str(source := tmp_path / "in.avi"), "w") as container:
        container.metadata["title"] = "caf?"
        stream = container.add_stream("mpeg4", width=48, height=32)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture())) + stream.encode())
    source.write_bytes(source.read_bytes().replace(b"caf?", b"caf\xe9"))
    assert copy(source, tmp_path / "out.mkv").metadata["title"].startswith("caf")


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
