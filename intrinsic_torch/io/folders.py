"""Find the images in a folder."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from natsort import natsort_keygen, ns

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.formats import RAW_SUFFIX, is_image_name

MARKER = ".intrinsic-torch-output"
"""Marks a folder of results that lies among the inputs."""
HIDDEN = "hidden"

_natural = natsort_keygen(alg=ns.IGNORECASE)


def list_images(
    folder: str | Path,
    on_error: Callable[[InputError], object] | None = None,
    passed_over: Counter[str] | None = None,
    other_suffixes: Collection[str] = (),
) -> list[Path]:
    """Every image in `folder` and its subfolders, in natural order (2 before 10).

    Files are chosen by their suffix, which may also be one of `other_suffixes`. Hidden files and folders,
    where systems keep thumbnails, are left out. Linked folders are followed, each once. A folder that cannot
    be listed raises, unless `on_error` takes the error. `passed_over` counts what is left out, by the reason.
    """

    def report(error: OSError) -> None:
        problem = InputError(f"{error.filename}: cannot list the folder: {error.strerror}")
        if on_error is None:
            raise problem from error
        on_error(problem)

    images: list[Path] = []
    visited = set()
    passed_over = Counter() if passed_over is None else passed_over
    for parent, folders, names in os.walk(folder, onerror=report, followlinks=True):
        visited.add(Path(parent).resolve())
        for name in folders:
            if name.startswith("."):
                passed_over[HIDDEN] += sum(len(inner) for _, _, inner in os.walk(Path(parent, name)))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and Path(parent, name).resolve() not in visited
        ]
        for name in names:
            if reason := _reason_to_pass_over(name, other_suffixes):
                passed_over[reason] += name != MARKER
            else:
                images.append(Path(parent, name))
    return in_natural_order(images)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: ([_natural(part) for part in path.with_suffix("").parts], path))


def _reason_to_pass_over(name: str, other_suffixes: Collection[str]) -> str | None:
    if name.startswith("."):
        return HIDDEN
    suffix = Path(name).suffix.lower()
    if is_image_name(name) or suffix in other_suffixes:
        return None
    return (
        f"camera RAW ({suffix})"
        if RAW_SUFFIX.fullmatch(suffix)
        else f"not a readable image ({suffix or 'no suffix'})"
    )
