"""The user's own images as a data set.

A file's role is the name of a folder it lies in (`noisy/a.png`) or the end of its name (`a_noisy.png`).
Files that differ only in role and format belong together.
"""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from torch import Tensor

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.splits import SPLITS, choose, read_light, read_pixels
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.folders import list_images

# Each is (observed, target). A second noisy shot serves as a target because its noise is independent.
_NOISY_ROLES = (("noisy", "clean"), ("real", "mean"), ("first", "second"))
_IMAGE_ROLES = ("image", "images", "diffuse")

Files = dict[str, Path]  # one example's files, by role
Examples = dict[str, Files]  # by name


def denoising_folder(split: str, root: str | Path) -> list[Pair]:
    """Clean photos, `noisy` and `clean` pairs, or `first` and `second` noisy shots of a still scene."""
    return _load(split, root, _find_photos, _read_photos)


def shading_folder(split: str, root: str | Path, *, linear: bool = False) -> list[Pair]:
    """`image` and `shading` pairs, each with an optional `mask`. `linear` overrides the files' profiles."""
    light = read_pixels if linear else read_light

    def read(name: str, files: Files) -> Pair:
        image, shading = light(files["image"]), light(files["shading"])
        _require_same_size(files["shading"], shading, image)
        if "mask" not in files:
            return Pair(name, image, shading)
        mask = read_pixels(files["mask"]).amax(0, keepdim=True) > 0
        _require_same_size(files["mask"], mask, image)
        return Pair(name, image, shading, mask)

    return _load(split, root, _find_shading, read)


def marker_folder(split: str, root: str | Path, *, linear: bool = False) -> list[Pair]:
    """Photos of paper drawn on in green: the ink shows in the red channel, and the green is the shading."""

    def read(name: str, files: Files) -> Pair:
        photo = (read_pixels if linear else read_light)(files["image"])
        if len(photo) != 3:
            raise InputError(f"{files['image']}: marker photos must be in colour")
        return Pair(name, photo[:1], photo[1:2])

    return _load(split, root, _each_alone, read)


def _load(
    split: str, root: str | Path, find: Callable[[Path], Examples], read: Callable[[str, Files], Pair]
) -> list[Pair]:
    """One split: its own subfolder where `root` has them, or else a fixed share of the examples."""
    root = Path(root).expanduser()
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    own = {each: root / each for each in SPLITS if (root / each).is_dir()}
    if "train" not in own:
        own = {}
    folder = own.get(split, own.get("train", root))
    examples = list(find(folder).items())
    if not examples:
        raise InputError(f"{folder}: no images in this folder")
    sharing = (
        [split] if split in own and split != "train" else [s for s in SPLITS if s == "train" or s not in own]
    )
    if len(sharing) == 1:
        return [read(*example) for example in examples]
    if len(examples) < len(SPLITS):
        return [_strip(read(*example), split) for example in examples]
    held_out = _held_out(len(examples), sharing[1:])
    return [read(*example) for index, example in enumerate(examples) if held_out.get(index, "train") == split]


def _held_out(count: int, splits: list[str]) -> dict[int, str]:
    """A tenth of the examples for each of `splits`, spread evenly through the folder."""
    places = len(splits) * max(1, count // 10)
    return {(place + 1) * count // places - 1: splits[place % len(splits)] for place in range(places)}


def _strip(pair: Pair, split: str) -> Pair:
    """With too few images to hold any out, the splits take separate rows of each."""
    top, bottom = choose(split, train=(0, 0.6), validation=(0.6, 0.8), test=(0.8, 1))
    rows = slice(round(top * pair.target.shape[1]), round(bottom * pair.target.shape[1]))
    if rows.stop - rows.start < 2:
        raise InputError(f"{pair.name}: too small to share between training and testing; add more images")
    return pair.cropped(rows)


def _each_alone(folder: Path) -> Examples:
    return {path.relative_to(folder).as_posix(): {"image": path} for path in list_images(folder)}


def _by_role(folder: Path, roles: Collection[str]) -> Examples:
    """Group a folder's images into examples. A file with none of the `roles` is an "image"."""
    marked = re.compile(rf"(?:^|(?<=/))({'|'.join(roles)})(?:/|$)|[-_. ]({'|'.join(roles)})$", re.IGNORECASE)
    examples: Examples = {}
    for path in list_images(folder):
        name = path.relative_to(folder).with_suffix("").as_posix()
        match = marked.search(name)
        role = (match[1] or match[2]).lower() if match else "image"
        role = "image" if role in _IMAGE_ROLES else role
        files = examples.setdefault(marked.sub("", name, count=1).rstrip("/") or folder.name, {})
        if role in files:
            raise InputError(f"{path}: it has the same name and role as {files[role]}")
        files[role] = path
    return examples


def _find_photos(folder: Path) -> Examples:
    photos = _each_alone(folder)
    for observed, target in _NOISY_ROLES:
        if not any(observed in name.lower() for name in photos):
            continue
        examples = _by_role(folder, (observed, target))
        # "first" and "real" may be mere words in the names of clean photos; "noisy" is not.
        if any(observed in files and (target in files or observed == "noisy") for files in examples.values()):
            _require_roles(examples, observed, target)
            return examples
    return photos


def _read_photos(name: str, files: Files) -> Pair:
    if "image" in files:
        return Pair.clean(name, read_pixels(files["image"]))
    paths = next([files[role] for role in roles] for roles in _NOISY_ROLES if roles[0] in files)
    observed, target = map(read_pixels, paths)
    _require_same_size(paths[1], target, observed)
    if len(target) != len(observed):
        raise InputError(f"{paths[1]}: one of this pair is grey and the other in colour")
    return Pair(name, observed, target, kind="two_shots" if "second" in files else "truth")


def _find_shading(folder: Path) -> Examples:
    # Albedo files are recognised only so that they are not taken for images.
    examples = _by_role(folder, (*_IMAGE_ROLES, "shading", "mask", "albedo", "reflectance"))
    _require_roles(examples, "image", "shading")
    return examples


def _require_roles(examples: Examples, *roles: str) -> None:
    for files in examples.values():
        if missing := [role for role in roles if role not in files]:
            raise InputError(
                f"{next(iter(files.values()))}: no matching {missing[0]} file; name pairs "
                f"{roles[0]}/NAME and {roles[1]}/NAME, or NAME_{roles[0]} and NAME_{roles[1]}"
            )


def _require_same_size(path: Path, pixels: Tensor, like: Tensor) -> None:
    if pixels.shape[1:] != like.shape[1:]:
        size, wanted = (f"{each.shape[2]}×{each.shape[1]}" for each in (pixels, like))
        raise InputError(f"{path}: it is {size}, but the image it belongs to is {wanted}")
