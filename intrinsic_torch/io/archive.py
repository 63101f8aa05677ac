"""The container of model and scene files: safetensors with a kind, a format version and a JSON header."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import write_bytes
from intrinsic_torch.io.names import utf8_name

_NEWEST_VERSIONS = {"scene": 2}  # Every other kind is at version 1.


def write_archive(
    path: str | Path, kind: str, header: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    """Save `tensors` and a JSON-serialisable `header`, whole or not at all."""
    # Copies, because safetensors refuses tensors that share memory.
    stored = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    if not _all_finite(stored):
        raise InputError(f"{path}: not saved, because the {kind} holds NaN or infinite values")
    metadata = {
        "kind": kind,
        "format_version": str(_NEWEST_VERSIONS.get(kind, 1)),
        "header": json.dumps(dict(header), allow_nan=False),
        "checksum": _checksum(stored),
    }
    write_bytes(path, safetensors.torch.save(stored, metadata))


def read_archive(path: str | Path, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and the CPU tensors of a file of this `kind`.

    The tensors take no more memory than the file's size. The caller checks the header's sizes
    against them before it allocates anything.
    """
    try:
        with Path(path).open("rb"), utf8_name(path) as name, safetensors.safe_open(name, "pt") as archive:
            metadata = archive.metadata() or {}
            _check_kind_and_version(metadata, kind, path)
            header = json.loads(metadata.get("header", ""), parse_constant=_refuse_constant)
            tensors = {key: archive.get_tensor(key).clone() for key in archive.keys()}  # noqa: SIM118
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot read the {kind}: {error.strerror or error}") from error
    except (safetensors.SafetensorError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not a {kind} file") from error
    if not isinstance(header, dict):
        raise InputError(f"{path}: damaged {kind} file: its header is unreadable")
    if metadata.get("checksum") != _checksum(tensors):
        raise InputError(f"{path}: damaged {kind} file: its values do not match their checksum")
    return header, tensors


def _check_kind_and_version(metadata: Mapping[str, str], kind: str, path: str | Path) -> None:
    found = metadata.get("kind")
    if found != kind:
        other = f"a {found} file, " if found in ("model", "scene") else ""
        raise InputError(f"{path}: {other}not an intrinsic-torch {kind} file")
    version = int(metadata.get("format_version", "0"))
    if version > (newest := _NEWEST_VERSIONS.get(kind, 1)):
        raise InputError(
            f"{path}: format version {version} is newer than this release reads ({newest}); "
            "upgrade intrinsic-torch"
        )
    if version < 1:
        raise InputError(f"{path}: damaged {kind} file: it has no valid format version")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} in the header")


def _all_finite(tensors: Mapping[str, Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors.values())


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    """CRC-32 of the tensors' bytes in name order. Without it, damaged weights would load and give garbage."""
    crc = 0
    for name in sorted(tensors):
        if tensors[name].numel():
            crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"
