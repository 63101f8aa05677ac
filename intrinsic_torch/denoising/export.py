"""A denoiser as one ONNX file, which runs with no torch."""

import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from intrinsic_torch.denoising.module import Denoiser
from intrinsic_torch.errors import InputError, IntrinsicError
from intrinsic_torch.solver.strategies import FixedSteps

_OPSET = 18


def onnx_bytes(model: str | Path) -> bytes:
    """The graph from `noisy` to `clean`, float32 `(B, C, H, W)` of any size, noise estimate included."""
    denoiser = Denoiser(model).eval()
    if denoiser.model.gauge is None or any(
        stage.solver != FixedSteps(stage.layout.solver_steps, "jacobi") for stage in denoiser.model.stages
    ):
        raise InputError(
            f"{model}: only a learned denoiser with fixed Jacobi steps exports, as grey and colour do"
        )
    if find_spec("onnxscript") is None:
        raise IntrinsicError("export needs the onnx extra: pip install 'intrinsic-torch[onnx]'")
    # Sizes that differ from each other and from 1, which the exporter would take for constants.
    example = torch.zeros(2, denoiser.model.architecture.channels, 203, 149)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            denoiser,
            (example,),
            input_names=["noisy"],
            output_names=["clean"],
            dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:  # Each notes the source lines that made it, with this machine's paths.
        node.ClearField("metadata_props")
    return graph.SerializeToString()
