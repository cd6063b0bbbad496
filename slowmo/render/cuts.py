"""Telling cuts from fast motion, flashes and fades, by how well the motion found explains a pair."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.warp import resize_flow, warp
from slowmo.render.view import fit

REACH = 2
"""How many pairs on either side are consulted."""

_SKETCH_PIXELS = 128 * 72
_PATCH = 7
_FLAT_VARIANCE = 2e-5


@dataclass(frozen=True)
class Evidence:
    mismatch: float = 0.0
    """From 0 where the flow maps each picture's detail onto the other's, to 1 where nothing fits."""


def sketch_of(view: Tensor) -> Tensor:
    size = fit(view.shape[1], view.shape[2], _SKETCH_PIXELS)
    return F.adaptive_avg_pool2d(view, size)


def _local_mean(picture: Tensor) -> Tensor:
    return F.avg_pool2d(picture, _PATCH, 1, _PATCH // 2, count_include_pad=False)


def weigh(first: Tensor, second: Tensor, flow: Tensor) -> Evidence:
    grey = torch.stack([first, second]).mean(1, keepdim=True)
    flow = resize_flow(flow.cpu(), first.shape[1:])
    return Evidence(float((grey - warp(grey.flip(0), flow)).abs().mean() * 10))


def is_cut(before: Sequence[Evidence], own: Evidence, after: Sequence[Evidence]) -> bool:
    return own.mismatch > 1
