"""`denoise` beside DnCNN, BM3D and non-local means."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.harness import Comparison, Contender, Settings, command
from intrinsic_torch import denoise
from intrinsic_torch.denoising.metrics import psnr

SIGMA = 25 / 255


def comparisons(settings: Settings) -> Iterator[Comparison]:
    sizes = [(64, 96, 1)] if settings.quick else [(321, 481, 1), (2048, 2048, 1), (321, 481, 3)]
    for height, width, channels in sizes:
        clean = _picture(height, width, channels)
        noisy = clean + SIGMA * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
        on_device, quality = noisy.to(settings.device), partial(_decibels, clean=clean)
        contenders = [
            Contender("denoise", partial(denoise, on_device, SIGMA), quality),
            Contender("denoise, sigma estimated", partial(denoise, on_device), quality),
            Contender("DnCNN's layers", _dncnn(on_device), peer=True),
        ]
        if find_spec("bm3d"):
            contenders.append(Contender("BM3D", partial(_bm3d, noisy), quality, peer=True))
        yield Comparison(
            "denoise", f"{'grey' if channels == 1 else 'colour'}, {width}×{height}, σ = 25", contenders
        )
    if find_spec("OpenImageIO") and find_spec("skimage"):
        yield from _files(settings)


def _picture(height: int, width: int, channels: int) -> Tensor:
    """An embedded photo that no denoiser trained on, repeated to fill the size; or else flat patches."""
    if find_spec("skimage"):
        from skimage import data

        photo = torch.from_numpy(np.atleast_3d(data.camera() if channels == 1 else data.astronaut()) / 255)
        photo = photo.permute(2, 0, 1).float()
    else:
        photo = F.interpolate(
            torch.rand(1, channels, 32, 32, generator=torch.Generator().manual_seed(0)), 512
        )[0]
    return photo.repeat(1, -(-height // 512), -(-width // 512))[:, :height, :width].contiguous()


def _decibels(result: Tensor, clean: Tensor) -> str:
    return f"{float(psnr(result.cpu(), clean)):.2f} dB"


def _dncnn(noisy: Tensor) -> Callable[[], Tensor]:
    """Seventeen layers of 64 channels, channels last, batch norm folded in. Untrained, so for timing only."""
    widths = [len(noisy), *[64] * 16, len(noisy)]
    layers: list[nn.Module] = []
    for index in range(17):
        convolution = nn.Conv2d(widths[index], widths[index + 1], 3, padding=1)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [convolution, nn.ReLU(inplace=True)]
    network: Any = nn.Sequential(*layers[:-1]).requires_grad_(False)
    network.to(noisy.device, memory_format=torch.channels_last)
    image = noisy[None].to(memory_format=torch.channels_last)
    return lambda: image - network(image)


def _bm3d(noisy: Tensor, sigma: float = SIGMA) -> Tensor:
    import bm3d

    pixels = noisy.permute(1, 2, 0).numpy()
    result = bm3d.bm3d(pixels[..., 0], sigma)[..., None] if len(noisy) == 1 else bm3d.bm3d_rgb(pixels, sigma)
    return torch.from_numpy(result).permute(2, 0, 1).float()


def _files(settings: Settings) -> Iterator[Comparison]:
    """Whole commands, start-up included, on noisy JPEG files."""
    from intrinsic_torch.data.splits import read_pixels
    from intrinsic_torch.io.images import write_image

    cases = [(64, 96, 2)] if settings.quick else [(321, 481, 1), (321, 481, 50), (3000, 4000, 1)]
    for height, width, count in cases:
        clean = _picture(height, width, 3)
        with tempfile.TemporaryDirectory() as name:
            source, target = Path(name, "noisy"), Path(name, "clean")
            for index in range(count):
                noisy = clean + 10 / 255 * torch.randn(
                    clean.shape, generator=torch.Generator().manual_seed(index)
                )
                write_image(
                    source / f"{index}.jpg", (noisy.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy()
                )

            def quality(_: object, clean: Tensor = clean, target: Path = target) -> str:
                return _decibels(read_pixels(target / "0.jpg"), clean)

            run = command("denoise", source, "-o", target, "--overwrite", "--device", settings.device)
            contenders = [Contender("intrinsic-torch denoise", run, quality, items=count)]
            if find_spec("cv2"):
                peer = partial(_non_local_means, source, target)
                contenders.append(
                    Contender("OpenCV non-local means, no start-up", peer, quality, True, count)
                )
            files = "1 file" if count == 1 else f"each of {count} files"
            yield Comparison("denoise", f"colour, {width}×{height}, σ = 10, {files}", contenders)


def _non_local_means(source: Path, target: Path) -> None:
    import cv2

    for path in source.iterdir():
        photo: Any = cv2.imread(str(path))
        cv2.imwrite(str(target / path.name), cv2.fastNlMeansDenoisingColored(photo, None, 4, 6))
