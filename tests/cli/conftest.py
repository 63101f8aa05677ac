import multiprocessing
import os
from contextlib import contextmanager

import numpy as np
import pytest
from skimage import data

from intrinsic_torch.cli.main import main
from intrinsic_torch.io.images import write_image

PRELOADED = ["cli.main", "cli.runner", "cli.footage", "denoising.api", "scene.scene"]
CHILD = """
import os, resource, sys
from intrinsic_torch.cli.main import main

os.environ.update(environment)
os.dup2(os.open(log, os.O_WRONLY), 2)
for limit, size in limits:
    resource.setrlimit(limit, (size, size))
sys.exit(main(arguments))
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command line in a scratch folder, and returns its exit code and the lines of stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            code = main(line.split() if isinstance(line, str) else line)
        except SystemExit as stop:
            code = stop.code
        return code, capfd.readouterr().err.splitlines()

    return run


@pytest.fixture
def start(command, tmp_path_factory):
    """Starts a command line in a process of its own, forked from one that has imported torch already.

    `finish()` gives the process's exit code and the lines of stderr.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"intrinsic_torch.{name}" for name in PRELOADED])

    @contextmanager
    def run(line, *limits):
        (log := tmp_path_factory.mktemp("log") / "stderr").touch()
        values = {"arguments": line.split(), "environment": dict(os.environ), "log": log, "limits": limits}
        process = context.Process(target=exec, args=(CHILD, values))
        process.start()
        process.finish = lambda: process.join() or (process.exitcode, log.read_text().splitlines())
        try:
            yield process
        finally:
            process.kill()
            process.join()

    return run


@pytest.fixture
def clean():
    return np.ascontiguousarray(data.astronaut()[40:104, 180:276])


@pytest.fixture
def noisy(clean):
    return np.random.default_rng(0).normal(clean, 20).clip(0, 255).round().astype(np.uint8)


@pytest.fixture
def photos(tmp_path, noisy):
    """Writes a small photo under each name given."""

    def write(*names):
        for name in names:
            write_image(tmp_path / name, noisy[:16, :24])

    return write
