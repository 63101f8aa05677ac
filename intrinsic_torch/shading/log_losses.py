"""What the paper's shading estimator and Retinex minimise. Images and shadings are logarithms."""

import math

from torch import Tensor

from intrinsic_torch.shading.baselines import log_grey
from intrinsic_torch.shading.metrics import lmse, mean_removed_error

# The paper's log images run from 0 to 255. Spread over the range of an 8-bit photo, one level is this much.
GREY_LEVEL = math.log(256) / 255


def _squared_error(estimate: Tensor, image: Tensor, truth: Tensor, mask: Tensor | None) -> Tensor:
    return mean_removed_error(estimate, truth, mask).mean() / GREY_LEVEL**2


def _local_error(estimate: Tensor, image: Tensor, truth: Tensor, mask: Tensor | None) -> Tensor:
    grey = log_grey(image)
    return lmse(estimate.exp(), (grey - estimate).exp(), truth.exp(), (grey - truth).exp(), mask).mean()


LOG_LOSSES = {"mse": _squared_error, "lmse": _local_error}
