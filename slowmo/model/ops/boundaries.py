"""Where two motions meet, a flow halfway between them points at neither, and draws an outline.

So there each pixel is made once for each of the four cells around it, and those are blended.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.ops.compose import LAYER, Source, fades, layer_count
from slowmo.model.ops.spline import spline_at

SEAM = 0.5
"""Neighbouring flows that differ by more than this many cells belong to different things."""


def has_seams(field: Tensor, source: Source) -> bool:
    """Whether it is enlarged for this source. Two layers see to their own edges."""
    enlarged = field.shape[3] < source.pixels.shape[3]
    return enlarged and layer_count(field) == 1 and source.spline is not None


def _cells(cells: int, pixels: int, device: torch.device) -> list[tuple[Tensor, Tensor]]:
    """Along one axis: each pixel's two cells, with their weights."""
    at = ((torch.arange(pixels, device=device) + 0.5) * (cells / pixels) - 0.5).clamp(0, cells - 1)
    return [(at.long(), 1 - at.frac()), ((at.long() + 1).clamp(max=cells - 1), at.frac())]


def with_seams(plane: Tensor, first: Source, second: Source, field: Tensor) -> Tensor:
    """One composed plane, remade along the field's seams."""
    (height, width), device = plane.shape, plane.device
    rows, columns = _cells(field.shape[2], height, device), _cells(field.shape[3], width, device)
    flows = F.pad(field[:, :4], (0, 1, 0, 1), "replicate")
    spread = (F.max_pool2d(flows, 2, 1) + F.max_pool2d(-flows, 2, 1))[0].amax(0)
    seam = (spread > SEAM)[rows[0][0]][:, columns[0][0]].flatten()
    # A CUDA graph needs the same amount of work every time.
    at = torch.arange(len(seam), device=device) if seam.is_cuda else seam.nonzero()[:, 0]
    if not len(at):  # MPS can't sample an empty grid before torch 2.11.
        return plane
    y, x, total = at // width, at % width, plane.new_zeros(len(at))
    across, down = width / field.shape[3], height / field.shape[2]
    for row, row_weight in rows:
        for column, column_weight in columns:
            cell = field[0][:, row[y], column[x]]
            early, late = (
                spline_at(
                    spline, (x + across * u)[None, None], (y + down * v)[None, None]
                ).flatten()
                for spline, (u, v) in ((first.spline, cell[:2]), (second.spline, cell[2:4]))
                if spline is not None
            )
            value = torch.lerp(early, late, cell[4])
            if fades(field):
                start, end = (source.pixels.float().flatten()[at] for source in (first, second))
                value = torch.lerp(value, torch.lerp(start, end, cell[4]), cell[LAYER])
            total += row_weight[y] * column_weight[x] * value
    pixels = plane.flatten()
    return pixels.scatter(0, at, torch.where(seam[at], total, pixels[at])).view_as(plane)
