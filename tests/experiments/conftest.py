import json
from pathlib import Path

import pytest

from intrinsic_torch.experiments.main import main


@pytest.fixture
def run():
    """Run an experiment in a folder, by default on the CPU, and return its metrics."""

    def in_folder(command, folder, *overrides):
        assert main(command, ["device=cpu", *overrides, f"hydra.run.dir={folder}"]) == 0
        return json.loads(Path(folder, "metrics.json").read_text())

    return in_folder
