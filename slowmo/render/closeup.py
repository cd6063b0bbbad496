"""A second look, at a finer scale, at the part of a pair that its flow explains worst."""

from dataclasses import replace
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from slowmo.model.engine import Engine, Pair
from slowmo.model.ops.warp import inside, resize, resize_flow
from slowmo.render.layers.masks import store
from slowmo.render.matching import Match, cell_means, match, prepare
from slowmo.render.view import Box

ZOOM = 1.5
AREAS = {"fast": 0.0, "balanced": 0.06, "best": 0.12}
"""The share of the picture that gets a second look."""
SMALL_VIEW = 250_000
"""A view of fewer pixels is cheap, and may spend the rest of these on the close-up."""
_LEAST_ERROR = 0.02
CONCENTRATED = 0.3
"""A window is worth its time if it holds this much of the squared error, or its share of it."""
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


def _worst_window(squared: Tensor, area: float) -> tuple[Box, float]:
    """In cells, of one of a few shapes; and its share of the total."""
    table, found = F.pad(squared.cumsum(0).cumsum(1), (1, 0, 1, 0)), []
    for aspect in (0.6, 1.6):
        rows = min(len(squared), max(4, round((area * squared.numel() / aspect) ** 0.5)))
        columns = min(squared.shape[1], max(4, round(area * squared.numel() / rows)))
        down = table[rows:] - table[:-rows]
        sums = down[:, columns:] - down[:, :-columns]
        top, left = divmod(int(sums.argmax()), sums.shape[1])
        found.append(
            (float(sums.max() / table[-1, -1]), Box(top, top + rows, left, left + columns))
        )
    share, box = max(found)
    return box, share


def look_closer(engine: Engine, first_look: Match) -> CloseUp | None:
    error, frames = first_look.error, (first_look.first.frame, first_look.second.frame)
    area = AREAS[engine.quality]
    if not area:
        return None
    area = min(max(area, (SMALL_VIEW / error.numel() - 1) / ZOOM**2), 0.6)
    squared = cell_means(error.square()) * inside(first_look.flow[:1])[0, 0]
    if squared.max() < _LEAST_ERROR**2:
        return None
    cells, share = _worst_window(squared, area)
    if share < CONCENTRATED or squared[cells.slices()].mean() < _LEAST_ERROR**2:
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
    better = (2 - (after + 1e-5) / (TOL * before + 1e-5)).clamp(0, 1)
    return CloseUp(box, whole, closer.pair, WEIGHT * better * (2 * usable - 1).clamp(min=0))


TOL = 1.5
