"""Loss terms for `train` alone. Each gives its values by sample."""

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.ops.warp import resize, resize_flow
from slowmo.training.data.labels import FlowLabels
from slowmo.training.losses.interpolation import flow_loss

MOTION_CELL = 8


def labelled_flow_loss(flow: Tensor, labels: FlowLabels, picture_width: int) -> Tensor:
    """`flow_loss` against stacked labels, wherever the flow is outside their tolerance."""
    size = min(flow.shape[-2:], labels.flows.shape[-2:])
    flow, truth = resize_flow(flow, size), resize_flow(labels.flows, size)
    error = (flow.detach() - truth).square().sum(1, keepdim=True).sqrt() * picture_width / size[1]
    return flow_loss(
        flow.where(error > resize(labels.tolerance, size), truth), truth, picture_width
    )


def motion_weights(first: Tensor, truth: Tensor, second: Tensor, t: Tensor) -> Tensor:
    """More weight where a cross-fade is most wrong: B x 1 x H x W, with a mean of 1 in each."""
    error = (torch.lerp(first, second, t) - truth).square().mean(1, keepdim=True)
    motion = F.avg_pool2d(F.avg_pool2d(error, MOTION_CELL), 3, 1, 1, count_include_pad=False).sqrt()
    weights = 1 + (motion / (motion.mean((2, 3), keepdim=True) + 0.01)).clamp(max=4)
    return resize(weights / weights.mean((2, 3), keepdim=True), first.shape[-2:])
