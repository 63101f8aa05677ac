"""Files that are downloaded once, checked, and kept in the user's cache or in `$INTRINSIC_TORCH_DATA`."""

from pathlib import Path

from tqdm import tqdm

from intrinsic_torch.errors import InputError


def downloaded(name: str, url: str, checksums: dict[str, str], other_way: str = "") -> Path:
    """The folder that holds these files from `url`. `other_way` ends the advice given if that fails."""
    import pooch  # only needed without a local copy

    pooch.get_logger().setLevel("WARNING")  # one progress bar, not a line for each file
    cache = pooch.create(pooch.os_cache("intrinsic-torch"), url, env="INTRINSIC_TORCH_DATA")
    folder = cache.abspath / name
    store = pooch.create(folder, url, registry=checksums)
    is_alone = len(checksums) == 1  # Its bar then counts bytes.
    for file in tqdm(checksums, desc=f"Fetching {name}", unit="file", delay=1, leave=False, disable=is_alone):
        try:
            store.fetch(file, progressbar=is_alone)
        except ValueError as error:
            raise InputError(f"{url}{file}: the download does not match its checksum") from error
        except OSError as error:
            raise InputError(
                f"cannot download {url}{file} ({type(error).__name__}): "
                f"put the {name} files in {folder}{other_way}"
            ) from error
    return folder
