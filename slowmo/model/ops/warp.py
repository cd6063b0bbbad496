"""Differentiable sampling: backward warps and forward splats."""

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.kernels import has_kernel


def scale_flow(flow: Tensor, x: float, y: float) -> Tensor:
    """Multiply the x and y channels of one or more stacked flows."""
    if x == y:
        return flow if x == 1 else flow * x
    is_y = torch.arange(flow.shape[1], device=flow.device).view(-1, 1, 1) % 2
    return flow * (x + is_y * (y - x))


def resize(picture: Tensor, size: tuple[int, ...]) -> Tensor:
    """Bilinear resizing, which is a plain 2 x 2 mean when halving."""
    if picture.shape[-2:] == size:
        return picture
    return resize_planes(picture, size)


@has_kernel
def resize_planes(pictures: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(pictures, size, mode="bilinear")


def resize_flow(flow: Tensor, size: tuple[int, ...]) -> Tensor:
    """Move one or more stacked flows to another grid over the same picture."""
    height, width = flow.shape[-2:]
    return resize(scale_flow(flow, size[1] / width, size[0] / height), size)


def positions(flow: Tensor) -> tuple[Tensor, Tensor]:
    """The x and y at which each pixel's flow ends, each B x h x w."""
    height, width = flow.shape[-2:]
    x = torch.arange(width, device=flow.device, dtype=torch.float32)
    y = torch.arange(height, device=flow.device, dtype=torch.float32)
    return flow[:, 0] + x, flow[:, 1] + y[:, None]


def warp(source: Tensor, flow: Tensor, padding: str = "border") -> Tensor:
    """Read `source` where each pixel's flow ends. Always float32: half can't address a frame.

    The result is as large as the larger of the two.
    """
    return bilinear(source, flow, padding == "zeros")


@has_kernel
def bilinear(source: Tensor, flow: Tensor, zeros: bool) -> Tensor:
    height, width = size = max(flow.shape[-2:], source.shape[-2:])
    x, y = positions(resize_flow(flow, size))
    x, y = (x + 0.5) * (2 / width) - 1, (y + 0.5) * (2 / height) - 1
    if source.is_mps and not zeros:  # MPS pads only with zeros in some torch that we support.
        last_y, last_x = (1 - 1 / side for side in source.shape[-2:])
        x, y, zeros = x.clamp(-last_x, last_x), y.clamp(-last_y, last_y), True
    padding = "zeros" if zeros else "border"
    return F.grid_sample(source.float(), torch.stack([x, y], -1), "bilinear", padding, False)


@has_kernel
def splat(values: Tensor, flow: Tensor) -> Tensor:
    """Carry each pixel's values along its flow, and sum what lands on each pixel."""
    batch, channels, height, width = values.shape
    x, y = positions(flow.detach())
    # Whatever leaves the frame lands in a margin that is cut off again.
    x, y = x.clamp(-1, width) + 1, y.clamp(-1, height) + 1
    left, top = x.floor(), y.floor()
    right_weight, lower_weight = x - left, y - top
    across = torch.stack([1 - right_weight, right_weight], 1)
    down = torch.stack([1 - lower_weight, lower_weight], 1)
    weights = (down[:, :, None] * across[:, None]).view(batch, 1, 4, -1)
    stride = width + 3
    corner = (top.long() * stride + left.long()).view(batch, 1, -1)
    index = torch.cat([corner, corner + 1, corner + stride, corner + stride + 1], 2)
    sums = values.new_zeros(batch, channels, (height + 3) * stride).scatter_add(
        2, index.expand(-1, channels, -1), (values.flatten(2)[:, :, None] * weights).flatten(2)
    )
    return sums.view(batch, channels, height + 3, stride)[..., 1 : height + 1, 1 : width + 1]


def swap(both: Tensor) -> Tensor:
    """Exchange the halves of a batch that holds the first frames and then the second frames."""
    return both.roll(len(both) // 2, 0)


def forward_backward_error(flow: Tensor) -> Tensor:
    """Where each pixel ends up after going to the other frame and back: zero if flows agree."""
    return flow + warp(swap(flow), flow)


@torch.no_grad()
def inside(flow: Tensor) -> Tensor:
    """B x 1 x h x w: whether each pixel's flow ends within the picture."""
    (x, y), (height, width) = positions(flow), flow.shape[-2:]
    return ((x > -0.5) & (x < width - 0.5) & (y > -0.5) & (y < height - 0.5))[:, None]


@torch.no_grad()
def valid(flow: Tensor) -> Tensor:
    """B x 1 x h x w: whether the other frame shows a pixel too, by the forward-backward check."""
    back = warp(swap(flow), flow)
    error, travel = (flow + back).square(), flow.square() + back.square()
    return inside(flow) & ((error - 0.01 * travel).sum(1, keepdim=True) <= 0.5)
