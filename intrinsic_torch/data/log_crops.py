"""Training crops for the shading estimators that work on log images."""

from collections.abc import Sequence

import torch

from intrinsic_torch.data.batches import Batch, Crops, Pair, Sampler
from intrinsic_torch.shading.model import log_input


def in_logs(pair: Pair, colour: bool = False) -> Pair:
    """The log image and its grey log shading, prepared as `decompose` prepares its input."""
    batch = pair.as_batch()
    observed = batch.observed.expand(-1, 3, -1, -1) if colour else batch.observed.mean(1, keepdim=True)
    log_image, known, _ = log_input(observed, batch.mask)
    log_shading, known, _ = log_input(batch.target.mean(1, keepdim=True), known > 0)
    return Pair(pair.name, log_image[0], log_shading[0], known[0] > 0)


def log_crops(pairs: Sequence[Pair], size: int, device: torch.device) -> Sampler:
    crops = Crops([in_logs(pair) for pair in pairs], device)
    return lambda count, generator: crops.sample(count, size, generator)


def with_random_contrast(crops: Sampler, jitter: float) -> Sampler:
    """Scale each crop's log shading and log albedo by two log-normal factors, of spread `jitter`."""

    def sample(count: int, generator: torch.Generator) -> Batch:
        batch = crops(count, generator)
        draws = torch.randn(2, count, 1, 1, 1, generator=generator, device=batch.target.device)
        shading, albedo = (jitter * draws).exp() * torch.stack([batch.target, batch.observed - batch.target])
        return Batch(shading + albedo, shading, batch.mask)

    return sample if jitter else crops
