"""Training batches for a denoiser: pictures of many kinds, under noise of many kinds.

A batch's `context` is the true noise profile, followed by one more plane: the sigma that the model is to be
told, or a negative number where it has to go by its gauge.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate

import torch
from torch import Tensor

from intrinsic_torch.data.batches import Batch, Crops, Pair, concatenate
from intrinsic_torch.data.camera import Draws, quantise
from intrinsic_torch.data.noises import NOISES, counted
from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.synthetic.graphics import GRAPHICS, colour_screens, rulings, stars
from intrinsic_torch.data.synthetic.specimens import specimens
from intrinsic_torch.data.synthetic.stock import text_sheets
from intrinsic_torch.denoising.normalisation import to_working_range, working_range
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.noise_profile import measured_profile
from intrinsic_torch.images.colour import luma
from intrinsic_torch.images.filters import gaussian_blur
from intrinsic_torch.settings import bounded

# Beyond this, stretching a flat crop shows the photo's own rounding, which is no detail to keep.
_LARGEST_STRETCH = 10


@dataclass
class NoiseMix:
    """Relative shares of each kind of noise. A kind for which there are no images is left out."""

    white: float = bounded(0.5, 0)
    camera: float = bounded(0.35, 0)
    in_camera: float = bounded(0.0, 0)
    real: float = bounded(0.15, 0)
    # Real pairs with a photo's detail added to both shots, so that a few scenes go further.
    overlaid: float = bounded(0.0, 0)
    photons: float = bounded(0.0, 0)
    grain: float = bounded(0.0, 0)
    compressed: float = bounded(0.0, 0)
    banding: float = bounded(0.0, 0)
    hot_pixels: float = bounded(0.0, 0)
    uneven: float = bounded(0.0, 0)
    stars: float = bounded(0.0, 0)
    microscope: float = bounded(0.0, 0)
    none: float = bounded(0.0, 0)
    few_photons: float = bounded(0.0, 0)
    monochrome: float = bounded(0.0, 0)
    rulings: float = bounded(0.0, 0)
    colour_screens: float = bounded(0.0, 0)
    # The share of clean pictures that are text, line art, halftones or screenshots instead of photos.
    graphics: float = bounded(0.0, 0, 1)
    # The range of white noise, in grey levels of 255.
    lowest_sigma: float = bounded(0.0, 0)
    highest_sigma: float = bounded(78.0, 0)


class NoisyCrops:
    """Makes batches from clean photos and from noisy pairs, all of which have `channels` channels."""

    def __init__(
        self, pairs: Sequence[Pair], mix: NoiseMix, channels: int, size: int, device: torch.device
    ) -> None:
        if mix.lowest_sigma > mix.highest_sigma:
            raise InputError("noise.lowest_sigma: must not be above noise.highest_sigma")
        self.mix, self.channels, self.size, self.device = mix, channels, size, device
        photos = [pair for pair in pairs if pair.kind == "clean"]
        real = [pair for pair in pairs if pair.kind != "clean"]
        kinds: dict[str, Callable[[Draws], Batch]] = {}
        if photos:
            self.photos = Crops(photos, device)
            kinds |= {name: partial(self._simulated, name) for name in NOISES}
            kinds |= {"white": self._white, "stars": self._stars, "microscope": self._microscope}
            kinds |= {each.__name__: partial(self._drawn, each) for each in (rulings, colour_screens)}
        if real:
            self.real = Crops(real, device)
            # The difference of two shots holds the noise of both.
            self.shots = 2 if all(pair.kind == "two_shots" for pair in real) else 1
            kinds["real"] = self._real
        if real and photos:
            kinds["overlaid"] = self._overlaid
        self.kinds = {name: make for name, make in kinds.items() if getattr(mix, name)}
        if not self.kinds:
            raise InputError("noise: no kind of noise that this data allows has a share")

    def __call__(self, count: int, generator: torch.Generator) -> Batch:
        makers, shares = list(self.kinds.values()), [getattr(self.mix, name) for name in self.kinds]
        parts = _shared_out(Draws(count, generator), shares)
        batch = concatenate([makers[index](draws) for index, draws in parts])
        return _labelled(batch, Draws(count, generator))

    def graphics(self, kind: int, draws: Draws) -> Tensor:
        """Clean pictures of one of `GRAPHICS`."""
        canvas = Canvas(draws.count, self.size, draws.generator)
        return self._in_channels(GRAPHICS[kind](canvas, self._photos(draws), self._text))

    @cached_property
    def _text(self) -> Tensor:
        return text_sheets(48, smallest=7, largest=40).to(self.device)

    def _in_channels(self, pictures: Tensor) -> Tensor:
        return (pictures if self.channels == 3 else luma(pictures)).clamp_min(0)

    def _clean(self, draws: Draws, graphics: float) -> Tensor:
        shares = [graphics / len(GRAPHICS)] * len(GRAPHICS) + [1 - graphics]
        pictures = [
            self.graphics(kind, part) if kind < len(GRAPHICS) else self._photos(part)
            for kind, part in _shared_out(draws, shares)
        ]
        return torch.cat(pictures).clamp(0, 1)

    def _photos(self, draws: Draws) -> Tensor:
        """Crops with their contrast, brightness and colours varied, so that a few photos go further."""
        crops = self.photos.sample(draws.count, self.size, draws.generator).target
        if self.channels == 3:
            order = (draws.uniform(channels=3) * draws.chance(0.3)).argsort(dim=1, stable=True)
            crops = crops.gather(1, order.expand_as(crops))
            crops = torch.lerp(
                luma(crops).expand_as(crops), crops, 1 + draws.uniform(-0.8, 0.6) * draws.chance(0.3)
            )
        level = crops.mean((1, 2, 3), keepdim=True)
        varied = (crops - level) * draws.log_uniform(0.4, 1.7) + level + draws.uniform(-0.2, 0.3)
        return torch.where(draws.chance(0.4), varied, crops).clamp(0, 1)

    def _white(self, draws: Draws) -> Batch:
        clean = self._clean(draws, self.mix.graphics)
        # Denser at the lower levels, where most pictures are.
        spread = draws.uniform() * draws.uniform(0.45, 1.15).clamp_max(1)
        sigma = (self.mix.lowest_sigma + (self.mix.highest_sigma - self.mix.lowest_sigma) * spread) / 255
        noisy = clean + sigma * draws.normal_like(clean)
        noisy = torch.where(draws.chance(0.25), quantise(noisy), noisy)
        return _noted(noisy, clean, uneven=0, told=torch.where(draws.chance(0.6), sigma, -1))

    def _simulated(self, name: str, draws: Draws) -> Batch:
        # Pictures with no noise at all are far more often drawn than photographed.
        graphics = self.mix.graphics**0.15 if name == "none" else self.mix.graphics
        return _noted(*NOISES[name](self._clean(draws, graphics), draws), uneven=float(name != "none"))

    def _stars(self, draws: Draws) -> Batch:
        """A linear sky as the model sees it once it is stretched, with its brightest stars beyond white."""
        light = self._in_channels(stars(Canvas(draws.count, self.size, draws.generator)))
        sigma, shot = draws.log_uniform(0.004, 0.15), draws.log_uniform(0.002, 0.2) * draws.chance(0.6)
        clean = draws.uniform(0.03, 0.3) + sigma * (light + draws.uniform(0, 2))
        noisy = clean + sigma * (1 + shot * light).sqrt() * draws.normal_like(clean)
        white = torch.where(draws.chance(0.3), 1, 2.5)
        return _noted(noisy.minimum(white), clean.minimum(white), uneven=shot > 0)

    def _microscope(self, draws: Draws) -> Batch:
        canvas = Canvas(draws.count, self.size, draws.generator)
        return _noted(*counted(specimens(canvas, luma(self._photos(draws)), self.channels), draws, 6, 600))

    def _drawn(self, draw: Callable[[Canvas, Tensor], Tensor], draws: Draws) -> Batch:
        """Graphics under white noise, or none."""
        canvas = Canvas(draws.count, self.size, draws.generator)
        clean = quantise(self._in_channels(draw(canvas, self._photos(draws))))
        sigma = draws.log_uniform(0.003, 0.1) * draws.chance(0.5)
        return _noted(quantise(clean + sigma * draws.normal_like(clean)), clean, uneven=0)

    def _real(self, draws: Draws) -> Batch:
        crops = self.real.sample(draws.count, self.size, draws.generator)
        return _noted(crops.observed, crops.target, shots=self.shots)

    def _overlaid(self, draws: Draws) -> Batch:
        real, photos = self._real(draws), self._photos(draws)
        # Noise follows brightness and is clipped at black, so the detail is in proportion to the room for it.
        room = torch.minimum(real.target, 1 - real.target)
        detail = (photos - photos.mean((2, 3), keepdim=True)) * room * draws.uniform(0.3, 1.5)
        detail = gaussian_blur(detail, draws.uniform(0, 2.5), 5)
        return replace(
            real, observed=quantise(real.observed + detail), target=(real.target + detail).clamp(0, 1)
        )


def _shared_out(draws: Draws, shares: Sequence[float]) -> Iterator[tuple[int, Draws]]:
    """The index and the draws of each share that gets any. Rounding is random, so small ones get a turn."""
    offset, made = 0.999 * float(Draws(1, draws.generator).uniform()), 0
    totals = list(accumulate(shares))
    for index, total in enumerate(totals):
        if count := int(draws.count * (total / totals[-1]) + offset) - made:
            made += count
            yield index, Draws(count, draws.generator)


def _noted(
    noisy: Tensor, clean: Tensor, uneven: Tensor | float = 1.0, told: Tensor | float = -1.0, shots: int = 1
) -> Batch:
    """A batch whose context is what `_labelled` cannot measure."""
    ones = noisy.new_ones(len(noisy), 1, 1, 1)
    return Batch(noisy, clean, context=torch.cat([ones * uneven, ones * told, ones * shots], 1))


def _labelled(batch: Batch, draws: Draws) -> Batch:
    assert batch.context is not None
    # A dim or flat crop is stretched if it is a picture by itself, but not if it is part of a larger one.
    centre, gain = working_range(batch.observed)
    chosen = draws.chance(0.4) & (gain > 1) & (gain < _LARGEST_STRETCH)
    centre, gain = torch.where(chosen, centre, 0.5), torch.where(chosen, gain, 1)
    noisy, clean = (to_working_range(each, centre, gain) for each in (batch.observed, batch.target))
    uneven, told, shots = batch.context.split(1, 1)
    strengths, ones = measured_profile((noisy - clean) / shots.sqrt()).tensor_split([-1], 1)
    return Batch(noisy, clean, context=torch.cat([strengths, ones * uneven, ones * told * gain], 1))
