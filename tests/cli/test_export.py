from pathlib import Path

import numpy as np
import pytest
import torch

import intrinsic_torch as it


def test_onnx_runtime_matches_denoise_at_any_size(command, noisy):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert command("export colour -o colour.onnx") == (0, [])
    assert str(Path(it.__file__).parent).encode() not in Path("colour.onnx").read_bytes()
    session = onnxruntime.InferenceSession("colour.onnx")
    photo = noisy.transpose(2, 0, 1).astype(np.float32) / 255
    # The second is dim, and so is stretched for the model.
    images = np.stack([photo, photo[:, ::-1] / 8])
    for height, width in [(64, 96), (37, 50), (3, 20), (9, 1)]:
        given = np.ascontiguousarray(images[..., :height, :width])
        expected = it.denoise(torch.from_numpy(given)).numpy()
        assert np.abs(session.run(None, {"noisy": given})[0] - expected).max() < 1 / 255
        assert np.abs(expected - given).max() > 5 / 255 or min(height, width) < 8


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("export general -o a.onnx", "a shading model"),
        ("export denoise_small -o a.onnx", "only a learned denoiser"),
        ("export absent -o a.onnx", "no such model"),
        ("export grey -o a.png", "ends in .onnx"),
        ("export grey -o kept.onnx", "already exists"),
    ],
)
def test_what_cannot_be_exported_is_refused_in_one_line(command, line, cause):
    Path("kept.onnx").write_text("mine")
    code, (message,) = command(line)
    assert code == 1 and cause in message
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
