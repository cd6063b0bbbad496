"""How close a picture is to the truth and how sharp it is, and the errors of flow and depth.

Pictures are H x W or H x W x C, arrays or tensors, in levels from 0 to `peak`. Papers call three
different things "interpolation error"; here each is named for what it is.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Image = np.ndarray | Tensor

FARTHEST_DEPTH = 80
SSIM_WINDOW = 11
SSIM_SIGMA = 1.5
ACTION_BLOCK, ACTION_SHARE = 16, 0.05
_SSIM_STRIP_PIXELS = 60_000  # strips this small stay in the processor's cache


def levels(picture: Image) -> Tensor:
    """The picture as an H x W x C float tensor, which saves time if it is measured often."""
    if isinstance(picture, np.ndarray):
        picture = torch.from_numpy(picture.astype(np.float32, order="C"))
    return torch.atleast_3d(picture.detach().float())


def _pair(picture: Image, truth: Image) -> tuple[Tensor, Tensor]:
    if tuple(picture.shape) != tuple(truth.shape):
        raise ValueError(f"Shapes differ: {tuple(picture.shape)} and {tuple(truth.shape)}.")
    return levels(picture), levels(truth)


def _error(picture: Image, truth: Image) -> Tensor:
    return torch.sub(*_pair(picture, truth))


def mean_absolute_error(picture: Image, truth: Image) -> float:
    """The "IE" of recent papers' Middlebury tables, where good methods score about 2."""
    return _error(picture, truth).abs_().mean().item()


def rms_error(picture: Image, truth: Image) -> float:
    """The "IE" that the text of Reda et al. defines."""
    return math.sqrt(_error(picture, truth).square_().mean().item())


def mean_colour_distance(picture: Image, truth: Image) -> float:
    """The "IE" in the tables of Reda et al.: the mean Euclidean distance between colours."""
    return torch.linalg.vector_norm(_error(picture, truth), dim=-1).mean().item()


def psnr(picture: Image, truth: Image, peak: float = 255) -> float:
    """Peak signal-to-noise ratio in dB, over all channels; infinite for equal pictures."""
    error = rms_error(picture, truth)
    return 20 * math.log10(peak / error) if error else math.inf


def action_psnr(picture: Image, truth: Image, cross_fade: Image, peak: float = 255) -> float:
    """PSNR where most moves: in the 5% of 16 x 16 blocks that a cross-fade gets most wrong."""

    def by_block(guess: Image) -> Tensor:
        squares = _error(guess, truth).square_().mean(2)
        return F.avg_pool2d(squares[None], min(ACTION_BLOCK, *squares.shape)).flatten()

    motion = by_block(cross_fade)
    error = by_block(picture)[motion >= motion.quantile(1 - ACTION_SHARE)].mean().item()
    return 10 * math.log10(peak**2 / error) if error else math.inf


def ssim(picture: Image, truth: Image, peak: float = 255) -> float:
    """Structural similarity, as scikit-image gives it with a Gaussian window.

    It is the mean over channels and over every window that lies wholly in the picture.
    """
    first, second = _pair(picture, truth)
    height, width, channels = first.shape
    margin = SSIM_WINDOW - 1
    if min(height, width) <= margin:
        raise ValueError(f"SSIM needs {SSIM_WINDOW} pixels each way, not {width}x{height}.")
    rows = max(32, _SSIM_STRIP_PIXELS // width)
    total = sum(
        _similarity(first[top : top + rows + margin], second[top : top + rows + margin], peak)
        .sum()
        .item()
        for top in range(0, height - margin, rows)
    )
    return total / ((height - margin) * (width - margin) * channels)


def _similarity(first: Tensor, second: Tensor, peak: float) -> Tensor:
    # Centring keeps the variances accurate in float32.
    centre = (first.mean() + second.mean()) / 2
    x, y = first - centre, second - centre
    moments = torch.cat([x, y, x * x + y * y, x * y], dim=-1)
    blurred = _gaussian_blur(moments[None].permute(0, 3, 1, 2))
    mean_x, mean_y, squares, product = blurred.contiguous().chunk(4, dim=1)

    unbiased = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    variances = unbiased * (squares - mean_x * mean_x - mean_y * mean_y)
    covariance = unbiased * (product - mean_x * mean_y)
    mean_x, mean_y = mean_x + centre, mean_y + centre
    c1, c2 = (0.01 * peak) ** 2, (0.03 * peak) ** 2
    luminance = (2 * mean_x * mean_y + c1) / (mean_x * mean_x + mean_y * mean_y + c1)
    return luminance * (2 * covariance + c2) / (variances + c2)


def _gaussian_blur(maps: Tensor) -> Tensor:
    channels = maps.shape[1]
    offsets = torch.arange(SSIM_WINDOW, device=maps.device) - SSIM_WINDOW // 2
    taps = torch.softmax(-0.5 * (offsets / SSIM_SIGMA) ** 2, dim=0).repeat(channels, 1)
    columns = F.conv2d(maps, taps[:, None, :, None], groups=channels)
    return F.conv2d(columns, taps[:, None, None, :], groups=channels)


def sharpness(picture: Image) -> float:
    """The amount of fine detail: the mean absolute Laplacian, in levels. Blur lowers it."""
    values = levels(picture)
    around = values[:-2, 1:-1] + values[2:, 1:-1]
    around.add_(values[1:-1, :-2]).add_(values[1:-1, 2:])
    return around.sub_(values[1:-1, 1:-1], alpha=4).abs_().mean().item()


def flow_errors(flow: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Of H x W x 2 flows, where the truth is not NaN. Outliers are KITTI's, in percent."""
    known = np.isfinite(truth).all(2)
    error, travel = (np.hypot(*each[known].T) for each in (flow - truth, truth))
    outliers = (error > 3) & (error > 0.05 * travel)
    return {"end_point_error": float(error.mean()), "outliers": float(100 * outliers.mean())}


def depth_errors(depth: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Eigen et al.'s seven measures, within 80 m, after scaling by the ratio of medians."""
    known = (truth > 0) & (truth < FARTHEST_DEPTH)
    depth, truth = depth[known], truth[known]
    depth = (depth * np.median(truth) / np.median(depth)).clip(1e-3, FARTHEST_DEPTH)
    error, ratio = depth - truth, np.abs(np.log(depth / truth))
    measures = {
        "abs_rel": np.mean(np.abs(error) / truth),
        "sq_rel": np.mean(error**2 / truth),
        "rmse": np.sqrt(np.mean(error**2)),
        "rmse_log": np.sqrt(np.mean(ratio**2)),
        **{f"delta_{power}": np.mean(ratio < power * np.log(1.25)) for power in (1, 2, 3)},
    }
    return {name: float(value) for name, value in measures.items()}
