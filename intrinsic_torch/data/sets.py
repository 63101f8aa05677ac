"""The data sets that `data=NAME` stands for, and what each can be used for."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.documents import documents
from intrinsic_torch.data.folder import denoising_folder, marker_folder, shading_folder
from intrinsic_torch.data.mit import mit, real_paper
from intrinsic_torch.data.open_photos import clean_photos, open_photos
from intrinsic_torch.data.photos import bsd, bsd_paper, embedded_photos, public_photos
from intrinsic_torch.data.polyu import polyu
from intrinsic_torch.data.renders import Renders
from intrinsic_torch.data.sidd import sidd
from intrinsic_torch.data.splits import SPLITS
from intrinsic_torch.data.street import Street
from intrinsic_torch.data.synthetic.held_out import generated_pairs
from intrinsic_torch.data.synthetic.paper import paper_and_shapes
from intrinsic_torch.errors import InputError
from intrinsic_torch.images.colour import luma
from intrinsic_torch.io.folders import list_images
from intrinsic_torch.io.frames import ImageSequence
from intrinsic_torch.io.video import Video
from intrinsic_torch.settings import one_of, positive

Footage = Street | Video | ImageSequence


@dataclass
class DataConfig:
    name: str
    root: str | None = None  # a public set is downloaded when this is not given
    split: str = one_of("test", SPLITS)  # the one that is scored
    limit: int | None = positive(None)  # use only this many examples of each split
    linear: bool = False  # your own shading images are in linear light, whatever their profiles say
    fold: int = one_of(1, (1, 2))  # MIT and real paper: the fold to train on; the other is the test set
    all_lights: bool = False  # MIT: also train on each object's ten other lights
    photos: str | None = None  # renders: your copy of the open photos, which are otherwise downloaded


class DataSet:
    """Where a set comes from, and its loader for each use. A loader takes the `DataConfig`, and then:

    - `denoising`: the split, and whether grey is wanted;
    - `shading`, `photos`: the split;
    - `scoring`, for sets that only score a learned shading model: the split and the model's subject;
    - `footage`: a function that makes the generated street.
    """

    def __init__(self, source: Literal["built in", "public", "own"], **loaders: Callable[..., Any]) -> None:
        self.source, self.loaders = source, loaders


def _set12(data: DataConfig, split: str, grey: bool) -> list[Pair]:
    return public_photos("Set12", data.root) if split == "test" else bsd(split, data.root, grey=grey)


def _open_pairs(data: DataConfig, split: str, grey: bool) -> list[Pair]:
    if split == "test":
        return bsd(split, data.root, grey=grey)
    # Photos and phone pairs in turn, so that `data.limit` keeps some of each.
    both = zip_longest(clean_photos(split, data.root, data.limit), sidd(split, data.root, data.limit))
    return [pair for each in both for pair in each if pair is not None]


def _generated(data: DataConfig, split: str, subject: str) -> list[Pair]:
    return generated_pairs(subject, split, data.limit or 16)


def _embedded_bytes(_: DataConfig, split: str) -> list[Tensor]:
    return [(255 * each.observed).round().byte().expand(3, -1, -1) for each in embedded_photos(split)]


def _own_footage(root: Path) -> Footage:
    if not root.is_dir():
        return Video(root)
    if not (images := list_images(root)):
        raise InputError(f"{root}: there are no images in this folder")
    return ImageSequence(images)


DATA_SETS = {
    "photos": DataSet(
        "built in", denoising=lambda _, split, grey: embedded_photos(split), photos=_embedded_bytes
    ),
    "paper": DataSet("built in", shading=lambda _, split: paper_and_shapes(split)),
    "street": DataSet("built in", footage=lambda _, street: street()),
    # Public, since training prints the Berkeley photos on its pages and scenes.
    "generated": DataSet("public", scoring=_generated),
    "renders": DataSet("own", scoring=lambda data, split, subject: Renders(data.root, split).pairs()),
    "bsd": DataSet("public", denoising=lambda data, split, grey: bsd(split, data.root, grey=grey)),
    "bsd_paper": DataSet("public", denoising=lambda data, split, grey: bsd_paper(split, data.root)),
    "set12": DataSet("public", denoising=_set12),
    "polyu": DataSet("public", denoising=lambda data, split, grey: polyu(split, data.root)),
    "open": DataSet(
        "public",
        denoising=_open_pairs,
        scoring=_generated,
        photos=lambda data, split: open_photos(split, data.root, data.limit),
    ),
    "mit": DataSet(
        "public",
        shading=lambda data, split: mit(split, data.root, fold=data.fold, all_lights=data.all_lights),
    ),
    "real_paper": DataSet("public", shading=lambda data, split: real_paper(split, data.root, fold=data.fold)),
    "documents": DataSet("own", scoring=lambda data, split, subject: documents(data.root)),
    "marker": DataSet("own", shading=lambda data, split: marker_folder(split, data.root, linear=data.linear)),
    "folder": DataSet(
        "own",
        denoising=lambda data, split, grey: denoising_folder(split, data.root),
        shading=lambda data, split: shading_folder(split, data.root, linear=data.linear),
        footage=lambda data, street: _own_footage(Path(data.root)),
    ),
}


def denoising_pairs(data: DataConfig, split: str, *, grey: bool) -> list[Pair]:
    """All with one channel if `grey`, or else all with three."""
    pairs = load(data, "denoising", split, grey)[: data.limit]
    return [pair.map(luma if grey else lambda image: image.expand(3, -1, -1)) for pair in pairs]


def shading_pairs(data: DataConfig, split: str) -> list[Pair]:
    """Images and their shading in linear light. Either may be grey or in colour."""
    return load(data, "shading", split)[: data.limit]


def photos(data: DataConfig, split: str) -> list[Tensor]:
    """`(3, H, W)` uint8 photos, for generators to paint with."""
    return load(data, "photos", split)


def sets_for(use: str) -> list[str]:
    return [name for name, each in DATA_SETS.items() if use in each.loaders]


def load(data: DataConfig, use: str, *arguments: object) -> Any:
    if data.name not in (names := sets_for(use)):
        raise InputError(f"data: this experiment cannot use {data.name}; choose from {', '.join(names)}")
    chosen = DATA_SETS[data.name]
    if chosen.source == "built in" and data.root is not None:
        raise InputError(f"data.root: the {data.name} set is built in; for your own files add data=folder")
    if chosen.source == "own" and data.root is None:
        raise InputError(f"data.root: data={data.name} needs the path of your files")
    return chosen.loaders[use](data, *arguments)
