import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from intrinsic_torch.denoising.metrics import high_pass_psnr, psnr, ssim


@given(st.sampled_from([1, 3]), st.integers(11, 30), st.integers(11, 30))
def test_scores_match_scikit_image_and_scipy(channels, height, width):
    truth = torch.rand(channels, height, width, dtype=torch.float64)
    estimate = truth + 0.1 * torch.randn_like(truth)
    clipped, true = estimate.clamp(0, 1).numpy(), truth.numpy()
    similarity = structural_similarity(
        true, clipped, data_range=1, channel_axis=0, gaussian_weights=True, use_sample_covariance=False
    )
    details = [
        (each - gaussian_filter(each, (0, 1.5, 1.5), radius=5))[:, 5:-5, 5:-5] for each in (true, clipped)
    ]
    assert float(psnr(estimate, truth)) == pytest.approx(peak_signal_noise_ratio(true, clipped, data_range=1))
    assert float(ssim(estimate, truth)) == pytest.approx(similarity)
    assert float(high_pass_psnr(estimate, truth)) == pytest.approx(
        peak_signal_noise_ratio(*details, data_range=1)
    )


@pytest.mark.parametrize("score", [psnr, high_pass_psnr, ssim])
@pytest.mark.parametrize("size", [(1, 1), (2, 7), (16, 16)])
def test_one_finite_score_an_image_even_when_perfect(device, score, size):
    images = torch.rand(2, 3, *size, device=device)
    values = score(images, images)
    assert values.shape == (2,) and values.isfinite().all()
