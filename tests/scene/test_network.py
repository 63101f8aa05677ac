import pytest
import torch

from intrinsic_torch.scene.network import Prediction


@pytest.mark.parametrize(("radius", "taken"), [(8, 0.0), (50, 1.0)])
def test_a_lone_trusted_patch_is_not_light(radius, taken):
    line = torch.arange(120.0) - 60
    logits = torch.full((1, 5, 120, 120), -12.0)
    logits[0, 0] += 24 * (torch.hypot(line, line[:, None]) < radius)
    prediction = Prediction(torch.ones(1, 3, 240, 240), torch.ones(1, 3, 120, 120), logits, wary=True)
    assert float(prediction.light().max()) == pytest.approx(taken, abs=0.01)
