"""DF-Net's loss terms (Zou et al.). Batches hold first frames, then second ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.ops.warp import swap, warp
from slowmo.model.slowmonet.flow import luma


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Over the valid pixels, so that marking pixels invalid earns nothing."""
    return (values * mask).sum() / (mask.sum() + 1)


def distance(flow: Tensor) -> Tensor:
    """The L1 length, rounded at zero."""
    return (flow.square() + 1e-4).sqrt().sum(1, keepdim=True)


def _census(grey: Tensor) -> Tensor:
    height, width = grey.shape[-2:]
    padded = F.pad(grey, [1] * 4, "replicate")
    around = [padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3)]
    steps = torch.cat(around[:4] + around[5:], 1) - grey
    return steps * torch.rsqrt(0.81 + steps.square())


def census_error(pictures: Tensor, flow: Tensor) -> Tensor:
    """Per pixel, how unlike each picture the other is once warped onto it, whatever the light."""
    grey = 255 * luma(pictures)
    apart = (_census(grey) - _census(warp(swap(grey), flow))).square()
    return ((apart / (0.1 + apart)).sum(1, keepdim=True).square() + 1e-6) ** 0.45


def bending(flow: Tensor) -> Tensor:
    """Second differences, which leave a plane's flow alone."""
    return (flow.diff(2, dim=2).abs().mean() + flow.diff(2, dim=3).abs().mean()) / 2


def roughness(disparity: Tensor, pictures: Tensor) -> Tensor:
    """First differences of disparity, forgiven at the picture's edges and free of scale."""
    disparity = disparity / disparity.mean((2, 3), keepdim=True)
    across, down = (
        disparity.diff(dim=axis).abs()
        * torch.exp(-10 * pictures.diff(dim=axis).abs().mean(1, keepdim=True))
        for axis in (3, 2)
    )
    return across.mean() + down.mean()


def depth_mismatch(disparity: Tensor, reprojected: Tensor, flow: Tensor) -> Tensor:
    """Per pixel, how the disparity `reprojected` by the pose differs from the other frame's."""
    found = warp(swap(disparity), flow.detach())
    return (reprojected - found).abs() / (reprojected + found)
