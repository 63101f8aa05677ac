"""Scene files. docs/scenes.md describes the format."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.archive import read_archive, write_archive
from intrinsic_torch.scene.estimators import ESTIMATORS
from intrinsic_torch.scene.learning import Knowledge
from intrinsic_torch.scene.lights import LightTable
from intrinsic_torch.scene.view import View, working_factor

FEWEST_LIGHTS, MOST_LIGHTS = 4, 512


@dataclass(frozen=True)
class _Header:
    estimator: str
    lights: int
    white: float
    match: float
    tensors: bool


def write_scene(path: str | Path, known: Knowledge, estimator: str, lights: int) -> None:
    header = _Header(estimator, lights, known.white, known.view.match, known.tensors)
    tensors = {
        "reflectance": known.view.reflectance,
        "backgrounds": known.table.backgrounds,
        "serials": torch.tensor(known.table.serials),
        "noise": known.noise,
    }
    write_archive(path, "scene", asdict(header), tensors)


def read_scene(path: str | Path, device: torch.device) -> tuple[Knowledge, str, int]:
    """What `write_scene` was given. Every size comes from the tensors, which the file's length bounds."""
    values, tensors = read_archive(path, "scene")
    if fault := _header_fault(values) or _tensor_fault(tensors):
        raise InputError(f"{path}: damaged scene file: {fault}")
    header = _Header(**{field.name: values[field.name] for field in fields(_Header)})
    view = View(tensors["reflectance"].to(device), header.match)
    table = LightTable(list(tensors["backgrounds"].to(device)), tensors["serials"].tolist(), view.working)
    known = Knowledge(view, table, tensors["noise"].to(device), header.white, header.tensors)
    return known, header.estimator, header.lights


def _header_fault(values: dict[str, Any]) -> str | None:
    for field in fields(_Header):
        if type(values.get(field.name)) is not field.type:
            return f"its {field.name} is missing or of the wrong type"
    sound = {
        "estimator": values["estimator"] in ESTIMATORS,
        "lights": FEWEST_LIGHTS <= values["lights"] <= MOST_LIGHTS,
        "white": 1e-20 <= values["white"] < 1e38,
        "match": abs(values["match"]) < 2,
    }
    return next((f"its {name} is out of range" for name, holds in sound.items() if not holds), None)


def _tensor_fault(tensors: dict[str, Tensor]) -> str | None:
    if tensors.keys() != {"reflectance", "backgrounds", "serials", "noise"}:
        return "it has the wrong tensors"
    shape, count = tensors["reflectance"].shape, tensors["serials"].numel()
    if len(shape) != 3 or 0 in shape or shape[2] not in (1, 3) or not 3 <= count <= MOST_LIGHTS:
        return "its sizes are impossible"
    working = [-(-side // working_factor(shape)) for side in shape[:2]]
    layouts = {
        "reflectance": (shape, torch.float32, 0.5),
        "backgrounds": ((count, *working, shape[2]), torch.float16, 0.5),
        "serials": ((count,), torch.int64, 0),
        "noise": (working, torch.float32, 0),
    }
    for name, (size, dtype, least) in layouts.items():
        tensor = tensors[name]
        if tensor.shape != tuple(size) or tensor.dtype != dtype:
            return f"the size or type of its {name} does not fit the rest"
        if not (tensor.amin() >= least and tensor.amax().isfinite()):
            return f"its {name} holds impossible values"
    return None
