import json
from pathlib import Path

import pytest

from intrinsic_torch.experiments.main import main


@pytest.fixture
def run():
    """Run an experiment on the CPU, in a folder, and return its metrics."""

    def in_folder(command, folder, *overrides):
        assert main(command, [*overrides, "device=cpu", f"hydra.run.dir={folder}"]) == 0
        return json.loads(Path(folder, "metrics.json").read_text())

    return in_folder
