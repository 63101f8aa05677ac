import math

import pytest
import torch

from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.synthetic.lighting import lambert, surface_normals, visibility


def lamp_at_right(degrees):
    angle = math.radians(degrees)
    return torch.tensor([math.cos(angle), 0, math.sin(angle)]).view(1, 3, 1, 1)


@pytest.mark.parametrize("elevation", [30, 45, 60])
def test_a_wall_casts_a_shadow_as_long_as_geometry_says(elevation):
    height = torch.zeros(1, 1, 200, 200)
    height[..., 180:184] = 80
    lit = visibility(Canvas(1, 200, torch.Generator().manual_seed(0)), height, lamp_at_right(elevation))
    assert (lit[0, 0, 100] < 0.5).sum().item() == pytest.approx(
        80 / math.tan(math.radians(elevation)), abs=12
    )
    assert (lit[..., 192:] > 0.99).all()


def test_a_slope_is_lit_by_the_cosine_of_its_angle_to_the_lamp():
    falling_to_the_right = -torch.arange(8.0).expand(1, 1, 8, 8)
    light = lambert(surface_normals(falling_to_the_right), lamp_at_right(15))
    torch.testing.assert_close(light, torch.full_like(light, math.cos(math.radians(30))))
