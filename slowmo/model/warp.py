"""Differentiable sampling: backward warps, forward splats and the final blend."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Sampling(NamedTuple):
    """How a network expects the source frames to be read between their pixels."""

    mode: str = "bilinear"
    outside: tuple[float, float, float] | None = None
    """The RGB colour beyond the frame's edge; None repeats the edge."""


def scale_flow(flow: Tensor, x: float, y: float) -> Tensor:
    """Multiply the x and y channels of one or more stacked flows."""
    if x == y:
        return flow * x
    is_y = torch.arange(flow.shape[1], device=flow.device).view(-1, 1, 1) % 2
    return flow * (x + is_y * (y - x))


def resize(picture: Tensor, size: tuple[int, ...]) -> Tensor:
    """Bilinear resizing, which is a plain 2 x 2 mean when halving."""
    if picture.shape[-2:] == size:
        return picture
    return F.interpolate(picture, size, mode="bilinear")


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


def warp(source: Tensor, flow: Tensor, mode: str = "bilinear", padding: str = "border") -> Tensor:
    """Read `source` where each pixel's flow ends. Always float32: half can't address a frame."""
    height, width = flow.shape[-2:]
    x, y = positions(flow)
    grid = torch.stack([(x + 0.5) * (2 / width) - 1, (y + 0.5) * (2 / height) - 1], dim=-1)
    return F.grid_sample(source.float(), grid, mode, padding, align_corners=False)


def compose(
    first: Tensor,
    second: Tensor,
    field: Tensor,
    mode: str = "bilinear",
    outside: Tensor | None = None,
) -> Tensor:
    """Make the frame that `field` describes (eq. 7 of Reda et al.), at the sources' size.

    `outside` is the value beyond the edge, one per channel; None repeats the edge.
    """
    if outside is not None:
        first, second = first - outside, second - outside
    padding = "border" if outside is None else "zeros"
    size = first.shape[-2:]
    frame = torch.lerp(
        warp(first, resize_flow(field[:, :2], size), mode, padding),
        warp(second, resize_flow(field[:, 2:4], size), mode, padding),
        resize(field[:, 4:], size),
    )
    return frame if outside is None else frame + outside
