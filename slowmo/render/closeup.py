"""A second look, at a finer scale, at the part of a pair that its flow explains worst."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.engine import Engine, Pair
from slowmo.model.kernels.cpu import fused
from slowmo.model.ops.warp import inside, resize, resize_flow
from slowmo.model.slowmonet.blocks import CELL, local_mean
from slowmo.render.layers.masks import cell_means, gradient, store
from slowmo.render.matching import Match, match, prepare
from slowmo.render.view import Box

SMALL_FRAME = 110_000
"""In pixels. In a frame this small a cell is wider than a limb, and a second look is cheap."""
LOOKS = {"small": (1.5, 0.6), "balanced": (2.0, 0.1), "best": (1.5, 0.2)}
"""The zoom, and the share of the picture that gets it. Elsewhere it would not repay its time."""
_LEAST_ERROR = 0.015
WEIGHT = 0.75
_FEATHER = 2
"""In cells of the close-up."""


class CloseUp(NamedTuple):
    box: Box
    """Within the pair's picture."""
    whole: Box
    pair: Pair
    weight: Tensor
    """1 x 1 x h x w: how far it replaces the first look."""

    def cropped(self, neighbour: Pair) -> Pair:
        """A neighbouring pair with only the flow that bends this one's paths."""
        flow = resize_flow(neighbour.flow, tuple(2 * side for side in neighbour.flow.shape[2:]))
        flow = resize_flow(
            flow[..., *self.box.slices(flow.shape[2:], self.whole)], self.pair.flow.shape[2:]
        )
        return replace(neighbour, motion=replace(neighbour.motion, flow=flow))

    def draw(self, planes: list[Tensor], made: list[Tensor]) -> None:
        for plane, part in zip(planes, made, strict=True):
            window = self.box.slices(plane.shape, self.whole)
            weight = resize(self.weight, part.shape)[0, 0]
            store(plane, window, plane[window].float().lerp(part.float(), weight))


def _worst_window(squared: Tensor, area: float) -> Box:
    """A square, in cells."""
    rows = min(len(squared), max(4, round((area * squared.numel()) ** 0.5)))
    columns = min(squared.shape[1], max(4, round(area * squared.numel() / rows)))
    table = F.pad(squared.cumsum(0).cumsum(1), (1, 0, 1, 0))
    down = table[rows:] - table[:-rows]
    sums = down[:, columns:] - down[:, :-columns]
    top, left = divmod(int(sums.argmax()), sums.shape[1])
    return Box(top, top + rows, left, left + columns)


def _in_pixels(cells: Box, grid: Box, whole: Box, steps: Sequence[int]) -> Box:
    """Its size doesn't depend on its place, since each new size has to be traced."""
    at, size = (
        box.scaled(grid, whole, steps)
        for box in (cells, Box(0, cells.bottom - cells.top, 0, cells.right - cells.left))
    )
    top = min(at.top, -((size.bottom - whole.bottom) // steps[1]) * steps[1])
    left = min(at.left, -((size.right - whole.right) // steps[0]) * steps[0])
    return Box(top, min(top + size.bottom, whole.bottom), left, min(left + size.right, whole.right))


@fused
def _squared_error(error: Tensor) -> Tensor:
    return cell_means(error.square())


@fused
def _weight(
    grey: Tensor, squared: Tensor, flow: Tensor, new_error: Tensor, new_flow: Tensor, usable: Tensor
) -> Tensor:
    """How far the second look replaces the first, whose picture, error and flow come first."""
    size = new_flow.shape[2:]
    detail = cell_means(gradient(grey[None]).square().sum(0))
    errors = [
        resize(each[None, None], size) for each in (detail, squared, _squared_error(new_error))
    ]
    detail, before, after = local_mean(torch.cat(errors, 1) * usable, 9).split(1, 1)
    apart = local_mean((new_flow - resize_flow(flow, size)).abs().amax(1, True), 5) > 2
    # A finer view keeps more detail, so its error is somewhat larger for an equally good flow.
    # Stripes also fit one period off, so another motion altogether has to be plainly better, and
    # can't replace one that fits to within a pixel.
    allowed = torch.where(apart, 0.45 * (before > 0.5 * detail), 2.5) * before
    better = (2 - (after + 1e-5) / (allowed + 1e-5)).clamp(0, 1) * (allowed > 0)
    better = better * before / (before + _LEAST_ERROR**2)
    return WEIGHT * better * (2 * local_mean(usable, 2 * _FEATHER + 1) - 1).clamp(min=0)


def look_closer(engine: Engine, first_look: Match) -> CloseUp | None:
    if engine.quality == "fast":
        return None
    frames = first_look.first.frame, first_look.second.frame
    whole = Box(0, frames[0].height, 0, frames[0].width)
    zoom, area = LOOKS["small" if whole.bottom * whole.right <= SMALL_FRAME else engine.quality]
    squared = _squared_error(first_look.error) * inside(first_look.flow[:1])[0, 0]
    cells = _worst_window(squared, area)
    if squared[cells.slices()].mean() < (2 * _LEAST_ERROR) ** 2:
        return None
    grid = Box(0, len(squared), 0, squared.shape[1])
    box = _in_pixels(cells, grid, whole, frames[0].form.subsampling)
    first, second = (prepare(engine, frame, box, zoom) for frame in frames)
    camera = first_look.camera._replace(flow=first_look.camera.flow[:, *cells.slices()])
    closer = match(engine, first, second, camera)
    size = closer.flow.shape[2:]
    # Neither the window's edges nor what crosses them can be trusted, unless they are the frame's.
    margins = [_FEATHER * (mine != theirs) for mine, theirs in zip(box, whole, strict=True)]
    usable = inside(closer.flow).all(0, keepdim=True).float()
    usable[..., : margins[0], :] = usable[..., size[0] - margins[1] :, :] = 0
    usable[..., : margins[2]] = usable[..., size[1] - margins[3] :] = 0
    grey = first_look.first.grey[Box(*(CELL * edge for edge in cells)).slices()]
    earlier = grey, squared[cells.slices()], first_look.flow[:1, :, *cells.slices()]
    return CloseUp(
        box, whole, closer.pair, _weight(*earlier, closer.error, closer.flow[:1], usable)
    )
