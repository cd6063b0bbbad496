"""Finding whole lines of text by any one place where something passes behind them.

That needs no moving scene. Lettering that is part of the scene is hidden by what crosses it, while
a caption keeps its strokes with the picture changing above and below them.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from slowmo.model.kernels.cpu import fused
from slowmo.render.layers import masks
from slowmo.render.layers.still_edges import EdgeGroups, Neighbour, lasting_edges
from slowmo.render.view import View

_CHANGE, _STROKE = 0.1, 0.3
"""In the colour that differs most: from frame to frame, and from pixel to pixel."""
_REACH = 14
"""Pixels of the view above and below a stroke."""
_FEWEST_CROSSED, _FEWEST_IN_LINE = 15, 100


@fused
def _contrast(rgb: Tensor) -> Tensor:
    steps = masks.gradient(rgb).abs()
    return (steps[:3] + steps[3:]).amax(0)


@fused
def _changed(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs().amax(0) > _CHANGE


def _crossed(edges: Tensor, changed: Tensor) -> Tensor:
    """Those that are unchanged themselves, with change both above and below."""
    x, y = masks.places(edges & ~changed).numpy()
    counts = changed.numpy().cumsum(0, np.int16)
    top, bottom = (np.clip(y + step, 0, len(counts) - 1) for step in (-_REACH, _REACH))
    between = np.minimum(counts[y, x] - counts[top, x], counts[bottom, x] - counts[y, x]) > 2
    crossed = torch.zeros_like(edges)
    crossed.numpy()[y[between], x[between]] = True
    return crossed


def _line(strokes: Tensor, rows: slice, columns: slice) -> tuple[slice, slice]:
    """A box grown to the ascenders and descenders, and to both ends of its line of text."""
    height = rows.stop - rows.start
    rows = slice(max(rows.start - height // 2, 0), rows.stop + height // 2)
    filled = strokes[rows].any(0, keepdim=True)
    runs = [run for _, run in masks.bounding_boxes(filled, 2 + height // 2)]
    touching = [columns] + [r for r in runs if r.start < columns.stop and r.stop > columns.start]
    return rows, slice(min(r.start for r in touching), max(r.stop for r in touching))


def _stands_out(strokes: Tensor, rows: slice, columns: slice) -> bool:
    """Whether a band has far more strokes than what is above or below it, unlike a texture."""
    counts, half = strokes[:, columns].numpy().sum(1), (rows.stop - rows.start) // 2
    flanks = counts[: rows.start][-half:], counts[rows.stop :][:half]
    return any(flank.mean() < 0.2 * counts[rows].mean() for flank in flanks if len(flank))


def caption_edges(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    """2 x N: the edges of each line of text that something passes behind."""
    lasting, contrast = lasting_edges(neighbours), _contrast(view.rgb)
    lines = torch.zeros_like(lasting)
    for neighbour in neighbours:
        bold = contrast.maximum(_contrast(neighbour.view.rgb)) > _STROKE
        crossed = _crossed(bold & lasting & neighbour.still, _changed(view.rgb, neighbour.view.rgb))
        if crossed.count_nonzero() < _FEWEST_CROSSED:
            continue
        lost = bold & ~masks.dilate(neighbour.still, 1)
        for box in masks.bounding_boxes(crossed, 3):
            if crossed[box].numpy().sum() >= max(_FEWEST_CROSSED, 2 * lost[box].numpy().sum()):
                strokes = lasting & (contrast > 0.5 * contrast[box][crossed[box]].median())
                for other in neighbours:  # Scenery beside it may be covered while it stays.
                    if other.still[box][crossed[box]].float().mean() > 0.6:
                        strokes &= other.still
                if _stands_out(strokes, *(line := _line(strokes, *box))):
                    lines[line] |= strokes[line]
    if not lines.any():
        return None
    groups = EdgeGroups(view, lines, neighbours, gap=8)
    text = groups.letter_like & groups.exactly_still & (groups.size >= _FEWEST_IN_LINE)
    return groups.at[:, text[groups.label]]
