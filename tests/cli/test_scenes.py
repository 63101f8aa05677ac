from pathlib import Path

import av
import numpy as np
import pytest
from skimage import data

from intrinsic_torch import Scene
from intrinsic_torch.data.street import Street
from intrinsic_torch.io.images import read_image, write_image
from intrinsic_torch.io.video import Video
from intrinsic_torch.scene.metrics import flicker_left

FRAMES = np.stack(list(Street(12, 49, 65, days=0.3, traffic=0).images()))
NAMES = [f"day{number // 6 + 9}/{number % 6 + 7}.png" for number in range(12)]


def write_frames(folder, frames=FRAMES):
    for name, frame in zip(NAMES, frames, strict=False):
        write_image(Path(folder, name), frame)


def read_frames(folder):
    return np.stack([read_image(Path(folder, name)).pixels for name in NAMES])


def files(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def scene():
    return Scene.fit(FRAMES, device="cpu")


@pytest.fixture
def learned(command, scene):
    scene.save("scene.safetensors")
    return "--scene scene.safetensors"


@pytest.fixture
def run(command):
    write_frames("frames")
    return lambda line: command(f"{line} --device cpu")


def test_a_folder_gives_what_python_gives_under_the_same_names(run, scene):
    visited = FRAMES.copy()
    visited[4:7, 25:45, 20:32] = (230, 20, 200)
    write_frames("visited", visited)
    assert run("learn-scene frames -o scene.safetensors") == (0, [])
    assert run("deshadow visited -o given --scene scene.safetensors --masks masks") == (0, [])
    assert run("deshadow frames -o learned") == (0, [])
    expected = scene.analyse(visited)
    assert np.abs(read_frames("given") - expected.normalized.astype(int)).max() <= 1
    assert np.abs(read_frames("learned") - scene.normalize(FRAMES).astype(int)).max() <= 1
    assert (read_frames("masks") != 255 * expected.foreground).mean() < 1e-3 < expected.foreground.mean()


def test_frames_become_a_video_and_a_video_a_video(run, learned):
    assert run(f"deshadow frames -o steady.mkv --fps 5 {learned}") == (0, [])
    assert run(f"deshadow steady.mkv -o again.mp4 --masks masks {learned}") == (0, [])
    video = Video(Path("again.mp4"))
    frames = list(video.frames(pytest.fail))
    assert flicker_left(FRAMES, np.stack([frame.picture.pixels for frame in frames])) < 0.3
    assert [float(frame.timestamp * video.time_base) for frame in frames] == pytest.approx(np.arange(12) / 5)
    assert sorted(path.name for path in Path("masks").iterdir()) == [f"{n:06}.png" for n in range(1, 13)]


@pytest.mark.parametrize("line", ["deshadow cut.mkv -o out.mp4", "learn-scene cut.mkv -o out.safetensors"])
def test_what_a_cut_video_holds_is_used_and_the_run_fails(run, learned, line):
    run(f"deshadow frames -o whole.mkv --exposure-only {learned}")
    Path("cut.mkv").write_bytes(Path("whole.mkv").read_bytes()[:-150])
    code, (message,) = run(line)
    assert code == 1 and "cut.mkv: the file is cut short" in message
    assert Path(line.split()[-1]).stat().st_size > 0


def test_fps_times_a_raw_stream(run):
    with av.open("in.h264", "w") as container:
        stream = container.add_stream("libx264", width=64, height=48)
        for frame in FRAMES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    assert run("deshadow in.h264 -o out.mp4 --fps 4") == (0, [])
    with av.open("out.mp4") as container:
        assert container.duration == 3 * av.time_base


def test_masks_need_no_other_output(run):
    assert run("deshadow frames --masks masks") == (0, [])
    assert {path.parts[0] for path in files()} == {"frames", "masks"} and len(files("masks")) == 12


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--strength 0.4", {"strength": 0.4}),
        ("--exposure-only", {"exposure_only": True}),
        ("--ignore left.png", {"ignore": np.indices(FRAMES.shape[1:3])[1] < 30}),
    ],
)
def test_the_options_do_what_they_do_in_python(run, scene, learned, line, options):
    write_image("left.png", (np.indices(FRAMES.shape[1:3])[1] < 30) * np.uint8(255))
    assert run(f"deshadow frames -o out {learned} {line}") == (0, [])
    expected = scene.normalize(FRAMES, **options)
    assert np.abs(scene.normalize(FRAMES) - expected.astype(int)).max() > 5
    assert np.abs(read_frames("out") - expected.astype(int)).max() <= 1


def test_a_videos_foreign_opening_frames_are_named_and_passed_over(run, learned):
    foreign = data.astronaut()[:196:4, 100:360:4]
    for number, frame in enumerate([foreign] * 5 + [*FRAMES] * 2 + [foreign]):
        write_image(f"mixed/{number}.png", frame)
    run(f"deshadow mixed -o mixed.mkv {learned} --strength 0 --exposure-only")
    for given in (learned, ""):
        code, (line,) = run(f"deshadow mixed.mkv -o out.mkv --overwrite {given}")
        assert code == 0 and line.endswith("frames 1-5, 30")


def test_one_image_needs_a_scene(run, learned):
    assert "at least 3 frames" in run("deshadow frames/day9/7.png -o one.png")[1][0]
    assert run("deshadow frames/day9/7.png -o one.png --scene scene.safetensors") == (0, [])
    assert read_image("one.png").pixels.shape == FRAMES[0].shape


def test_bad_frames_are_named_once_skipped_and_counted(run):
    Path("frames/day9/0.png").write_bytes(b"")
    Path("frames/day9/70.png").write_bytes(Path("frames/day9/7.png").read_bytes()[:300])
    write_image("frames/day1.png", FRAMES[0, 1:])
    code, lines = run("deshadow frames -o out")
    assert code == 0 and len(lines) == 4, lines
    assert [Path(line.split(": ")[1]).name for line in lines] == ["day1.png", "0.png", "70.png", "frames"]
    assert "3 frames skipped" in lines[-1]
    assert len(files("out")) == 12


def test_grey_and_deep_frames_keep_their_form(run):
    write_image("frames/day9/8.png", FRAMES[1, ..., 1])
    write_image("frames/day9/9.png", FRAMES[2] * np.uint16(257))
    assert run("deshadow frames -o out") == (0, [])
    assert read_image("out/day9/8.png").pixels.shape == FRAMES.shape[1:3]
    assert np.abs(read_image("out/day9/9.png").pixels / 257 - read_image("out/day9/10.png").pixels).mean() < 4


@pytest.mark.parametrize("other", [FRAMES[:, 2:], np.stack([data.astronaut()[:196:4, 100:360:4]] * 4)])
def test_another_camera_is_refused_and_nothing_is_written(run, learned, other):
    write_frames("other", other)
    before = files()
    code, (line,) = run("deshadow other -o out --scene scene.safetensors --masks masks")
    assert code == 1 and "other" in line and "another camera" in line
    assert files() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("deshadow frames -o frames --overwrite", "never overwritten"),
        ("deshadow frames -o frames --skip-existing", "never overwritten"),
        ("deshadow frames -o out --masks frames --overwrite", "never overwritten"),
        ("learn-scene frames -o frames/day9/7.png --overwrite", "a .safetensors file"),
        ("deshadow notes.mp4 -o notes.mp4 --overwrite", "never overwritten"),
        ("deshadow frames -o notes.mp4", "already exists"),
        ("deshadow frames -o out --masks out", "written there"),
        ("deshadow frames -o out.png", "folder or a video"),
        ("deshadow notes.mp4 -o out.gif", "kind of video"),
        ("deshadow notes.mp4 -o out.mp4", "notes.mp4: cannot read"),
        ("deshadow missing -o out", "missing: no such file"),
        ("deshadow frames -o out --scene notes.mp4", "not a scene file"),
        ("deshadow frames -o out --ignore missing.png", "missing.png"),
        ("learn-scene frames --lights 1 -o scene.safetensors", "lights"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, line, cause):
    Path("notes.mp4").write_text("notes")
    before = files()
    code, lines = run(line)
    assert code == 1 and len(lines) == 1 and cause in lines[0], lines
    assert files() == before


def test_a_run_resumes_and_never_reads_its_own_results(run, learned):
    line = f"deshadow frames -o frames/steady --masks frames/masks {learned}"
    assert run(line) == (0, [])
    whole = files()
    Path("frames/steady/day9/8.png").unlink()
    assert run(f"{line} --skip-existing") == (0, [])
    assert files().keys() == whole.keys()
    assert np.abs(read_frames("frames/steady").std(0)).mean() < 3


def test_several_inputs_teach_one_scene_if_their_sizes_agree(run, scene):
    write_frames("second", FRAMES[6:])
    write_frames("first", FRAMES[:6])
    assert run("learn-scene first second -o both.safetensors") == (0, [])
    np.testing.assert_allclose(Scene.load("both.safetensors").reflectance, scene.reflectance, atol=1e-3)
    write_frames("small", FRAMES[:3, 1:])
    code, (line,) = run("learn-scene first small -o mixed.safetensors")
    assert code == 1 and "another camera" in line


def test_many_cameras_each_get_their_own_and_one_failure_stops_no_other(run):
    write_frames("mirrored", FRAMES[:, :, ::-1])
    write_frames("short", FRAMES[:2])
    code, (line,) = run("learn-scene frames short mirrored -o scenes")
    assert code == 1 and "short" in line
    assert run("deshadow frames mirrored -o out --scene scenes") == (0, [])
    assert np.abs(read_frames("out/frames") - read_frames("out/mirrored")[:, :, ::-1].astype(int)).mean() < 2
