"""Saving and loading pipelines, and finding the shipped ones by name."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import torch

from intrinsic_torch.autodiff import is_differentiated, untransformed
from intrinsic_torch.devices import resolve_device
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.architecture import Architecture
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.io.archive import read_archive, write_archive

ModelSource = str | Path | Pipeline
Network = TypeVar("Network", bound=torch.nn.Module)

_SHIPPED = Path(__file__).parent / "weights"
AUXILIARY_WEIGHTS = _SHIPPED / "auxiliary"
"""Networks that serve inside a job, and that `model=` cannot name."""


def save_auxiliary(network: torch.nn.Module, kind: str, path: str | Path) -> None:
    write_archive(path, kind, {}, {name: each.half() for name, each in network.state_dict().items()})


def load_auxiliary(build: type[Network], kind: str, path: str | Path) -> Network:
    """One of those networks, frozen."""
    with torch.device("meta"):  # A real start would draw from the caller's random generator.
        network = build()
    weights = {name: each.float() for name, each in read_archive(path, kind)[1].items()}
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise InputError(f"{path}: its weights do not fit the {kind}") from error
    return network.requires_grad_(False).to(memory_format=torch.channels_last)


def shipped_models() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.safetensors"))


def save_model(model: Pipeline, path: str | Path, half: bool = False) -> None:
    """Write the weights with their architecture. `half` stores convolution kernels in 16 bits."""
    tensors = {
        name: tensor.half() if half and tensor.ndim == 4 else tensor
        for name, tensor in model.state_dict().items()
    }
    write_archive(path, "model", {"architecture": asdict(model.architecture)}, tensors)


def load_model(
    source: str | Path, task: str | None = None, device: str | torch.device | None = None
) -> Pipeline:
    """A shipped model, by name, or a model file. It is frozen until you call `requires_grad_()`."""
    is_shipped = isinstance(source, str) and source in shipped_models()
    path = _SHIPPED / f"{source}.safetensors" if is_shipped else Path(source)
    if not path.exists():
        raise InputError(
            f"{source}: no such model file; the shipped models are {', '.join(shipped_models())}"
        )
    header, tensors = read_archive(path, "model")
    try:
        architecture = Architecture.from_dict(header.get("architecture"))
    except InputError as error:
        raise InputError(f"{source}: damaged model file: {error}") from None
    _check_task(architecture, task, source)
    # Built without memory, so that a header cannot claim more than the file holds.
    with torch.inference_mode(False):
        with torch.device("meta"):
            model = Pipeline(architecture)
        expected = {name: tensor.shape for name, tensor in model.state_dict().items()}
        if expected != {name: each.is_floating_point() and each.shape for name, each in tensors.items()}:
            raise InputError(f"{source}: damaged model file: its weights do not fit its architecture")
        # Copied here so that a model first loaded under inference_mode can still pass gradients.
        model.load_state_dict(
            {name: each.to(torch.float32, copy=True) for name, each in tensors.items()}, assign=True
        )
        return channels_last(model.requires_grad_(False).eval().to(resolve_device(device or "cpu")))


def channels_last(model: Pipeline) -> Pipeline:
    """Lay kernels out as the descriptor's features are, which spares a copy in each convolution."""
    return model.to(memory_format=torch.channels_last)


def dtype_for(model: ModelSource | None, *inputs: object) -> torch.dtype:
    """A loaded model's own precision. Otherwise float32, unless a float64 tensor is being differentiated."""
    if isinstance(model, Pipeline):
        return next(model.parameters()).dtype
    tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
    is_precise = any(each.dtype == torch.float64 and is_differentiated(each) for each in tensors)
    return torch.float64 if is_precise else torch.float32


def device_for(image: object, model: ModelSource | None, device: str | torch.device | None) -> torch.device:
    """Where a public call works: as asked, or where its tensor or loaded model is, or the best place."""
    if device is None and isinstance(image, torch.Tensor):
        return image.device
    if device is None and isinstance(model, Pipeline):
        return next(model.parameters()).device
    return resolve_device(device or "auto")


def model_for(
    source: ModelSource, task: str, device: torch.device, dtype: torch.dtype = torch.float32
) -> Pipeline:
    """The model that a public call should run. Files are read once and shared: do not change it."""
    if isinstance(source, Pipeline):
        _check_task(source.architecture, task, "the model")
        if (found := next(source.parameters()).device) != torch.empty(0, device=device).device:
            raise InputError(f"the model is on {found} but the image is on {device}")
        return source
    status = Path(source).stat() if Path(source).is_file() else None
    return _cached_model(
        source, task, device, dtype, status and (status.st_ino, status.st_mtime_ns, status.st_size)
    )


@lru_cache(maxsize=8)
def _cached_model(
    source: str | Path, task: str, device: torch.device, dtype: torch.dtype, file_version: object
) -> Pipeline:
    return untransformed(lambda: load_model(source, task, device).to(dtype))


def _check_task(architecture: Architecture, task: str | None, name: object) -> None:
    if task is not None and architecture.task != task:
        raise InputError(f"{name}: a {architecture.task} model, where a {task} model is needed")
