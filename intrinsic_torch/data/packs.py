"""Packs: training sets in one small ZIP file of pictures, to carry to a machine that has no network."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import write_bytes

CODECS: dict[str, dict[str, Any]] = {
    "exact": {"format": "webp", "lossless": True, "quality": 80},
    "fine": {"format": "jpeg", "quality": 95, "subsampling": "4:4:4", "optimize": True},
    "smooth": {"format": "avif", "quality": 90, "subsampling": "4:4:4", "speed": 7, "max_threads": 1},
    "small": {"format": "avif", "quality": 70, "subsampling": "4:4:4", "speed": 7, "max_threads": 1},
    "planes": {"format": "avif", "quality": 66, "subsampling": "4:0:0", "speed": 7, "max_threads": 1},
}


class Entry(NamedTuple):
    name: str
    content: bytes
    notes: list[Any]


def is_pack(root: str | Path | None) -> bool:
    return root is not None and Path(root).expanduser().is_file()


def encoded(name: str, picture: Tensor, codec: str, notes: Iterable[Any] = ()) -> Entry:
    """A `(1 or 3, H, W)` picture from 0 to 1, in one of the `CODECS`."""
    pixels = (255 * picture).round().clamp(0, 255).byte().permute(1, 2, 0).squeeze(2)
    Image.fromarray(pixels.numpy()).save(content := io.BytesIO(), **CODECS[codec])
    return Entry(f"{name}.{CODECS[codec]['format']}", content.getvalue(), list(notes))


def decoded(entry: Entry) -> Tensor:
    """`(3, H, W)` uint8."""
    with Image.open(io.BytesIO(entry.content)) as picture:
        return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1)


def write_pack(path: Path, entries: Iterable[Entry]) -> None:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as pack:
        for entry in entries:
            info = zipfile.ZipInfo(entry.name)  # It has no date, so the same pictures give the same file.
            info.comment = json.dumps(entry.notes, separators=(",", ":")).encode()
            pack.writestr(info, entry.content)
    write_bytes(path, content.getvalue())


def read_pack(path: str | Path, folder: str) -> Iterator[Entry]:
    """The entries of one folder, by their names within it."""
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as pack:
            for info in pack.infolist():
                if info.filename.startswith(f"{folder}/"):
                    yield Entry(info.filename[len(folder) + 1 :], pack.read(info), json.loads(info.comment))
    except (zipfile.BadZipFile, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a file that `pack` wrote") from error


def packed_pictures(path: str | Path, folder: str, limit: int | None = None) -> list[Tensor]:
    return [decoded(each) for each in islice(read_pack(path, folder), limit)]
