"""A second look, at a finer scale, at the part of a pair that its flow explains worst."""

from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.engine import Engine, Pair
from slowmo.model.ops.warp import inside, resize, resize_flow
from slowmo.render.layers.masks import cell_means, store
from slowmo.render.matching import Match, match, prepare
from slowmo.render.view import Box

ZOOM = 1.5
SMALL_VIEW = 110_000
"""In pixels. In a view this small a cell is wider than a limb, and a second look is cheap."""
SMALL_VIEW_AREA, BEST_AREA = 0.6, 0.2
"""The share of the picture that gets one. Elsewhere it would not repay its time."""
_LEAST_ERROR = 0.02
WEIGHT = 0.65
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
    """In cells: an upright one or a wide one."""
    table, found = F.pad(squared.cumsum(0).cumsum(1), (1, 0, 1, 0)), []
    for aspect in (0.6, 1.6):
        rows = min(len(squared), max(4, round((area * squared.numel() / aspect) ** 0.5)))
        columns = min(squared.shape[1], max(4, round(area * squared.numel() / rows)))
        down = table[rows:] - table[:-rows]
        sums = down[:, columns:] - down[:, :-columns]
        top, left = divmod(int(sums.argmax()), sums.shape[1])
        found.append((float(sums.max()), Box(top, top + rows, left, left + columns)))
    return max(found)[1]


def look_closer(engine: Engine, first_look: Match) -> CloseUp | None:
    error, frames = first_look.error, (first_look.first.frame, first_look.second.frame)
    small = frames[0].height * frames[0].width <= SMALL_VIEW and engine.quality != "fast"
    if not (small or engine.quality == "best"):
        return None
    squared = cell_means(error.square()) * inside(first_look.flow[:1])[0, 0]
    cells = _worst_window(squared, SMALL_VIEW_AREA if small else BEST_AREA)
    if squared[cells.slices()].mean() < (_LEAST_ERROR / 2) ** 2:
        return None
    whole, grid = (
        Box(0, frames[0].height, 0, frames[0].width),
        Box(0, len(squared), 0, squared.shape[1]),
    )
    box = cells.scaled(grid, whole, frames[0].form.subsampling)
    closer = match(engine, *(prepare(engine, frame, box, ZOOM) for frame in frames))
    size = closer.flow.shape[2:]
    # Neither the window's edges nor what crosses them can be trusted, unless they are the frame's.
    margins = [_FEATHER * (mine != theirs) for mine, theirs in zip(box, whole, strict=True)]
    usable = inside(closer.flow).all(0, keepdim=True).float()
    usable[..., : margins[0], :] = usable[..., size[0] - margins[1] :, :] = 0
    usable[..., : margins[2]] = usable[..., size[1] - margins[3] :] = 0
    before = resize(squared[None, None, *cells.slices()], size)
    after = cell_means(closer.error.square())[None, None]
    before, after, usable = (
        F.avg_pool2d(each, side, 1, side // 2, count_include_pad=False)
        for each, side in ((before * usable, 9), (after * usable, 9), (usable, 2 * _FEATHER + 1))
    )
    # A finer view keeps more detail, so its error is somewhat larger for an equally good flow.
    # Another motion altogether has to be plainly better: stripes also fit one period off.
    first_flow = resize_flow(first_look.flow[:1, :, *cells.slices()], size)
    apart = F.avg_pool2d((closer.flow[:1] - first_flow).abs().amax(1, keepdim=True), 5, 1, 2) > 2
    better = (2 - (after + 1e-5) / (torch.where(apart, 0.45, 1.5) * before + 1e-5)).clamp(0, 1)
    better *= before / (before + _LEAST_ERROR**2)
    return CloseUp(box, whole, closer.pair, WEIGHT * better * (2 * usable - 1).clamp(min=0))
