"""The figures of a scene: the steps of its estimate, and its eigenspace."""

import numpy as np
import torch
from matplotlib.figure import Figure

from intrinsic_torch.experiments.run import Run
from intrinsic_torch.scene.eigenspace import IlluminationEigenspace
from intrinsic_torch.scene.scene import Scene
from intrinsic_torch.scene.view import OFFSET


def show_frames(run: Run, scene: Scene, frames: np.ndarray) -> None:
    offset = OFFSET / 255
    reflectance = np.atleast_3d(scene.reflectance) + offset
    scene.estimator = "nearest"
    light = scene.illumination(frames)
    stages = {
        "input": frames,
        "pseudo illumination": (frames + offset) / reflectance / 2,
        "estimate": light / 2,
    }
    _show(run, "lookup", stages | {"background": light * reflectance - offset})
    results = {"input": frames, "nearest": scene.normalize(frames)}
    scene.estimator = "interpolation"
    _show(
        run,
        "normalised",
        results
        | {"interpolation": scene.normalize(frames), "foreground": scene.foreground(frames)[..., None]},
    )


def _show(run: Run, name: str, columns: dict[str, np.ndarray]) -> None:
    run.dashboard.pictures(
        name, {title: list(torch.from_numpy(stack).permute(0, 3, 1, 2)) for title, stack in columns.items()}
    )


def show_eigenspace(run: Run, space: IlluminationEigenspace) -> None:
    points = torch.nn.functional.pad(space.coordinates, (0, 2))[:, :3].cpu().numpy()
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.add_subplot(projection="3d", xlabel="first", ylabel="second", zlabel="third")
    figure.colorbar(
        axes.scatter(*points.T, c=range(len(points))), label="stored light, in order of time", pad=0.12
    )
    run.dashboard.figure("coordinates", figure)

    cumulative = space.cumulative_ratio.tolist()
    figure = Figure(figsize=(5, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="dimension", ylabel="cumulative contribution ratio", ylim=(0, 1))
    axes.plot(range(1, len(cumulative) + 1), cumulative, marker=".")
    run.dashboard.figure("cumulative_ratio", figure)
