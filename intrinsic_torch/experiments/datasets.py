"""The data set that `data=NAME` stands for, in each task."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest

from intrinsic_torch.data import folder, photos
from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.mit import mit
from intrinsic_torch.data.open_photos import clean_photos
from intrinsic_torch.data.polyu import polyu
from intrinsic_torch.data.sidd import sidd
from intrinsic_torch.data.splits import SPLITS, choose
from intrinsic_torch.data.synthetic.paper import crumpled_paper, simple_shapes
from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.schema import DataConfig


def denoising_pairs(data: DataConfig, split: str, *, grey: bool) -> list[Pair]:
    """All with one channel if `grey`, or else all with three. A clean photo has `observed is target`."""
    sets: dict[str, Callable[[], list[Pair]]] = {
        "photos": lambda: photos.embedded_photos(split),
        "bsd": lambda: photos.bsd(split, data.root, grey=grey),
        "bsd_paper": lambda: photos.bsd_paper(split, data.root),
        "set12": lambda: photos.public_photos("Set12", data.root) if split == "test" else sets["bsd"](),
        "open": lambda: sets["bsd"]() if split == "test" else _open_pairs(data, split),
        "polyu": lambda: polyu(split, data.root),
        "folder": lambda: folder.denoising_folder(split, _own_root(data)),
    }
    convert = photos.luma if grey else lambda image: image.expand(3, -1, -1)
    return [
        photos.clean_pair(pair.name, convert(pair.target))
        if pair.observed is pair.target
        else replace(pair, observed=convert(pair.observed), target=convert(pair.target))
        for pair in _load(data, sets)
    ]


def shading_pairs(data: DataConfig, split: str) -> list[Pair]:
    """Images and their shading in linear light. Either may be grey or in colour."""
    sets: dict[str, Callable[[], list[Pair]]] = {
        "paper": lambda: _generated_paper(split),
        "mit": lambda: mit(split, data.root, fold=data.fold, all_lights=data.all_lights),
        "marker": lambda: folder.marker_folder(split, _own_root(data), linear=data.linear),
        "folder": lambda: folder.shading_folder(split, _own_root(data), linear=data.linear),
    }
    return _load(data, sets)


def _load(data: DataConfig, sets: dict[str, Callable[[], list[Pair]]]) -> list[Pair]:
    if data.name not in sets:
        raise InputError(f"data: this experiment cannot use {data.name}; choose from {', '.join(sets)}")
    if data.root is not None and data.name in ("photos", "paper"):
        raise InputError(f"data.root: the {data.name} set is built in; for your own files add data=folder")
    return sets[data.name]()[: data.limit]


def _open_pairs(data: DataConfig, split: str) -> list[Pair]:
    """Photos and phone pairs in turn, so that `data.limit` keeps some of each."""
    both = zip_longest(clean_photos(split, data.root, data.limit), sidd(split, data.root, data.limit))
    return [pair for each in both for pair in each if pair is not None]


def _own_root(data: DataConfig) -> str:
    if data.root is None:
        raise InputError(f"data.root: data={data.name} needs the folder of your images")
    return data.root


def _generated_paper(split: str) -> list[Pair]:
    """As many sheets and shapes as the paper trains and tests on. The run's seed does not change them."""
    sheets, shapes = choose(split, train=(22, 10), validation=(6, 2), test=(11, 4))
    seed = 2 * SPLITS.index(split)
    batches = {"paper": crumpled_paper(sheets, seed=seed), "shapes": simple_shapes(shapes, seed=seed + 1)}
    return [
        Pair(f"{kind}{index + 1}", observed, target)
        for kind, batch in batches.items()
        for index, (observed, target) in enumerate(zip(batch.observed, batch.target, strict=True))
    ]
