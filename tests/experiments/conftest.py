import json
from pathlib import Path

import pytest
from PIL import Image
from skimage import data
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from intrinsic_torch.experiments.dashboard import Dashboard
from intrinsic_torch.experiments.main import main
from intrinsic_torch.training import trainer


@pytest.fixture
def figures():
    """Ask for this to have figures drawn. Drawing takes longer than a tiny run does."""


@pytest.fixture
def run(request, monkeypatch):
    """Run an experiment in a folder, by default on the CPU, and return its metrics."""
    if "figures" not in request.fixturenames:
        monkeypatch.setattr(Dashboard, "pictures", lambda *_: None)
        monkeypatch.setattr(Dashboard, "figure", lambda *_: None)

    def in_folder(command, folder, *overrides):
        assert main(command, ["device=cpu", *overrides, f"hydra.run.dir={folder}"]) == 0
        return json.loads(Path(folder, "metrics.json").read_text())

    return in_folder


@pytest.fixture
def interrupted(monkeypatch):
    """Train, as far as a Ctrl-C just after the third step is saved, and return the exit code."""
    save = trainer._State.save

    def save_and_stop(state, path):
        save(state, path)
        if state.step == 3:
            raise KeyboardInterrupt

    def train(*overrides):
        with monkeypatch.context() as patch:
            patch.setattr(trainer._State, "save", save_and_stop)
            return main("train", overrides)

    return train


@pytest.fixture
def curve():
    """The values that a run's folder holds for one TensorBoard tag."""
    return lambda folder, tag: [each.value for each in EventAccumulator(str(folder)).Reload().Scalars(tag)]


@pytest.fixture
def own_photos(tmp_path):
    """Overrides for a few small colour photos, in a folder with an awkward name."""
    (folder := tmp_path / "my photos (é), v=2").mkdir()
    photo = data.coffee()
    for index in range(4):
        Image.fromarray(photo[60 + 50 * index :, 200:][:48, :56]).save(folder / f"{index}.png")
    return ["data=folder", f"data.root={folder}"]
