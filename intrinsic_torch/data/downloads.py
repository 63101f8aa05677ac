"""Find the files of a public data set: in the user's copy, or downloaded once and checked."""

import glob
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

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
        import pooch  # only needed without a local copy

        pooch.get_logger().setLevel("WARNING")  # one progress bar, not a line for each file
        cache = pooch.create(pooch.os_cache("intrinsic-torch"), self.url, env="INTRINSIC_TORCH_DATA")
        folder = cache.abspath / self.name
        store = pooch.create(folder, self.url, registry=self.registry)
        for name in tqdm(files, desc=f"Fetching {self.name}", unit="file", delay=1, leave=False):
            try:
                store.fetch(name)
            except ValueError as error:
                raise InputError(f"{self.url}{name}: the download does not match its checksum") from error
            except OSError as error:
                raise InputError(
                    f"cannot download {self.url}{name} ({type(error).__name__}): "
                    f"put the {self.name} files in {folder}, or name their folder with data.root=DIR"
                ) from error
        return folder
