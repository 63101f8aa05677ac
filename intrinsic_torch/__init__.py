"""Split pictures into their intrinsic components."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from intrinsic_torch.errors import InputError, IntrinsicError, SolverError

if TYPE_CHECKING:
    from intrinsic_torch.denoising.api import denoise, measure_noise
    from intrinsic_torch.denoising.module import Denoiser
    from intrinsic_torch.experts.mixture import ExpertBoost
    from intrinsic_torch.models import load_model
    from intrinsic_torch.pages.api import scan
    from intrinsic_torch.scene.eigenspace import IlluminationEigenspace
    from intrinsic_torch.scene.scene import Scene
    from intrinsic_torch.shading.api import Decomposition, decompose
    from intrinsic_torch.solver.reconstruction import Reconstruction, reconstruct
    from intrinsic_torch.watching.api import watch

__version__ = "0.1.0"
__all__ = [
    "Decomposition",
    "Denoiser",
    "ExpertBoost",
    "IlluminationEigenspace",
    "InputError",
    "IntrinsicError",
    "Reconstruction",
    "Scene",
    "SolverError",
    "decompose",
    "denoise",
    "load_model",
    "measure_noise",
    "reconstruct",
    "scan",
    "watch",
]

# Imported on first use, so that `--help` answers without loading torch.
_HOMES = {
    "Decomposition": "shading.api",
    "Denoiser": "denoising.module",
    "ExpertBoost": "experts.mixture",
    "IlluminationEigenspace": "scene.eigenspace",
    "Reconstruction": "solver.reconstruction",
    "Scene": "scene.scene",
    "decompose": "shading.api",
    "denoise": "denoising.api",
    "load_model": "models",
    "measure_noise": "denoising.api",
    "reconstruct": "solver.reconstruction",
    "scan": "pages.api",
    "watch": "watching.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
