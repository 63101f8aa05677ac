"""Run the three jobs on embedded data, and save before and after pictures."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data

import intrinsic_torch as it
from intrinsic_torch.data.street import Street
from intrinsic_torch.images.colour import linear_to_srgb

HEIGHT, WIDTH = 192, 288


def denoised() -> tuple[np.ndarray, np.ndarray]:
    photo = data.astronaut()[20 : 20 + HEIGHT, 90 : 90 + WIDTH]
    noisy = np.random.default_rng(0).normal(photo, 30).clip(0, 255).astype(np.uint8)
    return noisy, it.denoise(noisy)


def flattened() -> tuple[np.ndarray, np.ndarray]:
    page = data.page()
    albedo = linear_to_srgb(torch.from_numpy(it.decompose(page, model="document").albedo))
    return page[:, :WIDTH], (albedo.clamp(0, 1) * 255).round().byte().numpy()[:, :WIDTH]


def deshadowed() -> tuple[np.ndarray, np.ndarray]:
    frames = np.stack(list(Street(count=160, height=HEIGHT, width=WIDTH).images()))
    unseen = frames[41]
    return unseen, it.Scene.fit(frames[::2]).normalize(unseen)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, job in {"denoise": denoised, "decompose": flattened, "deshadow": deshadowed}.items():
        Image.fromarray(np.concatenate(job())).save(path := folder / f"{name}.png")
        print(f"{name}, before above and after below: {path.resolve()}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "outputs/demo"))
