"""Giving a new frame its sources' grain and fine lines, which sampling and blending weaken."""

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.kernels import has_kernel
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.warp import resize, resize_flow, warp

BLOCK = 16
RESPONSE = 3.2
"""How fast the Laplacian's mean size grows as a small, limited multiple of it is taken away."""
MOST_GAIN = 0.25
LIMITS = {1: 1.5, 2: 2.6}
"""Times a block's mean Laplacian, by layers of flows. An edge stands out further than that, and
must not ring, but two layers soften edges too."""


def _laplacian(plane: Tensor) -> Tensor:
    padded = F.pad(plane[None], [1] * 4, "replicate")[0]
    return padded[1:-1, :-2] + padded[1:-1, 2:] + padded[:-2, 1:-1] + padded[2:, 1:-1] - 4 * plane


@has_kernel
def fine_detail(plane: Tensor, rounded: bool) -> Tensor:
    """1 x 1 x h x w: the Laplacian's mean size in each block."""
    size = _laplacian((plane.float() + 0.5).floor() if rounded else plane.float()).abs()
    return F.avg_pool2d(size[None, None], BLOCK, ceil_mode=True)


@has_kernel
def sharpened(plane: Tensor, first: Tensor, second: Tensor, gains: Tensor, peak: float) -> Tensor:
    """`gains` holds a gain and a limit for each block. The result has the sources' type."""
    gain, limit = resize(gains, plane.shape)[0]
    # What stands still is exact already, and would shimmer.
    moved = (first != second) | ((plane - first.float()).abs() > 0.25 * (peak > 0))
    plane = plane - moved * gain * _laplacian(plane).clamp(-limit, limit)
    return ((plane.clamp(0, peak) + 0.5).floor() if peak else plane).to(first.dtype)


def with_grain(
    plane: Tensor,
    sources: tuple[Tensor, Tensor],
    details: Tensor,
    flow_t: IntermediateFlow,
    peak: float,
) -> Tensor:
    """From a float plane, the two source planes, and their stacked `fine_detail`."""
    found = fine_detail(plane, peak > 0)
    flows = resize_flow(flow_t.flows, found.shape[2:])
    early, late = warp(details, torch.cat(flows.chunk(2, 1))).chunk(2)
    wanted = early.lerp(late, resize(flow_t.blend_mask, found.shape[2:]))
    # Blocks don't line up from frame to frame, so only their neighbourhoods can be compared.
    wanted, found = F.avg_pool2d(
        torch.cat([wanted, found]), 3, 1, 1, count_include_pad=False
    ).chunk(2)
    gain = ((wanted / (found + 1e-6) - 1) / RESPONSE).clamp(0, MOST_GAIN)
    return sharpened(plane, *sources, torch.cat([gain, LIMITS[flow_t.layers] * found], 1), peak)
