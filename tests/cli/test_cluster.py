"""`--ray` on a real cluster of two workers, which this test starts on loopback."""

import contextlib
import socket
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from intrinsic_torch.cli.cluster import connected
from intrinsic_torch.io.folders import list_images
from intrinsic_torch.io.images import read_image, write_image


@pytest.fixture(scope="module")
def address():
    """Of a cluster that is started as `--ray local` starts one."""
    if not find_spec("ray"):
        pytest.skip("Ray is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 0}')
        with connected("local") as ray:
            yield ray.get_runtime_context().gcs_address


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


def test_a_killed_workers_files_are_redone(command, start, noisy, address):
    for number in range(6):
        write_image(f"in/{number}.png", np.roll(noisy, number))
    Path("in/empty.png").touch()
    with start(f"denoise in -o spread --ray {address}") as process:
        while not (workers := busy_workers()):
            assert process.is_alive(), process.finish()
            time.sleep(0.2)
        workers[0].kill()
        assert process.finish() == (1, ["intrinsic-torch: in/empty.png: the file is empty"])
    assert command("denoise in -o here --device cpu")[0] == 1
    assert_same_images("spread", "here")


def test_cameras_match_a_local_run(command, start, clean, address):
    for camera, view in enumerate((clean, clean[::-1])):
        for frame in range(8):
            light = np.where(np.arange(96) < 12 * frame, 0.6, 1)[:, None]
            write_image(f"camera{camera}/{frame}.png", (view * light).astype(np.uint8))
    Path("camera0/9.png").touch()
    with start(f"deshadow camera0 camera1 -o spread --ray {address}") as process:
        code, lines = process.finish()
    assert (code, lines) == command("deshadow camera0 camera1 -o here --device cpu")
    assert (code, len(lines)) == (0, 2)
    assert_same_images("spread", "here")


def test_a_cluster_that_is_not_there(command, photos):
    pytest.importorskip("ray")
    photos("a.png")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        code, (message,) = command(f"denoise a.png -o b.png --ray 127.0.0.1:{unused.getsockname()[1]}")
    assert code == 1
    assert "cannot reach a Ray cluster" in message
