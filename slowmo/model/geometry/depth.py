"""DF-Net's geometric branch (Zou et al.): depth from one picture, and the camera's pose."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slowmo.model.geometry.egomotion import EgomotionEstimate
from slowmo.model.geometry.pose import PoseNet
from slowmo.model.ops.warp import resize
from slowmo.model.slowmonet.blocks import SLOPE, Projection, Residual, halving

PIXELS = 36_000
"""About how many the depth network sees, whatever the frame's size."""
WIDTHS = (16, 32, 48, 64, 64)
USUAL_FIELD_OF_VIEW = math.radians(65)
"""Across the longer side: a phone's main camera."""


def depth_size(height: int, width: int) -> tuple[int, int]:
    scale = min(1, (PIXELS / (height * width)) ** 0.5)
    rows, columns = (8 * max(4, round(side * scale / 8)) for side in (height, width))
    return rows, columns


def usual_disparity(picture: Tensor) -> Tensor:
    """H x 1: the guess before any evidence, that lower is nearer."""
    return torch.linspace(-1, 1, picture.shape[-2], device=picture.device)[:, None].exp()


class DepthNet(nn.Module):
    """A U-Net from one picture to its disparity."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(halving(inputs, outputs), Residual(outputs))
            for inputs, outputs in pairwise((5, *WIDTHS))
        )
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(WIDTHS))
        self.up = nn.ModuleList(Residual(width) for width in WIDTHS[:-1])
        self.head = Projection(WIDTHS[0], 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, picture: Tensor) -> Tensor:
        size = picture.shape[-2:]
        axes = (torch.linspace(-1, 1, side, device=picture.device) for side in size)
        places = torch.stack(torch.meshgrid(*axes, indexing="ij")).expand(len(picture), -1, -1, -1)
        hidden = torch.cat([4 * picture - 2, 2 * places], 1)
        hidden, skips = hidden.contiguous(memory_format=torch.channels_last), []
        for down in self.down:
            skips.append(hidden := down(hidden))
        for level in reversed(range(len(self.up))):
            coarser = resize(self.narrow[level](hidden), skips[level].shape[-2:])
            hidden = self.up[level](F.leaky_relu(skips[level] + coarser, SLOPE))
        logit = 2 * resize(self.head(hidden), size) + torch.logit(usual_disparity(picture) / 10)
        return 10 * logit.sigmoid() + 0.01


class Geometry(nn.Module):
    """Both networks and the intrinsics, whose focal length is learned unless they are given."""

    start: Tensor

    def __init__(
        self, size: tuple[int, ...], shape: float, intrinsics: Tensor | None = None
    ) -> None:
        """For pictures of `size`. `shape` is their width over their height, as they are shown."""
        super().__init__()
        self.size = size[0], size[1]
        self.depth, self.pose = DepthNet(), PoseNet()
        self.zoom = nn.Parameter(torch.zeros(1), requires_grad=intrinsics is None)
        if intrinsics is None:
            focal = max(shape, 1) / (2 * math.tan(USUAL_FIELD_OF_VIEW / 2))
            intrinsics = torch.tensor([focal / shape, focal, 0.5, 0.5])
        self.register_buffer("start", intrinsics)

    @property
    def intrinsics(self) -> Tensor:
        return torch.cat([self.start[:2] * (3 * self.zoom).tanh().exp(), self.start[2:]])

    def forward(self, egomotion: EgomotionEstimate) -> tuple[Tensor, Tensor]:
        """Each picture's disparity, and its pose relative to the other one of its pair."""
        disparity = self.depth(egomotion.pictures)
        return disparity, self.pose(egomotion, disparity, self.intrinsics)
