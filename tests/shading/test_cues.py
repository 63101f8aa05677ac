import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from intrinsic_torch.shading.cues import ALL_PLANES, LOCAL_PLANES, cues


@settings(max_examples=15)
@given(height=st.integers(1, 40), width=st.integers(1, 40))
def test_any_size_has_finite_cues_that_start_with_the_local_ones(device, height, width):
    logs, known = 3 * torch.randn(2, 3, height, width), (torch.rand(2, 1, height, width) > 0.3).float()
    every, local = (cues(logs.to(device), known.to(device), count) for count in (ALL_PLANES, LOCAL_PLANES))
    assert every.shape == (2, ALL_PLANES, height, width) and every.isfinite().all()
    assert torch.equal(every[:, :LOCAL_PLANES], local)


def test_among_its_hue_a_shadow_shows_and_paint_does_not():
    logs = torch.zeros(1, 3, 112, 112)
    logs[..., 56:] = torch.tensor([-1.0, -2, -3]).view(3, 1, 1)
    logs[:, :, 56:] += math.log(0.3)
    relative = cues(logs, torch.ones(1, 1, 112, 112), ALL_PLANES)[0, -1] / 1.5
    assert float(relative[20, 20] - relative[20, 90]) == pytest.approx(0, abs=0.01)
    assert float(relative[58, 20] - relative[53, 20]) == pytest.approx(math.log(0.3), abs=0.05)


def test_unknown_pixels_are_no_witnesses():
    logs, known = torch.zeros(1, 3, 56, 56), torch.ones(1, 1, 56, 56)
    logs[..., 28:], known[..., 28:] = -2, 0
    assert cues(logs, known, ALL_PLANES)[0, -3:, :, :28].abs().max() < 1e-4
