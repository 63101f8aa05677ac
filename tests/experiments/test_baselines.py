import pytest
import torch

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.experiments.baselines import fitted_baselines
from intrinsic_torch.shading.metrics import mean_removed_error


@pytest.mark.parametrize(("shadow", "paint"), [(0.02, 0.1), (0.3, 1.2)])
def test_retinex_finds_the_threshold_between_shadow_and_paint_at_any_contrast(shadow, paint):
    shading = (shadow * (torch.arange(32) // 8 % 2)).exp().expand(1, 32, 32)
    albedo = (-paint * (torch.arange(32) // 6 % 2)).exp()[:, None]
    batch = (pair := Pair("stripes", shading * albedo, shading)).as_batch()
    methods = fitted_baselines([pair], torch.device("cpu"), "mse")
    error = mean_removed_error(methods["retinex"](batch.observed, batch.mask).log(), batch.target.log())
    assert error < 0.02 * shading.log().var()
