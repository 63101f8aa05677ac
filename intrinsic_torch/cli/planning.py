"""Find a command's inputs, and work out which files are written for them."""

import os
import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from intrinsic_torch.cli.guard import existing_ancestor, identity
from intrinsic_torch.cli.outputs import check_is_path, looks_like_a_file, names_a_folder, output_folder
from intrinsic_torch.cli.report import passed_over_line
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.folders import MARKER, list_images
from intrinsic_torch.io.formats import is_writable_name, output_format

EARLIER_RESULTS = "from an earlier run"
RESULT = "result"
"""The key of a job's only output."""

Namer = Callable[[Path], dict[str, Path]]
"""From an input's name to the name of each part that is written for it."""


@dataclass(frozen=True)
class Job:
    source: Path
    """What messages call it."""
    inputs: Sequence[Path]
    """The files that it is made from, in order."""
    outputs: dict[Any, Path]
    """By keys of the task's choosing. A resumed job has only those that are missing."""


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    protected: list[Path] = field(default_factory=list)
    """Every file that was given or found, whether or not it has a job."""
    problems: list[InputError] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    """The files in the input folders that are no inputs, counted by the reason."""
    other_suffixes: Collection[str] = ()
    """Of files that are taken from folders besides images."""

    def protect(self, *paths: str | Path | None) -> None:
        """Keep files such as a model or a mask from being overwritten."""
        self.protected += map(Path, filter(None, paths))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A bad input in this block counts as one failure, and the rest of the run goes on."""
        try:
            yield
        except InputError as error:
            self.problems.append(error)

    def find(self, given: Path) -> list[Path]:
        """The file itself, or a folder's images in natural order, without the results of earlier runs."""
        images = [given]
        if given.is_dir():
            others: Counter[str] = Counter()
            found = list_images(given, self.problems.append, others, self.other_suffixes)
            results = {each for each in _subfolders(given, found) if (each / MARKER).exists()}
            images = [image for image in found if not results or results.isdisjoint(image.parents)]
            others[EARLIER_RESULTS] += len(found) - len(images)
            if not images:
                rest = f"; {passed_over_line(others)}" if others.total() else ""
                raise InputError(f"{given}: there are no images in this folder{rest}")
            self.passed_over.update(others)
        self.protect(*images)
        return images

    def add_merged(self, inputs: Sequence[Path], output: Path) -> None:
        """One job that makes one file from all the inputs."""
        files = [file for given in inputs for file in self.find(given)]
        self.jobs.append(Job(inputs[0] if len(inputs) == 1 else output, files, {RESULT: output}))

    def add_each(
        self, inputs: Sequence[Path], output: str, rename: Callable[[Path], Path] | None = None
    ) -> None:
        """An image for each input: `output` itself for one, or else a file of the same name in it."""
        check_is_path(output)
        path = Path(output)
        is_file = looks_like_a_file(output) or (path.suffix[1:].isalpha() and not names_a_folder(output))
        if len(inputs) == 1 and not inputs[0].is_dir() and is_file:
            output_format(path)
            self.add_merged(inputs, path)
        else:
            folder = output_folder(output, "there is a folder or several inputs")
            self.add_parts(inputs, folder, lambda name: {RESULT: (rename or writable_name)(name)})

    def add_parts(self, inputs: Sequence[Path], folder: Path, namer: Namer) -> None:
        """A job for each image among `inputs`, which writes the parts that `namer` names under `folder`."""
        found = {}
        for given in dict.fromkeys(inputs):
            with self.attempt():
                found[given] = self.find(given)
        outputs = name_outputs(found, folder, namer)
        # Results of an earlier run into the inputs' own folder are not inputs again.
        made = {identity(path): source for source, parts in outputs.items() for path in parts.values()}
        earlier = {
            source
            for source in outputs
            if source not in found and (own := identity(source)) and identity(made.get(own, source)) != own
        }
        if earlier:
            self.passed_over[EARLIER_RESULTS] += len(earlier)
            found = {given: [each for each in files if each not in earlier] for given, files in found.items()}
            outputs = name_outputs(found, folder, namer)
        self.jobs += [Job(source, [source], parts) for source, parts in outputs.items()]


def writable_name(name: Path) -> Path:
    """Formats that are only read become PNG."""
    return name if is_writable_name(name) else name.with_suffix(".png")


def name_outputs(found: dict[Path, list[Path]], folder: Path, namer: Namer) -> dict[Path, dict[str, Path]]:
    """From the files found in each input to their outputs under `folder`, with no output shared."""
    names: dict[Path, Path] = {}
    seen = set()
    for given, files in found.items():
        _mark_as_results(folder, given, files)
        for file in files:
            if (place := (os.path.realpath(file.parent), file.name)) not in seen:
                seen.add(place)
                names[file] = Path(file.name) if file == given else file.relative_to(given)
    _separate(names, folder, namer)
    return {file: {part: folder / path for part, path in namer(name).items()} for file, name in names.items()}


def _subfolders(folder: Path, files: Sequence[Path]) -> set[Path]:
    parents = {file.parent.relative_to(folder) for file in files}
    return {folder / each for parent in parents for each in (parent, *parent.parents)} - {folder}


def _mark_as_results(folder: Path, given: Path, files: Sequence[Path]) -> None:
    """Mark an output folder within an input folder for later runs, unless originals lie in it."""
    from intrinsic_torch.io.atomic import write_bytes

    outer, inner = given.resolve(), folder.resolve()
    if given.is_dir() and outer in inner.parents:
        inner = given / inner.relative_to(outer)
        if inner not in _subfolders(given, files):
            write_bytes(inner / MARKER, b"")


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
