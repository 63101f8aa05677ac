"""Convolutions in 8 bits on the CPU, through the oneDNN kernels that come with torch.

Build a network's heavy parts from `Chain` and `Residual`, and call it inside `eight_bits`. Scales are fixed
beforehand, never taken from the input, so a pixel's result does not depend on its batch or its tile.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd import forward_ad

# Without VNNI, the products of two neighbouring channels are summed in 16 bits. This cannot overflow them.
_LARGEST_PAIR = 126
_VALUES_AT_ONCE = 65536

_Step = Callable[["Chain", Tensor], Tensor]
_step: ContextVar[_Step | None] = ContextVar("step", default=None)
# Kept outside the networks, since packed kernels can be neither copied nor pickled.
_prepared: WeakKeyDictionary[nn.Module, tuple[object, list[list["_Kernel"]]]] = WeakKeyDictionary()


class Chain(nn.Sequential):
    """Zero-padded `Conv2d` layers, each with or without a `ReLU` after it. `residual` adds the input.

    Set `keeps_float` on one whose rounding would cost too much, as that of a network's last often does.
    """

    keeps_float = False

    def __init__(self, *layers: Any, residual: bool = False) -> None:
        super().__init__(*layers)
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        step = None if torch.compiler.is_compiling() else _step.get()
        return self.in_float(features) if step is None else step(self, features)

    def in_float(self, features: Tensor) -> Tensor:
        result = super().forward(features)
        return result + features if self.residual else result


class Residual(Chain):
    """Two 3×3 convolutions with a ReLU between them, added to their input."""

    first: nn.Conv2d
    second: nn.Conv2d

    def __init__(self, width: int, bias: bool = False) -> None:
        first, second = (nn.Conv2d(width, width, 3, padding=1, bias=bias) for _ in range(2))
        super().__init__(OrderedDict(first=first, relu=nn.ReLU(inplace=True), second=second), residual=True)


@contextmanager
def eight_bits(network: nn.Module, calibrate: Callable[[], object]) -> Iterator[None]:
    """Within this block, the chains of a frozen network on the CPU run in 8 bits, if that is faster here.

    `calibrate()` must run the network on a small, fixed input whose features are as strong as any that it
    will meet. It is called on first use, and again if the weights change. Gradients always use float.

    >>> network = nn.Sequential(nn.Conv2d(1, 16, 3), Residual(16)).requires_grad_(False)
    >>> example, image = torch.randn(2, 1, 1, 32, 32)
    >>> with eight_bits(network, lambda: network(example)):
    ...     quick = network(image)
    >>> bool((quick - network(image)).std() < 0.01)
    True
    """
    chains = [each for each in network.modules() if isinstance(each, Chain)]
    weights = list(network.parameters())
    frozen = all(each.is_cpu and each.dtype == torch.float32 and not each.requires_grad for each in weights)
    if _is_transforming() or not (chains and frozen and is_faster()):
        yield
        return
    version = [(each.data_ptr(), 0 if each.is_inference() else each._version) for each in weights]
    if network not in _prepared or _prepared[network][0] != version:
        _prepared[network] = version, _calibrated(chains, calibrate)
    kernels = dict(zip(chains, _prepared[network][1], strict=True))
    with chains_run_by(lambda chain, features: _run(chain, kernels.get(chain, []), features)):
        yield


def mosaics(channels: int, noise: Sequence[float], side: int = 48) -> Tensor:
    """Images to calibrate with: coloured blocks from 0 to 1, one image for each deviation of white noise."""
    generator = torch.Generator().manual_seed(0)

    def draw(planes: int, across: int) -> Tensor:
        shape = (len(noise), planes, across, across)
        return F.interpolate(torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu"), side)

    fine, coarse = (draw(1, across) + draw(channels, across) for across in (13, 2))
    blocks = (0.5 + 0.33 * torch.where(draw(1, 3) > 0, fine, coarse)).clamp(0, 1)
    return blocks + blocks.new_tensor(noise).view(-1, 1, 1, 1) * draw(channels, side)


def is_faster() -> bool:
    """By rule and not by a timing, so that one machine always gives one result."""
    return torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled) and _has_kernels()


def _is_transforming() -> bool:
    """Compilers, tracers and `torch.func` cannot see through the integer kernels."""
    return (
        torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()
    )


@cache
def _has_kernels() -> bool:
    if torch.__version__ < "2.14" or not hasattr(torch.ops.onednn, "qconv_pointwise"):
        return False
    # AVX-512 without VNNI spends three instructions where float spends four: too little to pay for rounding.
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_vnni" if features.get("avx512_f") else "avx2"))


@contextmanager
def chains_run_by(step: _Step) -> Iterator[None]:
    """Within this block, `chain(features)` calls `step(chain, features)`."""
    token = _step.set(step)
    try:
        yield
    finally:
        _step.reset(token)


class _Kernel:
    """One convolution, for bytes that stand for `(byte - zero) * scales`, with a scale for each channel."""

    def __init__(self, layer: nn.Conv2d, relu: bool, seen: Tensor, signed: bool, per_output: Tensor) -> None:
        self.zero = 128 if signed else 0
        self.scales = _scales(seen, signed)
        rounded, steps = _rounded_weights(layer.weight * self.scales.view(1, -1, 1, 1))
        steps, bias = steps / per_output, None if layer.bias is None else layer.bias / per_output
        shape = list(layer.stride), list(layer.padding), list(layer.dilation), 1
        packed = torch.ops.onednn.qconv_prepack(rounded, steps, 1.0, self.zero, *shape, None)
        self.weights = 1.0, self.zero, packed, steps, torch.zeros_like(steps, dtype=torch.long)
        self.options, self.activation = (bias, *shape, 1.0), "relu" if relu else "none"

    def rounded(self, features: Tensor) -> Tensor:
        """Floats as this kernel's bytes, in pieces that stay in the processor's cache."""
        values = features.movedim(1, -1).reshape(-1, features.shape[1])
        result = torch.empty_like(values, dtype=torch.uint8)
        rows, gains = max(_VALUES_AT_ONCE // values.shape[1], 1), 1 / self.scales
        offset = torch.full_like(gains, self.zero + 0.5)
        for piece, target in zip(values.split(rows), result.split(rows), strict=True):
            # Torch converts floats to 16-bit integers several times faster than to bytes.
            target.copy_(torch.addcmul(offset, piece, gains).clamp_(0, 255).short())
        return result.view(features.movedim(1, -1).shape).movedim(-1, 1)

    def __call__(self, values: Tensor, zero: int, dtype: torch.dtype | None) -> Tensor:
        return torch.ops.onednn.qconv_pointwise(
            values, *self.weights, *self.options, zero, dtype, self.activation, [], ""
        )


def _rounded_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Signed bytes, and each output channel's step."""
    taps = weight.flatten(2)
    pairs = F.pad(taps, (0, 0, 0, taps.shape[1] % 2)).unflatten(1, (-1, 2)).sum(2)
    steps = torch.cat([taps, pairs], 1).abs().amax((1, 2)).clamp_min(1e-20) / _LARGEST_PAIR
    taps = taps / steps.view(-1, 1, 1)
    rounded = taps.round()
    # Neighbouring features are alike, so a kernel's sum matters most: move the closest calls to keep it.
    errors = taps - rounded
    for _ in range(2):
        missing = errors.sum(2, keepdim=True).round().sign()
        closest = (errors * missing).argmax(2, keepdim=True)
        rounded.scatter_add_(2, closest, missing)
        errors = taps - rounded
    return rounded.to(torch.int8).reshape(weight.shape).contiguous(), steps


def _scales(seen: Tensor, signed: bool) -> Tensor:
    """A channel that the calibration left quiet may be louder elsewhere, so it leans towards the loudest."""
    loudest = seen.max().clamp_min(1e-12)
    return (seen.clamp_min(loudest / 3) * loudest).sqrt() / (127 if signed else 255)


@torch.no_grad()
def _calibrated(chains: list[Chain], calibrate: Callable[[], object]) -> list[list[_Kernel]]:
    seen: dict[nn.Module, Tensor] = {}

    def record(chain: Chain, features: Tensor) -> Tensor:
        values = features
        for layer in chain:
            largest = values.abs().amax((0, 2, 3))
            seen[layer] = seen.get(layer, largest).maximum(largest)
            values = layer(values)
        return values + features if chain.residual else values

    with chains_run_by(record):
        calibrate()
    return [[] if chain.keeps_float else _kernels(list(chain), seen) for chain in chains]


def _kernels(layers: list[nn.Module], seen: dict[nn.Module, Tensor]) -> list[_Kernel]:
    """None for a chain that the kernels cannot run, or that the calibration never reached."""
    if not all(layer in seen and (isinstance(layer, nn.ReLU) or _is_plain(layer)) for layer in layers):
        return []
    if not layers or isinstance(layers[0], nn.ReLU):
        return []
    rectifies = [False, *(isinstance(layer, nn.ReLU) for layer in layers), False]
    kernels: list[_Kernel] = []
    # From the last backwards, since each writes its result in the next one's scales.
    for index, layer in reversed(list(enumerate(layers))):
        if isinstance(layer, nn.Conv2d):
            per_output = kernels[0].scales if kernels else layer.weight.new_ones(layer.out_channels)
            kernels.insert(
                0, _Kernel(layer, rectifies[index + 2], seen[layer], not rectifies[index], per_output)
            )
    return kernels


def _is_plain(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and not isinstance(layer.padding, str)
    )


def _run(chain: Chain, kernels: list[_Kernel], features: Tensor) -> Tensor:
    if not kernels or features.requires_grad or forward_ad.unpack_dual(features).tangent is not None:
        return chain.in_float(features)
    values = kernels[0].rounded(features)
    for kernel, following in pairwise(kernels):
        values = kernel(values, following.zero, None)
    # The sum stays in float, so that rounding errors do not pile up along the trunk.
    result = kernels[-1](values, 0, torch.float32)
    return result.add_(features) if chain.residual else result
