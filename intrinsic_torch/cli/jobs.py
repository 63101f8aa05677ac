"""Work out which file each input is written to."""

import os
import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from intrinsic_torch.cli.guard import existing_ancestor, identity
from intrinsic_torch.cli.report import passed_over_line
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import write_bytes
from intrinsic_torch.io.folders import MARKER, list_images

EARLIER_RESULTS = "from an earlier run"

Namer = Callable[[Path], dict[str, Path]]
"""From an input's name to the name of each part that is written for it."""


@dataclass(frozen=True)
class Job:
    source: Path
    outputs: dict[str, Path]


@dataclass
class Plan:
    jobs: list[Job]
    protected: list[Path]
    """Every file that was given or found, whether or not it has a job."""
    problems: list[str]
    passed_over: Counter[str] = field(default_factory=Counter)
    """The files in the input folders that are no inputs, counted by the reason."""


def plan_folder(inputs: Sequence[Path], folder: Path, namer: Namer) -> Plan:
    """A job for each image among `inputs`, writing under `folder`, with no output shared."""
    names: dict[Path, Path] = {}
    problems: list[str] = []
    passed_over: Counter[str] = Counter()
    seen = set()
    for given in inputs:
        try:
            for source, name in _find(given, folder, problems, passed_over):
                if (place := (os.path.realpath(source.parent), source.name)) not in seen:
                    seen.add(place)
                    names[source] = name
        except InputError as error:
            problems.append(str(error))
    protected = list(names)
    # Results of an earlier run into the inputs' own folder are not inputs again.
    made = {identity(folder / output): source for source in names for output in namer(names[source]).values()}
    for source in protected:
        if (
            source not in inputs
            and (found := identity(source))
            and identity(made.get(found, source)) != found
        ):
            del names[source]
            passed_over[EARLIER_RESULTS] += 1
    _separate(names, folder, namer)
    jobs = [
        Job(source, {part: folder / output for part, output in namer(name).items()})
        for source, name in names.items()
    ]
    return Plan(jobs, protected, problems, passed_over)


def _find(
    given: Path, output_folder: Path, problems: list[str], passed_over: Counter[str]
) -> Iterator[tuple[Path, Path]]:
    """Each image with its name, which includes its subfolders."""
    if not given.is_dir():
        yield given, Path(given.name)
        return
    others: Counter[str] = Counter()
    images = list_images(given, lambda error: problems.append(str(error)), others)
    outer, inner = given.resolve(), output_folder.resolve()
    if outer in inner.parents:
        inner = given / inner.relative_to(outer)
        outside = [image for image in images if not image.is_relative_to(inner)]
        # The marker lets later runs tell their own results from originals that lie in that folder.
        if outside and outside == images:
            write_bytes(inner / MARKER, b"")
        if (inner / MARKER).exists():
            others[EARLIER_RESULTS] += len(images) - len(outside)
            images = outside
    if not images:
        raise no_images(given, others)
    passed_over.update(others)
    yield from ((image, image.relative_to(given)) for image in images)


def no_images(folder: Path, passed_over: Counter[str]) -> InputError:
    others = f"; {passed_over_line(passed_over)}" if passed_over.total() else ""
    return InputError(f"{folder}: there are no images in this folder{others}")


def _separate(names: dict[Path, Path], folder: Path, namer: Namer) -> None:
    """Lengthen the names that would share an output: first by their folders, then by their suffixes."""
    for clash in _clashes(names, folder, namer):
        places = [Path(os.path.abspath(source)) for source in clash]  # noqa: PTH100
        if len({place.parent for place in places}) > 1:
            common = os.path.commonpath(places)
            names.update(
                {source: place.relative_to(common) for source, place in zip(clash, places, strict=True)}
            )
    for clash in _clashes(names, folder, namer):
        for number, source in enumerate(clash, 1):
            name = names[source]
            if name not in namer(name).values():
                names[source] = name.with_stem(f"{name.stem}_{name.suffix[1:] or number}")
    for clash in _clashes(names, folder, namer):
        for number, source in enumerate(clash[1:], 2):
            names[source] = names[source].with_stem(f"{names[source].stem}_{number}")


def _clashes(names: dict[Path, Path], folder: Path, namer: Namer) -> Iterator[list[Path]]:
    similar: dict[str, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for source, name in names.items():
        output = next(iter(namer(name).values()))
        similar[unicodedata.normalize("NFC", str(output)).casefold()][output].append(source)
    for spellings in similar.values():
        groups = list(spellings.values())
        if len(groups) > 1 and _ignores_case(folder):
            groups = [[source for group in groups for source in group]]
        yield from (group for group in groups if len(group) > 1)


def _ignores_case(folder: Path) -> bool:
    with (
        suppress(OSError),
        tempfile.NamedTemporaryFile(prefix=".a", dir=existing_ancestor(folder / "a")) as probe,
    ):
        return Path(probe.name).with_name(Path(probe.name).name.upper()).exists()
    return True
