"""Learning a scene from footage in one pass and in bounded memory."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.scene.cleaning import without_objects
from intrinsic_torch.scene.estimators import interpolation
from intrinsic_torch.scene.footage import each_frame, with_colours
from intrinsic_torch.scene.grids import magnitude
from intrinsic_torch.scene.landmarks import Landmarks
from intrinsic_torch.scene.lights import LightTable, choose_lights, thumbnails
from intrinsic_torch.scene.masks import learn_noise, log_ratio
from intrinsic_torch.scene.reflectance import log_reflectance
from intrinsic_torch.scene.resampling import log_cells, shifted, shrink
from intrinsic_torch.scene.sampling import EvenSample, evenly, window_background
from intrinsic_torch.scene.still_shadows import repainted_if_still
from intrinsic_torch.scene.view import HIGHEST, LOWEST, OFFSET, View, summary, working_factor

FEWEST_FRAMES = 3
REFLECTANCE_FRAMES = 48
FULL_SIZE_VALUES = 150_000_000  # The budget for frames that are kept at full size.
NOISE_FRAMES = 32


@dataclass
class Knowledge:
    """Everything that a scene has learned."""

    view: View
    table: LightTable
    noise: Tensor
    white: float
    """The value, on the 0 to 1 scale, that counts as white. It differs from 1 for dim or HDR footage."""
    tensors: bool
    """Whether the footage came as tensors, and so how the reflectance is handed back."""


def learn(frames: Any, lights: int, window: int, device: torch.device | None) -> Knowledge:
    pictures, originals, white, tensors = _sample(frames, lights, device)
    pictures = _without_blanks(pictures)
    rough = _rough_view(pictures)
    usable = daylight(pictures)
    pictures, usable = _aligned(pictures, usable, rough)
    centres = evenly(len(pictures), 2 * lights)
    backgrounds = [window_background(pictures, centre, window) for centre in centres]
    if originals:
        sources = _aligned_originals(originals, rough)
    else:
        sources = [each for each, centre in zip(backgrounds, centres, strict=True) if usable[centre]]
    reflectance = steady_reflectance(sources if len(sources) >= FEWEST_FRAMES else originals or backgrounds)
    view = View(reflectance, rough.match)
    del originals, sources
    probes = {index: pictures[index] for index in evenly(len(pictures), NOISE_FRAMES)}
    del pictures

    backgrounds = repainted_if_still(backgrounds) or without_objects(backgrounds, view.working)
    patterns = thumbnails(log_cells(backgrounds))[0]
    kept = choose_lights(patterns, [0] * len(patterns), lights)
    table = LightTable([backgrounds[index] for index in kept], [0] * len(kept), view.working)
    noise = _noise(table, probes, [centres[index] for index in kept])
    return Knowledge(view, table, noise, white, tensors)


def daylight(pictures: list[Tensor]) -> list[bool]:
    """Which pictures show the surfaces well: neither night frames, nor grey ones from a colour camera."""
    level, _, colour = _summaries(pictures)
    bright = level - OFFSET >= 0.3 * (level - OFFSET).quantile(0.9)
    coloured = bright & (colour >= 1.5)
    for choice in (coloured, bright):
        if choice.sum() >= FEWEST_FRAMES:
            return choice.tolist()
    return [True] * len(pictures)


def steady_reflectance(pictures: list[Tensor]) -> Tensor:
    """The reflectance in levels, as bright in each channel as the typical picture."""
    pictures = [pictures[index] for index in evenly(len(pictures), REFLECTANCE_FRAMES)]
    reflectance = log_reflectance(pictures).exp_()
    means = torch.stack([picture.float().mean((0, 1)) for picture in pictures])
    return reflectance.mul_(means.quantile(0.5, dim=0) / reflectance.mean((0, 1))).clamp_(LOWEST, HIGHEST)


def _sample(
    frames: Any, lights: int, device: torch.device | None
) -> tuple[list[Tensor], list[Tensor], float, bool]:
    """Frames at the working size, a few at full size if that is larger, white, and if they are tensors."""
    working, full, count = EvenSample(max(5 * lights, 64)), None, 0
    for index, footage in enumerate(each_frame(frames)):
        if index == 0:
            first, factor = footage, working_factor(footage.size)
            device = device or (footage.source.device if footage.is_tensor else torch.device("cpu"))
            if factor > 1:
                full = EvenSample(max(10, min(64, FULL_SIZE_VALUES // (3 * math.prod(footage.size)))))
        count += 1
        if device and (working.wants(index) or (full and full.wants(index))):
            frame = footage.read(0, 1, device).div_(footage.scale)
            if working.wants(index):
                working.add(index, shrink(frame, factor)[0])
            if full and full.wants(index):
                full.add(index, frame[0])
    if count < FEWEST_FRAMES:
        raise InputError(f"learning a scene takes at least {FEWEST_FRAMES} frames, and there are {count}")
    top = working.brightest()
    white = 1.0 if first.scale == 255 or 0.25 <= top <= 1.5 or top < 1e-20 else top
    pictures, originals = working.take(white), full.take(white) if full else []
    colours = max(picture.shape[2] for picture in pictures)
    pictures, originals = ([with_colours(each, colours) for each in some] for some in (pictures, originals))
    return pictures, originals, white, first.is_tensor


def _summaries(pictures: list[Tensor]) -> list[Tensor]:
    return [torch.cat(each) for each in zip(*(summary(picture[None]) for picture in pictures), strict=True)]


def _without_blanks(pictures: list[Tensor]) -> list[Tensor]:
    spread = _summaries(pictures)[1]
    if spread.max() <= 4:  # A featureless view.
        return pictures
    kept = [picture for picture, shows in zip(pictures, (spread >= 1).tolist(), strict=True) if shows]
    if len(kept) < FEWEST_FRAMES:
        raise InputError(f"learning a scene takes at least {FEWEST_FRAMES} frames that are not blank")
    return kept


def _rough_view(pictures: list[Tensor]) -> View:
    """A first reflectance, from frames as they are, to line them up against."""
    lit = [picture for picture, usable in zip(pictures, daylight(pictures), strict=True) if usable]
    some = [lit[index] for index in evenly(len(lit), 15)]
    reflectance = steady_reflectance(some)
    drifts, matches = Landmarks(reflectance).locate(torch.stack(some))
    if drifts.any():
        some = [
            shifted(each, -down, -right) for each, (down, right) in zip(some, drifts.tolist(), strict=True)
        ]
        reflectance = steady_reflectance(some)
        _, matches = Landmarks(reflectance).locate(torch.stack(some))
    return View(reflectance, float(matches.median()))


def _aligned(pictures: list[Tensor], usable: list[bool], view: View) -> tuple[list[Tensor], list[bool]]:
    """The pictures of this view, in line with it, and their flags."""
    own, strangers = [], 0
    for index, picture in enumerate(pictures):
        sighting = view.sight(picture[None].float())
        strangers += sighting.recognised[0] is False
        if not sighting.doubtful[0]:
            picture.copy_(sighting.pictures[0].clamp_(LOWEST, HIGHEST))
            own.append(index)
    if len(own) < FEWEST_FRAMES or strangers > 0.2 * len(pictures):
        raise InputError("the frames show more than one view: a scene is learned from one fixed camera")
    return [pictures[index] for index in own], [usable[index] for index in own]


def _aligned_originals(originals: list[Tensor], view: View) -> list[Tensor]:
    aligned = []
    for picture, usable in zip(originals, daylight(originals), strict=True):
        sighting = view.sight(shrink(picture[None].float(), view.factor))
        if usable and sighting.usable[0] and not sighting.doubtful[0]:
            aligned.append(
                picture.copy_(shifted(picture, *(-step * view.factor for step in sighting.drifts[0])))
            )
    return aligned


def _noise(table: LightTable, probes: dict[int, Tensor], centres: list[int]) -> Tensor:
    """How far real frames stray from their estimates, each made without the light learned from that frame."""
    deviations = []
    times = torch.tensor(centres, device=table.rows.device)
    for index, probe in probes.items():
        picture = probe[None].float()
        deviations.append(
            magnitude(log_ratio(picture, next(interpolation(table, picture, (times == index)[None]))))
        )
    return learn_noise(torch.cat(deviations))
