"""Learning a scene from footage in one pass and in bounded memory."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.filters import box_mean, magnitude, sampled, temporal_quantile
from intrinsic_torch.images.resampling import enlarge, shifted, shrink
from intrinsic_torch.scene.background import first_look, steady_background
from intrinsic_torch.scene.band import learn_variation, patterns, within_band
from intrinsic_torch.scene.landmarks import Landmarks
from intrinsic_torch.scene.lights import Lights, robust_gain
from intrinsic_torch.scene.reflectance import log_reflectance, median_picture
from intrinsic_torch.scene.sampling import FEWEST_FRAMES, evenly, sample_footage, window_background
from intrinsic_torch.scene.separation import SceneModel, Separation
from intrinsic_torch.scene.view import (
    HIGHEST,
    LOWEST,
    View,
    groups,
    log_planes,
    summary,
)

MEDIAN_FRAMES, REFLECTANCE_FRAMES = 25, 48
STRETCHES, FOLDS = 16, 4  # Time is cut into stretches, which are dealt out to the folds in turn.


class NoViewError(InputError):
    """Frames that are sound, but do not show one fixed view."""


def learn(
    frames: Any, lights: int, window: int, device: torch.device | None, live: bool = False
) -> SceneModel:
    sample = sample_footage(frames, lights * window, device, live)
    pictures = _without_blanks(sample.pictures)
    rough = _rough_view(pictures)
    pictures = _aligned(pictures, rough)
    pictures = [window_background(pictures, centre, window) for centre in evenly(len(pictures), lights)]
    lit = [pictures[index] for index in daylight(pictures)]
    reflectance = steady_background([lit[index] for index in evenly(len(lit), MEDIAN_FRAMES)])
    if reflectance is None:
        reflectance = _reflectance(lit)
    if sample.originals:
        reflectance = _at_full_size(reflectance, sample.originals, rough, sample.factor)
    model = cross_validated(View(reflectance, rough.match, sample.factor), pictures, [0] * len(pictures))
    return replace(model, white=sample.white, tensors=sample.tensors)


def cross_validated(view: View, pictures: list[Tensor], serials: list[int]) -> SceneModel:
    """Find each picture's light, then find it again with the eigenspace of the other stretches of time."""
    count, lit = len(pictures), daylight(pictures)
    pictures = [view.align(each[None].float()).pictures[0] for each in pictures]
    first = first_look(pictures, view.logs)
    # What lamps do at night must not widen the band by day.
    variation = learn_variation(patterns(first.lights[lit], first.objects[lit]))
    lights = within_band(first.lights, variation)
    folds = [index * min(count, STRETCHES) // count % FOLDS for index in range(count)]
    found, deviations = torch.empty_like(lights), torch.empty_like(lights[:, :1])
    for fold in set(folds):
        others = [index for index in range(count) if folds[index] != fold]
        held_out = SceneModel(view, Lights(lights[others], others), first.deviation, variation)
        own = [index for index in range(count) if folds[index] == fold]
        for some in groups(own, view.working.shape, lights.device):
            parts = Separation(held_out, torch.stack([pictures[index] for index in some]))
            found[some] = parts.half_light()
            deviations[some] = parts.half_deviation().masked_fill_(parts.prediction.half_objects(), torch.nan)
    deviation = temporal_quantile(deviations, 0.5)[None]
    deviation = torch.where(deviation.isnan(), first.deviation, deviation)
    return SceneModel(view, Lights(found, serials), deviation, variation)


def daylight(pictures: list[Tensor]) -> list[int]:
    """The pictures that show the surfaces well: neither night frames, nor grey ones from a colour camera.

    Floodlights make a night frame bright on average, but leave much of it far darker than it is by day.
    """
    samples = torch.stack([sampled(each.permute(2, 0, 1), 600).flatten() for each in pictures]).float().log()
    darkness = (samples.quantile(0.9, dim=0) - samples).quantile(0.75, dim=1)
    bright = darkness <= darkness.quantile(0.1) + 0.9
    coloured = _summaries(pictures)[2] >= 1.5
    for choice in (bright & coloured, bright):
        if choice.sum() >= FEWEST_FRAMES:
            return choice.nonzero()[:, 0].tolist()
    return list(range(len(pictures)))


def _reflectance(pictures: list[Tensor]) -> Tensor:
    """The reflectance in levels, as bright in each channel as the typical picture."""
    pictures = [pictures[index] for index in evenly(len(pictures), REFLECTANCE_FRAMES)]
    reflectance = log_reflectance(pictures).exp_()
    means = torch.stack([picture.float().mean((0, 1)) for picture in pictures])
    return reflectance.mul_(means.quantile(0.5, dim=0) / reflectance.mean((0, 1))).clamp_(LOWEST, HIGHEST)


def _summaries(pictures: list[Tensor]) -> list[Tensor]:
    return [torch.cat(each) for each in zip(*(summary(picture[None]) for picture in pictures), strict=True)]


def _without_blanks(pictures: list[Tensor]) -> list[Tensor]:
    spread = _summaries(pictures)[1]
    if spread.max() <= 4:  # A featureless view.
        return pictures
    kept = [picture for picture, shows in zip(pictures, (spread >= 1).tolist(), strict=True) if shows]
    if len(kept) < FEWEST_FRAMES:
        raise NoViewError(f"learning a scene takes at least {FEWEST_FRAMES} frames that are not blank")
    return kept


def _rough_view(pictures: list[Tensor]) -> View:
    """A first background, from frames as they are, to line them up against."""
    lit = daylight(pictures)
    some = [pictures[lit[index]] for index in evenly(len(lit), 15)]
    drifts, matches = Landmarks(median_picture(some)).locate(torch.stack(some))
    some = [shifted(each, -down, -right) for each, (down, right) in zip(some, drifts.tolist(), strict=True)]
    # The worst matches may be of another view, which would show through the median.
    best = matches.topk(max(FEWEST_FRAMES, 2 * len(some) // 3)).indices.tolist()
    background = median_picture([some[index] for index in best])
    _, matches = Landmarks(background).locate(torch.stack(some))
    return View(background, float(matches.median()))


def _aligned(pictures: list[Tensor], view: View) -> list[Tensor]:
    """The pictures of this view, in line with it."""
    own, strangers = [], 0
    for picture in pictures:
        alignment = view.align(picture[None].float())
        strangers += alignment.recognised[0] is False
        if not alignment.doubtful[0]:
            # Without the colours that a grey frame borrows, so that it is still known for one.
            own.append(shifted(picture, *(-step for step in alignment.drifts[0])))
    if len(own) < FEWEST_FRAMES or strangers > 0.2 * len(pictures):
        raise NoViewError("the frames show more than one view: a scene is learned from one fixed camera")
    return own


def _at_full_size(working: Tensor, originals: list[Tensor], view: View, factor: int) -> Tensor:
    """The reflectance with the finest detail of the frames, taken wherever they resemble it."""
    size = originals[0].shape[:2]
    logs, total = log_planes(working[None]), working.new_tensor(1e-6)
    weights = total
    for index in daylight(originals):
        drift = view.align(shrink(originals[index][None].float(), factor)).drifts[0]
        picture = shifted(originals[index], *(-step * factor for step in drift))[None].float()
        small = shrink(picture, factor)
        ratio = log_planes(small) - logs
        weight = (box_mean(magnitude(ratio - robust_gain(ratio))) + 0.02).pow_(-2).permute(0, 2, 3, 1)
        total = torch.addcmul(total, picture, enlarge(weight * working / small, factor, size))
        weights = weights + weight
    return (total / enlarge(weights, factor, size))[0].clamp_(LOWEST, HIGHEST)
