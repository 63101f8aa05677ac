"""Clean photos to add noise to."""

from importlib.util import find_spec
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.splits import choose, read_pixels
from intrinsic_torch.images.colour import luma

_DNCNN = ("cszn/DnCNN", "e93b27812d3ff523a3a79d19e5e50d233d7a8d0a")
PHOTO_SETS = {
    each.name: each
    for each in (
        PublicSet.on_github("Train400", *_DNCNN, "TrainingCodes/DnCNN_TrainingCodes_v1.0/data/Train400"),
        PublicSet.on_github("BSD68", *_DNCNN, "testsets/BSD68"),
        PublicSet.on_github("Set12", *_DNCNN, "testsets/Set12"),
        PublicSet.on_github(
            "bsds_train",
            "BIDS/BSDS500",
            "a04b7c6c3a9f0ace74bf205c72a43d32e1c72722",
            "BSDS500/data/images/train",
        ),
        PublicSet.on_github(
            "CBSD68",
            "clausmichele/CBSD68-dataset",
            "51a07a95884ac7c8bdd5d1614f9da781adc3c4a0",
            "CBSD68/original",
        ),
    )
}
_BSD_VALIDATION = slice(-16, None)


def public_photos(name: str, root: str | Path | None = None, part: slice = slice(None)) -> list[Pair]:
    """One of `PHOTO_SETS`, in sorted name order. BSD68, CBSD68 and Set12 are for testing only."""
    files = PHOTO_SETS[name].files[part]
    folder = PHOTO_SETS[name].folder_with(files, root)
    return [Pair.clean(Path(file).stem, read_pixels(folder / file)) for file in files]


def bsd(split: str, root: str | Path | None = None, *, grey: bool = False) -> list[Pair]:
    """The Berkeley photos: 184 to train on, 16 for validation, and BSD68 (grey) or CBSD68 for testing."""
    name, part = choose(
        split,
        train=("bsds_train", slice(_BSD_VALIDATION.start)),
        validation=("bsds_train", _BSD_VALIDATION),
        test=("BSD68" if grey else "CBSD68", slice(None)),
    )
    photos = public_photos(name, root, part)
    return [photo.map(luma) for photo in photos] if grey else photos


def bsd_paper(split: str, root: str | Path | None = None) -> list[Pair]:
    """The protocol of Tappen et al.: 64 training and 40 test photos, grey, half size, the centre 128×128."""
    name, part = choose(
        split,
        train=("bsds_train", slice(64)),
        validation=("bsds_train", _BSD_VALIDATION),
        test=("CBSD68", slice(40)),
    )
    return [
        Pair.clean(photo.name, _halved_centre(luma(photo.target)))
        for photo in public_photos(name, root, part)
    ]


def embedded_photos(split: str) -> list[Pair]:
    """The photos inside scikit-image's wheel, so no download. No scene is in two splits."""
    files = choose(
        split,
        train=(
            *("motorcycle_left.png", "motorcycle_right.png", "coffee.png", "rocket.jpg", "ihc.png"),
            *("brick.png", "grass.png", "gravel.png", "page.png", "moon.png"),
        ),
        validation=("coins.png", "text.png"),
        test=("astronaut.png", "camera.png", "chelsea.png"),
    )
    package = find_spec("skimage")  # found, not imported: that takes far longer than reading the photos
    assert package is not None and package.origin is not None, "scikit-image is a dependency"
    folder = Path(package.origin).with_name("data")
    return [Pair.clean(Path(file).stem, read_pixels(folder / file)) for file in files]


def _halved_centre(photo: Tensor, side: int = 128) -> Tensor:
    size = [length // 2 for length in photo.shape[-2:]]
    halved = F.interpolate(photo[None], size, mode="bicubic", antialias=True)[0].clamp(0, 1)
    top, left = ((length - side) // 2 for length in size)
    return halved[:, top : top + side, left : left + side].clone()
