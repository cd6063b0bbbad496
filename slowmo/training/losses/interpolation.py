"""Loss terms. Each gives its values by sample, so that batches can be split among workers."""

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.network import Network
from slowmo.model.ops.compose import compose
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.spline import spline_warp
from slowmo.model.ops.warp import forward_backward_error, inside, resize, resize_flow, swap, warp
from slowmo.model.slowmonet.flow import luma


def predict(network: Network, first: Tensor, second: Tensor, flow_t: IntermediateFlow) -> Tensor:
    """The RGB frame that the network's intermediate flow describes."""
    sampling, colour = network.sampling, network.sampling.outside
    outside = (
        None if colour is None else torch.stack([flow_t.packed.new_full((1, 1), c) for c in colour])
    )
    return compose(sampling.source(first), sampling.source(second), flow_t, outside)


def interpolate(
    network: Network, first: Tensor, second: Tensor, t: Tensor, quality: str = "balanced"
) -> Tensor:
    motion = network.match_halves(torch.cat([first, second]))
    return predict(network, first, second, network.intermediate_flow(motion, t, quality))


def squared_error(frame: Tensor, truth: Tensor) -> Tensor:
    return (frame - truth).square().mean((1, 2, 3))


def charbonnier(frame: Tensor, truth: Tensor) -> Tensor:
    """Rounded at zero (Charbonnier), so that its gradient is smooth."""
    return ((frame - truth).square() + 1e-6).sqrt().mean((1, 2, 3))


def frame_loss(frame: Tensor, truth: Tensor) -> Tensor:
    """A logarithm, like PSNR, so that a hopeless sample can't drown the others."""
    typical = 0.5 * charbonnier(frame, truth) + 1.2 * (squared_error(frame, truth) + 1e-8).sqrt()
    return torch.log(typical + 0.005)


def fine_detail(frame: Tensor) -> Tensor:
    """The mean absolute Laplacian of the luma, as `metrics.sharpness` takes it."""
    grey = luma(frame)
    laplacian = grey.diff(2, dim=2)[..., 1:-1] + grey.diff(2, dim=3)[..., 1:-1, :]
    return laplacian.abs().mean((1, 2, 3)) + 1e-4


def salience(flow: Tensor) -> Tensor:
    """More weight for what moves unlike its surroundings: it is small, yet it draws the eye."""
    size = flow.shape[-2:]
    surroundings = resize(F.avg_pool2d(flow, max(1, size[0] // 4), ceil_mode=True), size)
    return 1 + ((flow - surroundings).norm(dim=1, keepdim=True) / 10 - 0.5).clamp(0, 3)


def flow_loss(flow: Tensor, truth: Tensor, picture_width: int) -> Tensor:
    """A robust end-point error between stacked flows, on the coarser of their two grids."""
    size = min(flow.shape[-2:], truth.shape[-2:])
    flow, truth = (resize(each, size) * (picture_width / each.shape[-1]) for each in (flow, truth))
    squared = (flow - truth).unflatten(1, (-1, 2)).square().sum(2)
    squared = squared + (0.03 * picture_width / size[-1]) ** 2
    return (salience(truth[:, :2]) * (squared.pow(0.3) + 0.05 * squared.sqrt())).mean((1, 2, 3))


def matching_loss(features: Tensor, truth: Tensor) -> Tensor:
    """InfoNCE: how badly each feature picks out its true match among all of the other frame's."""
    stride = truth.shape[-1] // features.shape[-1]
    visible = forward_backward_error(truth).norm(dim=1, keepdim=True) < 1
    weights, flow = (
        each[..., stride // 2 :: stride, stride // 2 :: stride]
        for each in (visible * salience(2 * truth) ** 2, truth / stride)
    )
    other = swap(features)
    match = warp(other, flow, padding="zeros")
    inside = match.detach().square().sum(1, keepdim=True) > 0.2
    rivals = (16 * (features.flatten(2).mT @ other.flatten(2)).float()).logsumexp(2)
    info_nce = rivals.view_as(weights) - 16 * (features * match).sum(1, keepdim=True)
    return (weights * inside * info_nce).mean((1, 2, 3))


def psnr(frame: Tensor, truth: Tensor) -> Tensor:
    """PSNR, capped at 50 dB so that still crops don't rule a mean."""
    return -10 * torch.log10(squared_error(frame.clamp(0, 1), truth) + 1e-5)


def warp_error(pictures: Tensor, flow: Tensor) -> Tensor:
    """Eq. 12 of Reda et al., per pixel: how far each frame is from the other, warped onto it."""
    return ((warp(swap(pictures), flow) - pictures).square() + 1e-6).sqrt().mean(1, keepdim=True)


def alignment_loss(first: Tensor, second: Tensor, flow: Tensor) -> Tensor:
    """Like `warp_error`, but a logarithm for each pixel, so that hidden ones count for little."""
    grey = luma(torch.cat([first, second]))
    flow = resize_flow(flow, grey.shape[-2:])
    error = ((spline_warp(swap(grey), flow) - grey).square() + 1e-6).sqrt()
    return (error + 0.015).log().where(inside(flow), -4).mean((1, 2, 3))


def smoothness_loss(flow: Tensor) -> Tensor:
    """Eq. 13 of Reda et al.: first differences, in pixels per pixel whatever the flow's grid."""
    return flow.diff(dim=2).abs().mean((1, 2, 3)) + flow.diff(dim=3).abs().mean((1, 2, 3))
