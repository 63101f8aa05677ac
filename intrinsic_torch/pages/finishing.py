"""Make a flat photo of a page look scanned: even white paper, and crisp ink.

The decisions are taken on a small copy. At full size there is only a gain and an offset.
Nothing is sharpened: that breaks thin strokes, and OCR then reads fewer words.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.images.colour import luma, srgb_to_linear
from intrinsic_torch.images.filters import blur, box_mean, dilate, fill_unknown
from intrinsic_torch.pages.warping import as_floats, shrunk, white_of
from intrinsic_torch.shading.anchoring import quantile
from intrinsic_torch.shading.api import decompose
from intrinsic_torch.shading.paper import STROKE, closed, light_writing, unevenness
from intrinsic_torch.shading.upsampling import enlarge_shading, shrink

MAP_PIXELS = 400_000
"""The size of the small copy."""
SHADING_PIXELS = 90_000
"""The `document` model sees the page at this size."""
TOE = 0.055
"""sRGB plus this is a power of the light, so that a gain on it is a gain on the light."""
WHITE = 0.96
"""Paper that is this light, with its grain and what shows through it, becomes white."""
FAINTEST_INK = 0.86
HIGHEST_BLACK = 0.62
"""Faint ink is darkened by making this shade black, at most."""
STRIP_PIXELS = 1 << 17


def finish(page: Tensor, kept: Tensor, mode: str, device: torch.device) -> Tensor:
    """The finished (1, C, H, W) page, in the page's dtype, with one channel unless `mode` is colour.

    `kept` is 1 on the page and 0 on what is to be painted out, at any size.
    """
    small = as_floats(shrunk(page, MAP_PIXELS)).clamp_(0, 1)
    kept = F.interpolate(kept, small.shape[2:], mode="bilinear")
    known = (kept > 0.99).float() if (kept > 0.99).any() else torch.ones_like(kept)
    gain, is_dark = _even_light(srgb_to_linear(small), known, device)
    even = (small + TOE) * gain - TOE
    if is_dark:
        black = torch.zeros_like(kept)
        white = black + quantile(even.amax(1, keepdim=True), known, 0.998).clamp(0.6, 1)
        medians = [quantile(plane, known, 0.5) for plane in (even / white).split(1, 1)]
        ground = torch.stack(medians).view(1, -1, 1, 1)
    else:
        (black, white), ground = _levels(even, known), torch.ones_like(even[..., :1, :1])
    # The result is `page * slope + offset`.
    slope = gain / (white - black) * kept
    offset = torch.lerp(ground, (TOE * gain - TOE - black) / (white - black), kept)
    if mode == "bw" and luma(ground) < 0.45:  # Light writing is printed black on white.
        slope, offset = -slope, 1 - offset
    maps = [slope / white_of(page), offset]
    if mode == "bw":
        maps.append(_thresholds(luma((small * slope + offset).clamp_(0, 1))))
    elif mode == "colour" and page.shape[1] == 3 and not is_dark:
        maps.append(_false_hue(gain))
    return _rendered(page, maps, mode)


def _even_light(light: Tensor, known: Tensor, device: torch.device) -> tuple[Tensor, bool]:
    """The gain on sRGB that takes the shading out, and whether the writing is lighter than the page."""
    light = fill_unknown(light + 1e-4, known)
    tiny, _ = shrink(light, None, SHADING_PIXELS)
    shading = decompose(tiny, linear=True, model="document", device=device).shading
    shading = enlarge_shading(shading.log(), tiny, light, None, 0.004 * light.mean())
    is_dark = bool(light_writing(tiny, torch.ones_like(tiny[:, :1])).any())
    if not is_dark:  # Creases, and the sharp edges of shadows, show only at this size.
        log_light = light.log()
        shading *= unevenness(log_light - shading.log(), log_light, known).exp_()
    # A thin dark line in the shading may be faint pencil, so it stays on the page.
    return closed(shading, STROKE).pow_(-1 / 2.4), is_dark


def _levels(even: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """The shades that become black and white at each place. Figures keep theirs."""
    grey = luma(even)
    reach = max(max(grey.shape[2:]) // 80, 1)
    figures = F.max_pool2d((closed(even.amin(1, keepdim=True), reach) < 0.8) * known, 4, ceil_mode=True)
    darkest = dilate(F.max_pool2d(-grey.where(known > 0, 1), 4, ceil_mode=True), 2).neg_()
    inked = (darkest < FAINTEST_INK) * (1 - figures)
    # The small copy shows thin strokes paler than they are.
    black = (0.9 * blur(darkest * inked, 3.0) / (blur(inked, 3.0) + 0.01) - 0.07).clamp(0, HIGHEST_BLACK)
    plain = 1 - box_mean(dilate(figures))
    levels = torch.cat([black * plain, 1 - (1 - WHITE) * (0.5 + 0.5 * plain)], 1)
    return F.interpolate(levels, grey.shape[2:], mode="bilinear").split(1, 1)


def _thresholds(grey: Tensor) -> Tensor:
    """Between the lightest and darkest shades nearby, so that writing on a fill stays legible."""
    reach = max(max(grey.shape[2:]) // 130, 1)
    lightest, darkest = dilate(grey, reach), -dilate(-grey, reach)
    # Leaning towards the paper keeps thin dark strokes whole, but would thin light ones on a dark fill.
    lean = (2 * box_mean(grey, reach) - 0.25).clamp_(0.45, 0.65)
    between = torch.lerp(darkest, lightest, lean).minimum(lightest - 0.15)
    is_dark_fill = (lightest < 0.45) & (lightest - darkest < 0.2)
    return box_mean(between.where(~is_dark_fill, 0.45), 2)


def _false_hue(gain: Tensor) -> Tensor:
    """The hue that black ink takes on in coloured light, for each unit of its darkness.

    Cameras blur colour, so ink has the tint of the paper around it, and not that tint in proportion.
    """
    return gain / gain.mean(1, keepdim=True) - 1


def _rendered(page: Tensor, maps: list[Tensor], mode: str) -> Tensor:
    """Apply the maps in strips, which stay in the processor's cache."""
    height, width = page.shape[2:]
    coarse = torch.cat(maps, 1)
    last = coarse.shape[2] - 1
    source = ((torch.arange(height) + 0.5) * ((last + 1) / height) - 0.5).clamp(0, last)
    channels = page.shape[1] if mode == "colour" else 1
    result = torch.empty(1, channels, height, width, dtype=page.dtype, memory_format=torch.channels_last)
    rows = max(STRIP_PIXELS // width, 1)
    for top in range(0, height, rows):
        stop = min(top + rows, height)
        needed = torch.arange(int(source[top]), min(int(source[stop - 1]) + 1, last) + 1)
        tents = (1 - (source[top:stop, None] - needed).abs()).clamp_min_(0)
        wide = F.interpolate(coarse[:, :, needed], (len(needed), width), mode="bilinear")
        slope, offset, *extra = (tents @ wide).split([each.shape[1] for each in maps], 1)
        values = offset.addcmul_(
            slope, page[:, :, top:stop].to(torch.float32, memory_format=torch.contiguous_format)
        )
        if mode != "colour":
            values = luma(values.clamp_(0, 1))
        if mode == "bw":
            values = (values > extra[0]).float()
        elif extra:
            values = _neutralised(values, *extra)
        values.clamp_(0, 1)
        result[:, :, top:stop] = values.mul_(255).add_(0.5) if page.dtype == torch.uint8 else values
    return result


def _neutralised(values: Tensor, false_hue: Tensor) -> Tensor:
    """Take out as much of the false hue as each pixel has."""
    if false_hue[..., ::8, ::8].abs().max() < 0.06:
        return values
    darkness = values.mean(1, keepdim=True).neg_().add_(1).clamp_min_(0)
    found = (values * false_hue).sum(1, keepdim=True).div_(false_hue.square().sum(1, keepdim=True).add_(1e-4))
    return values.addcmul_(found.neg_().clamp_min_(0).minimum(darkness.mul_(1.3)), false_hue)
