import torch
import torch.nn.functional as F

from intrinsic_torch.shading import upsampling
from intrinsic_torch.shading.upsampling import enlarge_shading

FLOOR = torch.tensor(1e-6)


def shrunk(image):
    return F.interpolate(image, (24, 20), mode="bilinear", antialias=True)


def shadow_and_print():
    shading, albedo = torch.ones(2, 1, 3, 120, 100)
    shading[..., 73:] = 0.3
    albedo[:, :, 30:90:7, 10:40] = 0.1
    return shading, albedo


def test_a_shadow_edge_comes_back_sharp_and_print_stays_out():
    shading, albedo = shadow_and_print()
    image = shading * albedo
    enlarged = enlarge_shading(shrunk(shading).log(), shrunk(image), image, None, FLOOR)
    torch.testing.assert_close(enlarged, shading, atol=0.02, rtol=0)
    assert (F.interpolate(shrunk(shading), (120, 100), mode="bilinear") - shading).abs().max() > 0.25


def test_strips_equal_the_whole(monkeypatch):
    image = torch.rand(1, 3, 121, 97)
    arguments = (shrunk(image).log() / 2, shrunk(image), image, None, FLOOR)
    whole = enlarge_shading(*arguments)
    monkeypatch.setattr(upsampling, "STRIP_PIXELS", 700)
    torch.testing.assert_close(enlarge_shading(*arguments), whole)
