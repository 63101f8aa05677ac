import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.backbone import backbone_features
from intrinsic_torch.models import load_model, save_model
from intrinsic_torch.shading.api import decompose


def test_the_backbone_gives_the_features_that_the_transformers_package_does(backbone, device):
    picture = torch.tensor(data.coffee()[100:268, 200:424], device=device).permute(2, 0, 1)[None] / 255
    features = backbone_features(picture)
    assert features.shape == (1, 1536, 12, 16)
    # From Dinov2Model's last_hidden_state, in transformers 5.27.
    expected = [1.6922, -0.0357, 3.5357, 0.6016, -5.4143]
    assert features[0, -384:, 5, 7][:5].tolist() == pytest.approx(expected, abs=0.02)


@settings(max_examples=6)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3]))
def test_the_parts_of_any_picture_multiply_to_it(backbone, height, width, channels):
    image = torch.rand(channels, height, width)
    shading, albedo = decompose(image, linear=True, model="guided")
    torch.testing.assert_close(shading * albedo, image)


def test_what_lies_outside_the_mask_has_no_effect(backbone):
    image, mask = torch.rand(3, 64, 64), torch.arange(64).expand(64, -1) < 40
    first, second = (decompose(each, mask, model="guided") for each in (image, image.where(mask, 0.9)))
    torch.testing.assert_close(first.shading[:, mask], second.shading[:, mask])


def test_a_guided_model_is_saved_whole(backbone, tmp_path):
    save_model(load_model("guided"), file := tmp_path / "copy.safetensors")
    image = torch.rand(3, 40, 40)
    torch.testing.assert_close(decompose(image, model=file), decompose(image, model="guided"))


@pytest.mark.parametrize(
    ("task", "channels", "layout"),
    [
        ("denoise", 3, {}),
        ("shading", 1, {}),
        ("shading", 3, {"widths": [8, 8], "blocks": [1, 1]}),
        ("shading", 3, {"guide_width": 7}),
        ("shading", 3, {"guide_width": 32.0}),
    ],
)
def test_a_guide_that_cannot_work_is_refused(task, channels, layout):
    with pytest.raises(InputError, match="guide_width"):
        stage = StageLayout(**{"widths": [8, 8, 8], "blocks": [1, 1, 1], "guide_width": 32} | layout)
        Architecture(task, channels, stages=[stage])
