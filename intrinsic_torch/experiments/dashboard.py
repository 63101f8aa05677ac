"""Curves, histograms and pictures: in TensorBoard, and the pictures also as files."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.io.images import write_image

# Charts that lay a phase's training and validation loss over each other.
_LOSS_CHARTS = {
    "boosting": ["Multiline", ["boosting_experts/loss/"]],
    "gradient descent": ["Multiline", ["(weights|training)/loss/"]],
}


class Dashboard:
    """Writes into a run's folder. With `enabled` off, as on all workers but the first, it does nothing."""

    def __init__(self, folder: Path, enabled: bool = True) -> None:
        self.folder, self.enabled = folder, enabled

    @cached_property
    def _writer(self) -> Any:
        from torch.utils.tensorboard import SummaryWriter

        # On a full disk the writer's thread prints a traceback, and then raises the same error here.
        report = self._report_thread_error = threading.excepthook
        threading.excepthook = lambda raised: (
            None if isinstance(raised.exc_value, OSError) else report(raised)
        )
        return SummaryWriter(str(self.folder), flush_secs=10)

    def begin(self, settings: Mapping[str, object]) -> None:
        """Record the run's hyperparameters, so that TensorBoard can set runs side by side."""
        if self.enabled:
            from torch.utils.tensorboard.summary import hparams

            plain = {
                key: each if isinstance(each, int | float) else str(each) for key, each in settings.items()
            }
            # `add_hparams` would start a run of its own, apart from the curves.
            _, session, _ = hparams(plain, {})
            self._writer.file_writer.add_summary(session)
            self._writer.add_custom_scalars({"loss": _LOSS_CHARTS})

    def scalars(self, values: Mapping[str, float], step: int = 0) -> None:
        if self.enabled:
            for name, value in values.items():
                self._writer.add_scalar(name, value, step)

    def histogram(self, name: str, values: Tensor, step: int = 0) -> None:
        if self.enabled:
            self._writer.add_histogram(name, values.detach().cpu(), step)

    def figure(self, name: str, figure: Any, step: int = 0) -> None:
        """Show a `matplotlib.figure.Figure`, and save it as `figures/<name>.png`."""
        if self.enabled:
            from matplotlib.backends.backend_agg import FigureCanvasAgg

            canvas = FigureCanvasAgg(figure)
            canvas.draw()
            pixels = np.asarray(canvas.buffer_rgba())[..., :3]
            write_image(self.folder / "figures" / f"{name}.png", pixels)
            self._writer.add_image(name, pixels, step, dataformats="HWC")

    def pictures(self, name: str, columns: Mapping[str, Sequence[Tensor]], step: int = 0) -> None:
        """A figure with a titled column for each entry. Images are `(C, H, W)`, shown from 0 to 1."""
        if not self.enabled:
            return
        from matplotlib.figure import Figure

        rows = max(len(images) for images in columns.values())
        figure = Figure(figsize=(2.6 * len(columns), 2.6 * rows + 0.3), layout="constrained")
        grid = figure.subplots(rows, len(columns), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
        for column, (title, images) in enumerate(columns.items()):
            grid[0, column].set_title(title, parse_math=False)
            for row, image in enumerate(images):
                grid[row, column].imshow(_thumbnail(image).expand(3, -1, -1).permute(1, 2, 0).numpy())
        self.figure(name, figure, step)

    def close(self) -> None:
        if "_writer" in self.__dict__:
            try:
                self._writer.close()
            finally:
                threading.excepthook = self._report_thread_error


def _thumbnail(image: Tensor, longest: int = 512) -> Tensor:
    image = image.detach().to("cpu", torch.float32)
    factor = -(-max(image.shape[-2:]) // longest)
    return F.avg_pool2d(image, factor, ceil_mode=True).clamp(0, 1)
