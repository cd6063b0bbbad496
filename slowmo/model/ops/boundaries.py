"""Where two motions meet, a flow halfway between them points at neither, and draws an outline.

So there each pixel is made once for each of the four cells around it, and those are blended.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.ops.compose import Source
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.spline import spline_at

BOUNDARY_JUMP = 0.5
"""Neighbouring flows that differ by more than this many cells belong to different things."""


def has_boundaries(flow_t: IntermediateFlow, source: Source) -> bool:
    """Whether it is enlarged for this source. Two layers see to their own edges."""
    enlarged = flow_t.packed.shape[3] < source.pixels.shape[3]
    return enlarged and flow_t.layers == 1 and source.spline is not None


def boundary_cells(flow_t: IntermediateFlow) -> Tensor:
    """h x w: whether a boundary runs between a cell and those to its right and below."""
    flows = F.pad(flow_t.flows, (0, 1, 0, 1), "replicate")[0]
    corners = torch.stack(
        [flows[:, :-1, :-1], flows[:, :-1, 1:], flows[:, 1:, :-1], flows[:, 1:, 1:]]
    )
    return (corners.amax(0) + (-corners).amax(0)).amax(0) > BOUNDARY_JUMP


def _cells(cells: int, pixels: int, device: torch.device) -> list[tuple[Tensor, Tensor]]:
    """Along one axis: each pixel's two cells, with their weights."""
    at = ((torch.arange(pixels, device=device) + 0.5) * (cells / pixels) - 0.5).clamp(0, cells - 1)
    return [(at.long(), 1 - at.frac()), ((at.long() + 1).clamp(max=cells - 1), at.frac())]


def with_boundaries(
    plane: Tensor, first: Source, second: Source, flow_t: IntermediateFlow
) -> Tensor:
    """One composed plane, remade along the motion boundaries."""
    (height, width), device = plane.shape, plane.device
    grid = flow_t.packed.shape[2:]
    rows, columns = _cells(grid[0], height, device), _cells(grid[1], width, device)
    boundary = boundary_cells(flow_t)[rows[0][0]][:, columns[0][0]].flatten()
    # A CUDA graph needs the same amount of work every time.
    at = torch.arange(plane.numel(), device=device) if plane.is_cuda else boundary.nonzero()[:, 0]
    if not len(at):
        return plane
    y, x, total = at // width, at % width, plane.new_zeros(len(at))
    across, down = width / grid[1], height / grid[0]
    for row, row_weight in rows:
        for column, column_weight in columns:
            cell = flow_t._replace(packed=flow_t.packed[:, :, row[y], column[x]])
            early, late = (
                spline_at(spline, x + across * flow[:, :1], y + down * flow[:, 1:]).flatten()
                for spline, flow in ((first.spline, cell.flow_t0), (second.spline, cell.flow_t1))
                if spline is not None
            )
            mask = cell.blend_mask.flatten()
            value = torch.lerp(early, late, mask)
            if (fade := cell.fade) is not None:
                start, end = (source.pixels.float().flatten()[at] for source in (first, second))
                value = torch.lerp(value, torch.lerp(start, end, mask), fade.flatten())
            total += row_weight[y] * column_weight[x] * value
    pixels = plane.flatten()
    return pixels.scatter(0, at, torch.where(boundary[at], total, pixels[at])).view_as(plane)
