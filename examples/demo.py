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
    """A telescope's own noise, enlarged and brightened so that it shows."""
    noisy = data.hubble_deep_field()[300 : 300 + HEIGHT // 2, 280 : 280 + WIDTH // 2] / 255
    before, after = (
        (255 * each.clip(0, 1) ** 0.6).round().astype(np.uint8).repeat(2, 0).repeat(2, 1)
        for each in (noisy, it.denoise(noisy))
    )
    return before, after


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
