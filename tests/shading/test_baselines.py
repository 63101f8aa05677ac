import torch

from intrinsic_torch.experts.architecture import StageLayout
from intrinsic_torch.experts.pipeline import Stage
from intrinsic_torch.shading.baselines import ClassifiedDerivatives, Retinex
from intrinsic_torch.shading.metrics import mean_removed_error


def painted_ramp(paint, device="cpu"):
    """A log image with a painted square, and its log shading."""
    shading = torch.linspace(0, 0.5, 40, device=device).expand(1, 1, 40, 40)
    image = shading.repeat(1, 3, 1, 1)
    image[:, :, 10:30, 10:30] += torch.tensor(paint, device=device).view(3, 1, 1)
    return image, shading


def test_retinex_removes_a_strong_edge_and_keeps_the_ramp(device):
    image, shading = painted_ramp([-1.0, -1.0, -1.0], device)
    assert mean_removed_error(Retinex().to(device)(image), shading) < 0.02 * shading.var()


def test_only_colour_retinex_removes_faint_paint_of_another_hue():
    image, shading = painted_ramp([-0.25, 0.0, 0.0])
    grey, colour = (mean_removed_error(Retinex(each)(image), shading) for each in (False, True))
    assert colour < 0.25 * grey


def test_colour_retinex_has_finite_gradients_on_grey_pixels():
    retinex = Retinex(colour=True)
    retinex(painted_ramp([-1.0, -1.0, -1.0])[0]).square().sum().backward()
    assert all(each.grad.isfinite() for each in retinex.parameters())


@torch.no_grad()
def test_classified_derivatives_keep_what_the_experts_call_shading():
    image = torch.rand(1, 1, 12, 12)
    stage = Stage(StageLayout("basic", "derivatives", n_experts=1), channels=1, pictures=1, context=0)
    stage.experts.coefficients.zero_()[..., -1] = 1
    torch.testing.assert_close(ClassifiedDerivatives(stage)(image), image - image.mean(), atol=1e-3, rtol=0)
    stage.experts.coefficients[..., -1] = -1
    assert not ClassifiedDerivatives(stage)(image).any()
