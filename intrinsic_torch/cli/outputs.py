"""What an output argument means: a path is a file or a folder as it looks."""

import os
import re
from pathlib import Path

from intrinsic_torch.errors import InputError

# Short and with a letter, so that 2024.05.01 and run.v2 are folders.
FILE_SUFFIX = re.compile(r"\.(safetensors|(?!v\d+$)(?=.*[a-z])[a-z\d]{1,5})", re.IGNORECASE)
URL = re.compile(r"[a-z][a-z\d+]+://", re.IGNORECASE)


def names_a_folder(output: str) -> bool:
    """Whether `output` is a folder beyond doubt."""
    return output.endswith(("/", os.sep)) or Path(output).is_dir()


def looks_like_a_file(output: str) -> bool:
    return not names_a_folder(output) and bool(FILE_SUFFIX.fullmatch(Path(output).suffix))


def check_is_path(output: str) -> None:
    if output == "-":
        raise InputError("-: results cannot go to standard output; name a file or a folder")
    if not output or URL.match(output):
        raise InputError(f"{output or 'an empty name'}: results go only to a file or a folder on a disk")


def output_folder(output: str, why: str) -> Path:
    """`output` as a folder, which it must be for the reason `why`."""
    check_is_path(output)
    if looks_like_a_file(output):
        raise InputError(
            f"{output}: {why}, so the output must be a folder; for one of this name, end it with {os.sep}"
        )
    return Path(output)
