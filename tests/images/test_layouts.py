import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from PIL import Image

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.layouts import unpack, unpack_mask

DTYPES = ["u1", "i1", "u2", ">u2", "i2", "u4", "i4", "f2", "f4", "f8", ">f8"]
SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 5), st.sampled_from([(), (1,), (2,), (3,), (4,)]))


@st.composite
def images(draw):
    height, width, channels = draw(SHAPES)
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    elements = {"min_value": -1000, "max_value": 1000} if dtype.kind == "f" else None
    return draw(hnp.arrays(dtype, (height, width, *channels), elements=elements))


@settings(max_examples=150)
@given(images())
def test_any_array_comes_back_exactly(image):
    image = image[::-1]
    image.flags.writeable = False
    unpacked = unpack(image)
    restored = unpacked.restore(unpacked.pixels)
    assert unpacked.pixels.shape[1] in (1, 3)
    assert restored.dtype == image.dtype
    np.testing.assert_array_equal(restored, image, strict=True)


@settings(max_examples=100)
@given(images())
def test_any_tensor_comes_back_exactly(image):
    tensor = torch.from_numpy(np.atleast_3d(image).astype(image.dtype.newbyteorder("="))).permute(2, 0, 1)
    unpacked = unpack(tensor)
    torch.testing.assert_close(unpacked.restore(unpacked.pixels), tensor, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int64])
def test_integers_are_clipped_and_alpha_is_left_alone(dtype):
    unpacked = unpack(np.full((2, 2, 2), 7, dtype))
    restored = unpacked.restore(unpacked.pixels + 5)
    assert (restored[..., 0] > 0.999 * np.iinfo(dtype).max).all()
    assert (restored[..., 1] == 7).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_gradient_passes_once(dtype):
    image = torch.rand(2, 4, 3, 3, dtype=dtype, requires_grad=True)
    unpacked = unpack(image)
    unpacked.restore(3 * unpacked.pixels).sum().backward()
    assert image.grad[:, :3].unique().tolist() == [3]
    assert image.grad[:, 3].unique().tolist() == [1]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("L", "L"), ("RGBA", "RGBA"), ("I;16", "I;16"), ("F", "F"), ("CMYK", "CMYK"), ("P", "RGB"), ("1", "L")],
)
def test_pillow_modes(mode, expected):
    image = Image.linear_gradient("L").resize((9, 6)).convert(mode)
    image.info["dpi"] = (300, 300)
    unpacked = unpack(image)
    restored = unpacked.restore(unpacked.pixels)
    assert (restored.mode, restored.info["dpi"]) == (expected, (300, 300))
    assert restored.convert("RGB").tobytes() == image.convert("RGB").tobytes()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.full((2, 2), np.nan), "NaN"),
        (torch.tensor([[[0, -torch.inf]]]), "infinite"),
        (np.zeros((0, 3)), "not \\(0, 3\\)"),
        (np.zeros((3, 20, 20)), "1 to 4 channels"),
        (torch.zeros(20, 20, 3), "1 to 4 channels"),
        (np.zeros((2, 2), complex), "integers or floats"),
        ("photo.png", "not str"),
    ],
)
def test_bad_images_are_refused(image, cause):
    with pytest.raises(InputError, match=cause):
        unpack(image)


def test_masks_of_any_kind(device):
    inside = np.eye(3, 5, dtype=bool)
    like = torch.zeros(3, 1, 3, 5, device=device)
    cut_out = np.dstack([np.ones((3, 5, 3)), inside])
    for mask in (
        inside,
        inside * np.uint8(1),
        cut_out,
        torch.tensor(inside).expand(3, 3, 5),
        Image.fromarray(inside),
    ):
        assert torch.equal(unpack_mask(mask, like).cpu(), torch.tensor(inside).expand(3, 1, 3, 5))
    with pytest.raises(InputError, match="the mask is 3×5 but the image is 5×3"):
        unpack_mask(inside.T, like)
