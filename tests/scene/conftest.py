from types import SimpleNamespace

import numpy as np
import pytest

from intrinsic_torch import Scene
from intrinsic_torch.data.street import Street


@pytest.fixture(scope="session")
def street():
    """Half a day without traffic: a scene learned from the even frames, and the odd ones to test on."""
    made = Street(96, 72, 96, days=0.5, traffic=0)
    frames = np.stack(list(made.images()))
    frames.flags.writeable = False
    return SimpleNamespace(made=made, train=frames[::2], test=frames[1::2], scene=Scene.fit(frames[::2]))
