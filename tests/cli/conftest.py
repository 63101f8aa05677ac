import numpy as np
import pytest
from skimage import data

from intrinsic_torch.cli.main import main
from intrinsic_torch.io.images import write_image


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
