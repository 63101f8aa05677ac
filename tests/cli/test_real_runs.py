"""The command in a process of its own: killed, out of disk, and short of memory."""

import os
import resource
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

from intrinsic_torch.io.images import read_image, write_image

PROGRAM = Path(sys.executable).with_name("intrinsic-torch")
FULL_DISK = (resource.RLIMIT_FSIZE, 2000)


def wait_for(pattern, process):
    while not list(Path("out").glob(pattern)):
        assert process.is_alive()
        time.sleep(0.002)


@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        (signal.SIGKILL, (-signal.SIGKILL, [])),
        (signal.SIGTERM, (130, ["intrinsic-torch: interrupted; every file that was written is whole"])),
    ],
)
def test_a_killed_run_leaves_whole_files_and_resumes(command, start, photos, stop, expected):
    names = [f"{number}.png" for number in range(40)]
    photos(*(f"in/{name}" for name in names))
    with start("denoise in -o out") as process:
        wait_for("*.png", process)
        os.kill(process.pid, stop)
        assert process.finish() == expected
    finished = {path: path.stat().st_ino for path in Path("out").glob("*.png")}
    assert 0 < len(finished) < len(names)
    assert all(read_image(path).pixels.shape == (16, 24, 3) for path in finished)
    assert command("denoise in -o out --skip-existing") == (0, [])
    assert {path.name for path in Path("out").iterdir()} == set(names)
    assert all(path.stat().st_ino == inode for path, inode in finished.items())


def test_a_full_disk_keeps_the_earlier_result(start, noisy):
    write_image("in/large.png", noisy)
    write_image("in/small.png", noisy[:4, :4])
    write_image("out/large.png", ~noisy)
    with start("denoise in -o out --overwrite", FULL_DISK) as process:
        code, (message,) = process.finish()
    assert code == 1
    assert "out/large.png: cannot write" in message
    assert sorted(path.name for path in Path("out").iterdir()) == ["large.png", "small.png"]
    np.testing.assert_array_equal(read_image("out/large.png").pixels, ~noisy)


@pytest.fixture
def footage(command, clean):
    for frame in range(24):
        light = np.where(np.arange(96) < 4 * frame, 0.6, 1)[:, None]
        write_image(f"frames/{frame}.png", (clean * light).astype(np.uint8))


@pytest.mark.parametrize("line", ["deshadow frames -o out/a.mp4", "learn-scene frames -o out/a.safetensors"])
def test_a_full_disk_leaves_no_video_or_scene(start, footage, line):
    with start(line, FULL_DISK) as process:
        code, (message,) = process.finish()
    assert (code, list(Path("out").iterdir())) == (1, [])
    assert "cannot write" in message


def test_a_killed_run_leaves_no_video(command, start, footage):
    line = "deshadow frames -o out/a.mp4"
    with start(line) as process:
        wait_for(".*.mp4", process)
    assert {path.name[0] for path in Path("out").iterdir()} == {"."}
    assert command(line)[0] == 0
    assert [path.name for path in Path("out").iterdir()] == ["a.mp4"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the memory cap")
def test_false_sizes_are_refused_under_a_memory_cap(command, photos):
    side = 60_000
    fields = {
        "a.png": (b"IHDR", 4, struct.pack(">II", side, side)),
        "a.jpg": (b"\xff\xc0", 5, struct.pack(">HH", side, side)),
        "a.bmp": (b"BM", 18, struct.pack("<II", side, side)),
        "a.exr": (b"dataWindow", 29, struct.pack("<II", side, side)),
    }
    photos("in/a.tif", *(f"in/{name}" for name in fields))
    for name, (landmark, distance, size) in fields.items():
        content = bytearray(Path("in", name).read_bytes())
        start = content.index(landmark) + distance
        content[start : start + len(size)] = size
        Path("in", name).write_bytes(content)
    with tifffile.TiffFile("in/a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(side)
    run = subprocess.run(
        [PROGRAM, "denoise", "in", "-o", "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        capture_output=True,
        text=True,
    )
    messages = run.stderr.splitlines()
    assert (run.returncode, len(messages)) == (1, 5)
    assert all("limit is 300 megapixels" in message or "header claims" in message for message in messages)


@pytest.mark.parametrize("name", ["a.png", "a.exr"])
def test_the_process_ends_without_a_word_from_its_libraries(command, photos, name):
    photos(name)
    run = subprocess.run([PROGRAM, "denoise", name, "-o", f"clean_{name}"], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert read_image(f"clean_{name}").pixels.shape == (16, 24, 3)
