"""Find the files of a public data set: in the user's copy, or downloaded once and checked."""

import glob
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from intrinsic_torch.downloads import downloaded
from intrinsic_torch.errors import InputError


@dataclass(frozen=True)
class PublicSet:
    """A folder of files at `url`. `checksums` has one line for each: its relative path and SHA-256."""

    name: str
    url: str
    checksums: Path

    @classmethod
    def on_github(cls, name: str, repository: str, commit: str, folder: str) -> "PublicSet":
        url = f"https://raw.githubusercontent.com/{repository}/{commit}/{folder}/"
        return cls(name, url, Path(__file__).with_name("checksums") / f"{name}.txt")

    @cached_property
    def registry(self) -> dict[str, str]:
        lines = self.checksums.read_text(encoding="utf-8").splitlines()
        return dict(sorted(line.split() for line in lines))

    @property
    def files(self) -> list[str]:
        """Every file's relative path, sorted as text."""
        return list(self.registry)

    def folder_with(self, files: list[str], root: str | Path | None) -> Path:
        """The folder that holds `files`. No other file of the set has to be there.

        `root` is the set's own folder, a folder up to two levels above it, or one beside it.
        Without `root`, the files are downloaded to the user's cache, or to `$INTRINSIC_TORCH_DATA`.
        """
        if root is None:
            return self._download(files)
        root = Path(root).expanduser()
        if not root.is_dir():
            raise InputError(f"{root}: no such folder")
        deeper = sorted(root.glob(f"*/{glob.escape(self.name)}"))
        places = [root / self.name, root, *deeper, root.absolute().parent / self.name]
        folder = next((place for place in places if (place / files[0]).is_file()), root)
        for name in files:
            if not (folder / name).is_file():
                raise InputError(f"{folder}: {name} of the {self.name} set is missing; it is at {self.url}")
        return folder

    def _download(self, files: list[str]) -> Path:
        checksums = {name: self.registry[name] for name in files}
        return downloaded(self.name, self.url, checksums, ", or name their folder with data.root=DIR")
