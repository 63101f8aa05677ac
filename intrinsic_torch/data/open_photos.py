"""Photos whose terms allow commercial use, which shipped weights may therefore learn from."""

from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.packs import is_pack, packed_pictures
from intrinsic_torch.data.splits import choose, read_pixels

OPEN_SETS = (
    # CC BY 2.0. The repository's dataset/images.csv names each photo's author.
    PublicSet.on_github(
        "flickr",
        "ZhengyuZhao/Targeted-Transfer",
        "2e0b6d0b581a14bc43836f69b04dc431cabcd05f",
        "dataset/images",
    ),
    # CC0.
    PublicSet.on_github(
        "gb82", "gianni-rosato/gb82-image-set", "502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f", "png"
    ),
)
# The Unsplash licence. Only the photos under 4 MiB are listed.
LARGE_SET = PublicSet.on_github(
    "clic2025", "imazen/codec-corpus", "55decfe826d350815e3af3b5ac69b882fb2943d3", "clic2025"
)


def open_photos(split: str, root: str | Path | None = None, limit: int | None = None) -> list[Tensor]:
    """`(3, H, W)` uint8 photos, up to `limit` of each set. One in twenty validates, and another tests."""
    if is_pack(root):
        return packed_pictures(str(root), f"photos/{split}", limit)
    photos = (photo for each in OPEN_SETS for photo in _read(each, split, root, limit))
    return [photo.mul_(255).round_().to(torch.uint8).expand(3, -1, -1) for photo in photos]


def clean_photos(split: str, root: str | Path | None = None, limit: int | None = None) -> list[Pair]:
    """Those photos as floats, and the large ones at half size, which averages their own noise away."""
    if is_pack(root):
        packed = open_photos(split, root, limit)
        return [Pair.clean(str(index), photo / 255) for index, photo in enumerate(packed)]
    photos = [photo for each in OPEN_SETS for photo in _read(each, split, root, limit)]
    for photo in _read(LARGE_SET, split, root, limit):
        photos.append(
            F.interpolate(photo[None], scale_factor=0.5, mode="bicubic", antialias=True)[0].clamp(0, 1)
        )
    return [Pair.clean(str(index), photo) for index, photo in enumerate(photos)]


def _read(source: PublicSet, split: str, root: str | Path | None, limit: int | None) -> Iterator[Tensor]:
    remainders = choose(split, train=range(2, 20), validation=range(1, 2), test=range(1))
    files = [name for index, name in enumerate(source.files) if index % 20 in remainders][:limit]
    folder = source.folder_with(files, root)
    return (read_pixels(folder / name) for name in files)
