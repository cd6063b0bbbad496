import math

import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from slowmo import metrics


def noisy_pair(seed, shape, peak=255):
    random = np.random.default_rng(seed)
    truth = random.normal(size=shape).cumsum(axis=0).cumsum(axis=1)
    truth = (truth - truth.min()) / np.ptp(truth) * peak
    picture = truth + random.normal(scale=peak * random.uniform(0.002, 0.1), size=shape)
    kind = np.uint8 if peak == 255 else np.uint16
    return picture.clip(0, peak).astype(kind), truth.astype(kind)


@pytest.mark.parametrize(
    ("shape", "peak"),
    [((11, 11), 255), ((40, 57, 3), 255), ((107, 2000, 3), 255), ((33, 20, 4), 1023)],
)
@pytest.mark.parametrize("seed", range(3))
def test_psnr_and_ssim_agree_with_scikit_image(seed, shape, peak):
    picture, truth = noisy_pair(seed, shape, peak)
    channel_axis = -1 if len(shape) == 3 else None
    expected_ssim = structural_similarity(
        picture, truth, gaussian_weights=True, data_range=peak, channel_axis=channel_axis
    )
    expected_psnr = peak_signal_noise_ratio(truth, picture, data_range=peak)
    assert metrics.ssim(picture, truth, peak) == pytest.approx(expected_ssim, abs=2e-5)
    assert metrics.psnr(picture, truth, peak) == pytest.approx(expected_psnr, abs=1e-4)


def test_the_three_interpolation_errors_differ_as_defined():
    truth = np.full((2, 2, 3), 10, np.uint8)
    picture = truth.copy()
    picture[0, 0] = 7, 14, 10
    assert metrics.mean_absolute_error(picture, truth) == pytest.approx(7 / 12)
    assert metrics.rms_error(picture, truth) == pytest.approx(math.sqrt(25 / 12))
    assert metrics.mean_colour_distance(picture, truth) == pytest.approx(5 / 4)


def test_equal_pictures_score_perfectly():
    picture, _ = noisy_pair(0, (20, 20, 3))
    assert metrics.psnr(picture, picture) == math.inf
    assert metrics.ssim(picture, picture) == pytest.approx(1)


def test_tensors_score_as_arrays_do_and_are_left_unchanged():
    picture, truth = noisy_pair(1, (20, 24, 3))
    tensors = torch.tensor(picture) / 255, torch.tensor(truth) / 255
    assert metrics.psnr(*tensors, peak=1) == pytest.approx(metrics.psnr(picture, truth), abs=1e-3)
    assert metrics.ssim(*tensors, peak=1) == pytest.approx(metrics.ssim(picture, truth), abs=1e-4)
    assert metrics.sharpness(tensors[0]) * 255 == pytest.approx(metrics.sharpness(picture), 1e-4)
    assert torch.equal(tensors[0], torch.tensor(picture) / 255)


def test_sharpness_ignores_ramps_and_measures_fine_detail():
    y, x = np.indices((8, 8))
    assert metrics.sharpness(3 * x + 2 * y) == 0
    assert metrics.sharpness((x + y) % 2 * 10) == 40


def test_unlike_or_tiny_pictures_are_refused():
    with pytest.raises(ValueError, match="Shapes differ"):
        metrics.psnr(np.zeros((4, 4, 1)), np.zeros((4, 4, 3)))
    with pytest.raises(ValueError, match="11 pixels"):
        metrics.ssim(np.zeros((10, 40)), np.zeros((10, 40)))
