"""`--ray` on a real cluster of two workers, which this test starts on loopback."""

import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from intrinsic_torch.cli.cluster import private_environment
from intrinsic_torch.io.folders import list_images
from intrinsic_torch.io.images import read_image, write_image

PROGRAM = Path(sys.executable).with_name("intrinsic-torch")


@pytest.fixture(scope="module")
def address():
    with private_environment():
        ray = pytest.importorskip("ray")
        context = ray.init(
            "local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=10**8
        )
        yield context.address_info["gcs_address"]
        ray.shutdown()


def busy_workers():
    import psutil  # Ray carries it.

    workers = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "ray::_call" in "".join(child.cmdline()):
                workers.append(child)
    return workers


def assert_same_images(folder, expected):
    assert sorted(path.relative_to(folder) for path in Path(folder).rglob("*")) == sorted(
        path.relative_to(expected) for path in Path(expected).rglob("*")
    )
    for first, second in zip(list_images(folder), list_images(expected), strict=True):
        np.testing.assert_allclose(read_image(first).pixels, read_image(second).pixels, atol=1)


def test_a_killed_workers_files_are_redone(command, noisy, address):
    for number in range(16):
        write_image(f"in/{number}.png", np.tile(np.roll(noisy, number), (3, 2, 1)))
    Path("in/empty.png").touch()
    line = [PROGRAM, "denoise", "in", "-o", "spread", "--ray", address]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        while not (list(Path("spread").glob("*.png")) and (workers := busy_workers())):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        workers[0].kill()
        messages = process.stderr.read().splitlines()
    assert process.returncode == 1
    assert messages == ["intrinsic-torch: in/empty.png: the file is empty"]
    assert command("denoise in -o here --device cpu")[0] == 1
    assert_same_images("spread", "here")


def test_cameras_match_a_local_run(command, clean, address):
    for camera, view in enumerate((clean, clean[::-1])):
        for frame in range(8):
            light = np.where(np.arange(96) < 12 * frame, 0.6, 1)[:, None]
            write_image(f"camera{camera}/{frame}.png", (view * light).astype(np.uint8))
    subprocess.run([PROGRAM, "deshadow", "camera0", "camera1", "-o", "spread", "--ray", address], check=True)
    assert command("deshadow camera0 camera1 -o here --device cpu")[0] == 0
    assert_same_images("spread", "here")


def test_a_cluster_that_is_not_there(command, photos):
    pytest.importorskip("ray")
    photos("a.png")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        code, (message,) = command(f"denoise a.png -o b.png --ray 127.0.0.1:{unused.getsockname()[1]}")
    assert code == 1
    assert "cannot reach a Ray cluster" in message
