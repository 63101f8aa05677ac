"""Deblur a photo in deepinv, with `it.Denoiser` as the plug-and-play prior, beside BM3D.

Needs `pip install deepinv bm3d`.
"""

import time

import deepinv
import torch
from skimage import data

import intrinsic_torch as it

NOISE = 0.02


def main() -> None:
    torch.manual_seed(0)
    sharp = torch.from_numpy(data.astronaut()[None, :256, 100:356] / 255).permute(0, 3, 1, 2).float()
    camera = deepinv.physics.BlurFFT(
        sharp.shape[1:],
        filter=torch.eye(11)[None, None] / 11,  # a diagonal shake
        noise_model=deepinv.physics.GaussianNoise(NOISE),
    )
    blurred, psnr = camera(sharp), deepinv.metric.PSNR()
    print(f"blurred: {float(psnr(blurred, sharp)):.2f} dB")
    for name, prior in {"it.Denoiser": it.Denoiser("colour"), "BM3D": deepinv.models.BM3D()}.items():
        started = time.perf_counter()
        with torch.no_grad():
            restored = deepinv.optim.DPIR(sigma=NOISE, denoiser=prior)(blurred, camera)
        print(f"{name}: {float(psnr(restored, sharp)):.2f} dB in {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
