import subprocess
import sys

import pytest

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import atomic_write, remove_leftovers, write_bytes

KILLED = """
import os
from intrinsic_torch.io.atomic import atomic_write

with atomic_write("a.mp4") as first, atomic_write("b.mp4") as second:
    second.write_text("b")
    os._exit(1)
"""
SECOND_RUN = """
from pathlib import Path
from intrinsic_torch.io.atomic import remove_leftovers, write_bytes

remove_leftovers([Path("a.mp4")])
write_bytes("a.mp4", b"second")
"""
FULL_DISK = """
import resource, sys
import numpy as np
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.images import write_image

pixels = np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8)
for path in sys.argv[1:]:
    write_image(path, pixels)
    whole = open(path, "rb").read()
    for space in (0, 100, len(whole) // 2, len(whole) - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (space, -1))
        try:
            write_image(path, pixels)
        except InputError as error:
            print(error)
        assert open(path, "rb").read() == whole, (path, space)
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""


def test_a_failure_keeps_the_old_file(tmp_path):
    path = tmp_path / "new" / "a.txt"
    write_bytes(path, b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_bytes(b"half")
        raise KeyboardInterrupt
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a").touch(0o600)
    write_bytes(tmp_path / "a", b"new")
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="a: cannot write"):
        write_bytes(tmp_path / "file" / "a", b"")


def test_only_what_killed_runs_left_of_the_named_files_is_removed(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path)
    assert len(list(tmp_path.glob("*.mp4"))) == 2
    remove_leftovers([tmp_path / "a.mp4"])
    assert [path.read_text() for path in tmp_path.glob("*.mp4")] == ["b"]
    remove_leftovers([tmp_path / "b.mp4"])
    assert list(tmp_path.iterdir()) == []


def test_a_second_run_leaves_the_first_ones_file_alone(tmp_path):
    with atomic_write(tmp_path / "a.mp4") as first:
        first.write_text("first")
        subprocess.run([sys.executable, "-c", SECOND_RUN], cwd=tmp_path, check=True)
        assert (tmp_path / "a.mp4").read_text() == "second"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


def test_every_format_survives_a_full_disk(tmp_path):
    names = [f"a.{suffix}" for suffix in ("bmp", "exr", "jpg", "png", "tif", "webp")]
    run = subprocess.run(
        [sys.executable, "-c", FULL_DISK, *names], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert [line.partition(": cannot write")[0] for line in run.stdout.splitlines()] == sorted(names * 4)
    assert sorted(path.name for path in tmp_path.iterdir()) == names
