"""Scene files. docs/scenes.md describes the format."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.filters import halve
from intrinsic_torch.io.archive import read_archive, write_archive
from intrinsic_torch.scene.learning import cross_validated
from intrinsic_torch.scene.lights import Lights
from intrinsic_torch.scene.separation import ESTIMATORS, SceneModel
from intrinsic_torch.scene.view import View, live_factor, working_factor

FEWEST_LIGHTS, MOST_LIGHTS = 4, 512
_LARGEST_LOG = 40.0
_FORMAT_1_PIXELS = 130_000


@dataclass(frozen=True)
class _Header:
    estimator: str
    lights: int
    white: float
    match: float
    tensors: bool


def write_scene(path: str | Path, model: SceneModel, estimator: str, lights: int) -> None:
    header = _Header(estimator, lights, model.white, model.view.match, model.tensors)
    tensors = {
        "reflectance": model.view.reflectance,
        "lights": model.lights.images.half(),
        "serials": torch.tensor(model.lights.serials),
        "deviation": model.deviation[0, 0],
        "variation": model.variation[0, 0],
    }
    write_archive(path, "scene", asdict(header), tensors)


def read_scene(path: str | Path, device: torch.device) -> tuple[SceneModel, str, int]:
    """What `write_scene` was given. Every size comes from the tensors, which the file's length bounds."""
    values, tensors = read_archive(path, "scene")
    if fault := _header_fault(values) or _tensor_fault(tensors):
        raise InputError(f"{path}: damaged scene file: {fault}")
    header = _Header(**{field.name: values[field.name] for field in fields(_Header)})
    serials = tensors.pop("serials").tolist()
    tensors = {name: each.to(device) for name, each in tensors.items()}
    view = View(tensors["reflectance"], header.match, _factor(tensors))
    if "backgrounds" in tensors:
        model = _from_format_1(view, tensors["backgrounds"], tensors["noise"], serials)
    else:
        maps = tensors["deviation"][None, None], tensors["variation"][None, None]
        model = SceneModel(view, Lights(tensors["lights"], serials), *maps)
    model.white, model.tensors = header.white, header.tensors
    return model, header.estimator, header.lights


def _from_format_1(view: View, backgrounds: Tensor, noise: Tensor, serials: list[int]) -> SceneModel:
    """It stored copies of frames, with whatever they held, so their light is found again."""

    def resized(planes: Tensor) -> Tensor:
        return F.interpolate(planes.float(), view.logs.shape[2:], mode="bilinear", antialias=True)

    pictures = [resized(each.permute(2, 0, 1)[None])[0].permute(1, 2, 0).contiguous() for each in backgrounds]
    model = cross_validated(view, pictures, serials)
    model.deviation = torch.maximum(model.deviation, halve(resized(noise[None, None])) / 2)
    return model


def _factor(tensors: dict[str, Tensor]) -> int:
    """The size of the maps shows whether the scene was learned from a live stream."""
    shape = tensors["reflectance"].shape
    live = "deviation" in tensors and tensors["deviation"].shape == _reduced(shape, 2 * live_factor(shape))
    return live_factor(shape) if live else working_factor(shape)


def _reduced(shape: Sequence[int], factor: int) -> tuple[int, ...]:
    return tuple(-(-side // factor) for side in shape[:2])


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
    if not {"reflectance", "serials"} <= tensors.keys():
        return "it has the wrong tensors"
    shape, count = tensors["reflectance"].shape, tensors["serials"].numel()
    if len(shape) != 3 or 0 in shape or shape[2] not in (1, 3) or not 3 <= count <= MOST_LIGHTS:
        return "its sizes are impossible"
    layouts: dict[str, tuple[Sequence[int], torch.dtype, float, float]] = {
        "reflectance": (shape, torch.float32, 0.5, 1e5),
        "serials": ((count,), torch.int64, 0, 2**62),
    }
    if "backgrounds" in tensors:
        working = _reduced(shape, working_factor(shape, _FORMAT_1_PIXELS))
        layouts["backgrounds"] = ((count, *working, shape[2]), torch.float16, 0.5, 65_504)
        layouts["noise"] = (working, torch.float32, 0, _LARGEST_LOG)
    else:
        half = _reduced(shape, 2 * _factor(tensors))
        layouts["lights"] = ((count, shape[2], *half), torch.float16, -_LARGEST_LOG, _LARGEST_LOG)
        layouts["deviation"] = layouts["variation"] = (half, torch.float32, 0, _LARGEST_LOG)
    if tensors.keys() != layouts.keys():
        return "it has the wrong tensors"
    for name, (size, dtype, least, most) in layouts.items():
        tensor = tensors[name]
        if tensor.shape != tuple(size) or tensor.dtype != dtype:
            return f"the size or type of its {name} does not fit the rest"
        if not least <= tensor.amin() <= tensor.amax() <= most:
            return f"its {name} holds impossible values"
    return None
