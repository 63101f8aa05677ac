"""Examples, batches of them, and random crops drawn on the training device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.layouts import bounds


@dataclass
class Pair:
    """One example: `(C, H, W)` floats on the 0 to 1 scale, and a `(1, H, W)` boolean mask if it has one."""

    name: str
    observed: Tensor
    target: Tensor
    mask: Tensor | None = None
    # The target is the truth; or a second shot, as noisy as the first; or the same clean photo once more.
    kind: Literal["truth", "two_shots", "clean"] = "truth"
    # Where it was measured, and so differs a little from `observed / target`.
    albedo: Tensor | None = None

    @classmethod
    def clean(cls, name: str, photo: Tensor) -> "Pair":
        """A photo to add noise to."""
        return cls(name, photo, photo, kind="clean")

    def map(self, change: Callable[[Tensor], Tensor]) -> "Pair":
        """Change the observed image and the target alike. A clean photo stays one tensor."""
        target = change(self.target)
        return replace(
            self, observed=target if self.kind == "clean" else change(self.observed), target=target
        )

    def cropped(self, rows: slice, columns: slice = slice(None)) -> "Pair":
        mask, albedo = (None if each is None else each[:, rows, columns] for each in (self.mask, self.albedo))
        return replace(self.map(lambda image: image[:, rows, columns]), mask=mask, albedo=albedo)

    def within_mask(self) -> "Pair":
        """Cropped to the bounds of a mask that is not empty."""
        return self if self.mask is None else self.cropped(*bounds(self.mask[0]))

    def as_batch(self) -> "Batch":
        """A batch of one, with a mask even if the pair has none."""
        mask = torch.ones_like(self.observed[:1], dtype=torch.bool) if self.mask is None else self.mask
        return Batch(self.observed[None], self.target[None], mask[None])


@dataclass
class Batch:
    """`(B, C, H, W)` images and their truth, with `(B, 1, H, W)` masks and `(B, ...)` side information."""

    observed: Tensor
    target: Tensor
    mask: Tensor | None = None
    context: Tensor | None = None

    def __len__(self) -> int:
        return len(self.observed)

    def __getitem__(self, index: slice | Tensor) -> "Batch":
        return self.map(lambda tensor: tensor[index])

    def tensors(self) -> dict[str, Tensor]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(**{name: change(tensor) for name, tensor in self.tensors().items()})

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda tensor: tensor.to(device))


Sampler = Callable[[int, torch.Generator], Batch]
"""Draws so many random examples."""


def concatenate(batches: Sequence[Batch]) -> Batch:
    return Batch(
        **{name: torch.cat([each.tensors()[name] for each in batches]) for name in batches[0].tensors()}
    )


class Crops:
    """Square crops of examples of any sizes, in all eight orientations, without leaving the device.

    Examples are drawn in proportion to their area. One smaller than the crop is mirrored to fill it.
    """

    def __init__(self, pairs: Sequence[Pair], device: torch.device) -> None:
        if not pairs:
            raise InputError("there are no images to train on")

        def laid_end_to_end(images: list[Tensor]) -> Tensor:
            return torch.cat([image.flatten(1) for image in images], 1).to(device)

        self.observed = laid_end_to_end([pair.observed for pair in pairs])
        clean_only = all(pair.kind == "clean" for pair in pairs)
        self.target = self.observed if clean_only else laid_end_to_end([pair.target for pair in pairs])
        self.mask = laid_end_to_end([pair.as_batch().tensors()["mask"][0] for pair in pairs])
        self.sizes = torch.tensor([pair.observed.shape[1:] for pair in pairs], device=device)
        self.ends = self.sizes.prod(1).cumsum(0)

    def sample(self, count: int, size: int, generator: torch.Generator) -> Batch:
        draws = torch.rand(count, 6, generator=generator, device=self.ends.device)
        chosen = torch.searchsorted(self.ends, (draws[:, 0] * self.ends[-1]).long()).clamp_max(
            len(self.ends) - 1
        )
        sizes = self.sizes[chosen, :, None]
        steps = torch.arange(size, device=self.ends.device)
        corners = (draws[:, 1:3, None] * (sizes - size + 1).clamp_min(1)).long()
        places = (corners + torch.where(draws[:, 3:5, None] < 0.5, steps, size - 1 - steps)) % (2 * sizes)
        rows, columns = torch.minimum(places, 2 * sizes - 1 - places).unbind(1)
        starts = self.ends[chosen, None] - sizes.prod(1)
        pixels = (starts + rows * sizes[:, 1])[:, :, None] + columns[:, None]
        pixels = torch.where(draws[:, 5, None, None] < 0.5, pixels, pixels.mT)
        return Batch(self.observed, self.target, self.mask).map(
            lambda flat: flat[:, pixels].movedim(0, 1).contiguous()
        )


def seeded_batches(
    make: Sampler,
    batch_size: int,
    seed: int,
    device: torch.device,
    bulk: int = 1,
    ahead: Callable[[Callable[[int], Batch], int], list[Batch]] = lambda lot, first: [lot(first)],
) -> Callable[[int], Batch]:
    """The batch for any step, from the seed and the step alone, so that a resumed run sees the same data.

    `make(count, generator)` is asked for a lot of `bulk` steps' worth, which is shuffled and shared out.
    `ahead(lot, first)` makes the lot of that number, and may add those that follow it.
    """
    latest: dict[int, Batch] = {}

    def lot(number: int) -> Batch:
        generator = torch.Generator(device)
        generator.manual_seed(int(np.random.SeedSequence([seed, number]).generate_state(1)[0]))
        made = make(batch_size * bulk, generator)
        return made[torch.randperm(len(made), generator=generator, device=device)]

    def batch_for(step: int) -> Batch:
        number, place = divmod(step, bulk)
        if number not in latest:
            latest.clear()
            latest.update(enumerate(ahead(lot, number), number))
        return latest[number][place * batch_size : (place + 1) * batch_size]

    return batch_for


def held_out_batch(make: Sampler, count: int, device: torch.device) -> Batch:
    """The same examples in every run, from a seed that no training uses."""
    return seeded_batches(make, count, 2**31 + 1, device)(0)
