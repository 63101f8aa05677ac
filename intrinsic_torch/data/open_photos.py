"""Photos whose terms allow commercial use, which shipped weights may therefore learn from."""

from pathlib import Path

import torch
from torch import Tensor

from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.splits import choose, read_pixels

OPEN_SETS = (
    # CC BY 2.0. The repository's dataset/images.csv names each photo's author.
    PublicSet.on_github(
        "flickr", "ZhengyuZhao/Targeted-Transfer", "2e0b6d0b581a14bc43836f69b04dc431cabcd05f", "dataset/images"
    ),
    # CC0.
    PublicSet.on_github(
        "gb82", "gianni-rosato/gb82-image-set", "502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f", "png"
    ),
)


def open_photos(split: str, root: str | Path | None = None, limit: int | None = None) -> list[Tensor]:
    """`(3, H, W)` uint8 photos, up to `limit` of each set. One in twenty validates, and one in twenty tests."""
    remainders = choose(split, train=range(2, 20), validation=range(1, 2), test=range(1))
    photos = []
    for each in OPEN_SETS:
        files = [name for index, name in enumerate(each.files) if index % 20 in remainders][:limit]
        folder = each.folder_with(files, root)
        photos += [read_pixels(folder / name).mul_(255).round_().to(torch.uint8) for name in files]
    return [photo.expand(3, -1, -1) for photo in photos]
