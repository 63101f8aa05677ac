"""Generated pictures to score shading models on."""

import torch

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.photos import embedded_photos
from intrinsic_torch.data.splits import SPLITS
from intrinsic_torch.data.synthetic.mixes import Mix, mixed_pictures
from intrinsic_torch.data.synthetic.stock import make_stock

SIDE = 448


def generated_pairs(subject: str, split: str, count: int) -> list[Pair]:
    """Pages or scenes with other text and photos than training's, the same on any device."""
    seed = 1 + SPLITS.index(split)
    stock = make_stock([photo.target for photo in embedded_photos("test")], torch.device("cpu"), 24, seed)
    mix = Mix(pages=1, takes=1) if subject == "page" else Mix(scenes=1, takes=1)
    batch = mixed_pictures(mix, SIDE, stock, None)(count, torch.Generator().manual_seed(seed))
    return [
        Pair(f"{subject}{index + 1}", batch.observed[index], batch.target[index]) for index in range(count)
    ]
