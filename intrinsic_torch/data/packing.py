"""What goes into a pack. Either kind comes to about 60 MB."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from intrinsic_torch.data.open_photos import clean_photos, open_photos
from intrinsic_torch.data.packs import Entry, encoded, write_pack
from intrinsic_torch.data.renders import view_files
from intrinsic_torch.data.sidd import sidd
from intrinsic_torch.data.synthetic.stock import square
from intrinsic_torch.data.views import View
from intrinsic_torch.errors import InputError

Job = Callable[[], Entry]
# The most of each set. Only training matters where a pack is used, so it holds few to validate on.
_PHOTOS = {"train": 580, "validation": 4}
_PHONE_PAIRS = {"train": None, "validation": 8}
_PAINTED_PHOTOS = {"train": 500, "validation": 8}
_PHONE_SIDE = 144


def pack_open_sets(path: Path, root: str | None) -> None:
    _write(path, list(_open_sets(root)))


def pack_renders(path: Path, renders: str, views: int | None, photos: str | None) -> None:
    """The first so many `views`, and small photos for the generators to paint with."""
    if not (files := view_files(renders)[:views]):
        raise InputError(f"{renders}: it holds no views; make some with `render`")
    jobs: list[Job] = [partial(_view, each) for each in files]
    for split, limit in _PAINTED_PHOTOS.items():
        for index, photo in enumerate(open_photos(split, photos, limit)):
            jobs.append(partial(encoded, f"photos/{split}/{index}", square(photo / 255), "small"))
    _write(path, jobs)


def _open_sets(root: str | None) -> Iterator[Job]:
    for split, limit in _PHOTOS.items():
        for photo in clean_photos(split, root, limit):
            yield partial(encoded, f"photos/{split}/{photo.name}", photo.target, "smooth")
        for pair in sidd(split, root, _PHONE_PAIRS[split]):
            corner = pair.cropped(slice(_PHONE_SIDE), slice(_PHONE_SIDE))
            yield partial(encoded, f"noisy/{split}/{pair.name}", corner.observed, "exact")
            yield partial(encoded, f"clean/{split}/{pair.name}", corner.target, "fine")


def _view(path: Path) -> Entry:
    return View.load(path).packed(f"views/{path.stem}")


def _write(path: Path, jobs: list[Job]) -> None:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        entries = pool.map(lambda job: job(), jobs)
        write_pack(path, tqdm(entries, total=len(jobs), unit="picture", disable=None))
