import torch

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.data.log_crops import with_random_contrast


def test_random_contrast_scales_shading_and_albedo_apart(device):
    shading, albedo = 1 + torch.rand(2, 300, 1, 4, 4, device=device)
    crops = with_random_contrast(lambda count, generator: Batch(shading + albedo, shading), jitter=0.3)
    batch = crops(300, torch.Generator(device).manual_seed(0))
    factors = torch.stack([batch.target / shading, (batch.observed - batch.target) / albedo]).log().flatten(2)
    assert factors.std(2).max() < 1e-4
    assert (factors[..., 0].std(1) - 0.3).abs().max() < 0.05
    assert torch.corrcoef(factors[..., 0])[0, 1].abs() < 0.2
