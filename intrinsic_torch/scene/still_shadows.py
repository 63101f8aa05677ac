"""Removing objects from footage whose shadows only fade and deepen, as in minutes of video.

There a few numbers describe the light, so each pixel can be predicted by robust regression on them.
That exposes the small and slow objects that the search on cells misses.
"""

import statistics

import torch
from torch import Tensor

from intrinsic_torch.scene.grids import box_mean, dilate, magnitude, sampled, smooth_knots, spread_knots
from intrinsic_torch.scene.masks import foreground_masks, learn_noise, log_ratio
from intrinsic_torch.scene.resampling import log_cells, to_cells
from intrinsic_torch.scene.sampling import evenly
from intrinsic_torch.scene.view import HIGHEST, LOWEST

FEWEST_BACKGROUNDS = 12
MOST_SIGNALS = 4
UNEXPLAINED = 0.011  # The share of a picture that may be neither predicted nor an object.
_STRIP_VALUES = 2**20


def repainted_if_still(backgrounds: list[Tensor]) -> list[Tensor] | None:
    """(h, w, C) backgrounds with the prediction painted over their objects; None if the shadows move."""
    if len(backgrounds) < FEWEST_BACKGROUNDS:
        return None
    signals = _light_signals(backgrounds)
    rows = max(1, _STRIP_VALUES // (len(backgrounds) * backgrounds[0][0].numel()))
    strips = zip(*(background.split(rows) for background in backgrounds), strict=True)
    responses = torch.cat([_robust_responses(torch.stack(strip).float().log_(), signals) for strip in strips])

    def compared(index: int) -> tuple[Tensor, Tensor]:
        return _prediction(backgrounds[index], responses @ signals[index])

    trials = evenly(len(backgrounds), 2 * FEWEST_BACKGROUNDS)
    noise = learn_noise(torch.cat([magnitude(compared(index)[1]) for index in trials]))
    unexplained = []
    for prediction, ratio in map(compared, trials[::2]):
        wrong = magnitude(box_mean(ratio)) > 0.08
        unexplained.append(float((wrong * (1 - _objects(ratio, prediction, noise))).mean()))
    if statistics.median(unexplained) > UNEXPLAINED:
        return None
    cleaned = []
    for index, background in enumerate(backgrounds):
        prediction, ratio = compared(index)
        share = box_mean(_objects(ratio, prediction, noise)).permute(0, 2, 3, 1)
        cleaned.append(background[None].float().lerp_(prediction, share)[0].half())
    return cleaned


def _objects(ratio: Tensor, prediction: Tensor, noise: Tensor) -> Tensor:
    return dilate(foreground_masks(ratio, prediction, noise), 2)


def _light_signals(backgrounds: list[Tensor]) -> Tensor:
    """(N, k): a constant, and the principal components over time that act on most of the picture."""
    cells = sampled(log_cells(backgrounds), 1200).flatten(1).cpu()
    in_time, strengths, in_space = (each[..., :MOST_SIGNALS] for each in torch.svd(cells - cells.mean(0)))
    widespread = (in_space.abs().median(0).values * len(in_space) ** 0.5 > 0.25) & (strengths > 1e-3)
    signals = torch.cat([torch.ones_like(cells[:, :1]), in_time[:, widespread] * len(cells) ** 0.5], 1)
    return signals.to(backgrounds[0].device)


def _robust_responses(logs: Tensor, signals: Tensor) -> Tensor:
    """(rows, w, C, k): how each pixel of (N, rows, w, C) logs follows the signals, outliers aside."""
    values, count = logs.flatten(1, 2).permute(2, 0, 1).contiguous(), signals.shape[1]
    products = (signals[:, :, None] * signals[:, None]).flatten(1)
    ridge = 1e-3 * torch.eye(count, dtype=logs.dtype, device=logs.device)
    start = values.mean(1, keepdim=True)
    values -= start
    weights = torch.ones_like(values[0])
    for tolerance in (0.15, 0.07, 0.04, 0.04, None):
        normal = (weights.T @ products).view(-1, count, count) + ridge
        responses = torch.linalg.solve_ex(normal, (signals.T @ (values * weights)).permute(2, 1, 0)).result
        if tolerance:
            errors = (signals @ responses.permute(2, 1, 0)).sub_(values).square_().mean(0)
            weights = errors.div_(tolerance**2).add_(1).reciprocal_()
    responses[:, 0] += start[:, 0].T
    return responses.mT.reshape(*logs.shape[1:], count)


def _prediction(background: Tensor, regressed: Tensor) -> tuple[Tensor, Tensor]:
    """The regression's picture with the background's own soft light, and the background's log ratio to it."""
    picture, prediction = background[None].float(), regressed[None].exp_()
    soft = smooth_knots(to_cells(picture).div_(to_cells(prediction)).log_(), 0.12)
    prediction.mul_(spread_knots(soft.exp_(), background.shape[:2]).permute(0, 2, 3, 1))
    return prediction.clamp_(LOWEST, HIGHEST), log_ratio(picture, prediction)
