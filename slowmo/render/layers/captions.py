"""Finding whole lines of text by any one place where something passes behind them.

That needs no moving scene. Lettering that is part of the scene is hidden by what crosses it, while
a caption keeps its strokes with the picture changing above and below them.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from slowmo.model.kernels.cpu import fused
from slowmo.render.layers import masks
from slowmo.render.layers.still_edges import (
    EDGE,
    EdgeGroups,
    Neighbour,
    lasting_edges,
    moving_cells,
)
from slowmo.render.view import View

_CHANGE, _STROKE = 0.1, 0.3
"""In the colour that differs most: from frame to frame, and from pixel to pixel."""
_REACH = 14
"""Pixels of the view above and below a stroke."""
_FEWEST_CROSSED, _FEWEST_IN_LINE = 15, 100

type _Box = tuple[slice, slice]


class _Comparison(NamedTuple):
    """Of a view with a neighbour, by pixel."""

    change: Tensor
    bold: Tensor
    """In either frame."""
    kept: Tensor
    """Edges that are still, or that only change contrast, as text with no outline does."""


@fused
def _contrast(rgb: Tensor) -> Tensor:
    steps = masks.gradient(rgb).abs()
    return (steps[:3] + steps[3:]).amax(0)


@fused
def _compare(rgbs: list[Tensor], greys: list[Tensor], still: Tensor) -> tuple[Tensor, ...]:
    early, late = (masks.gradient(grey[None]) for grey in greys)
    lengths = [steps.square().sum(0).sqrt() for steps in (early, late)]
    same_way = (early * late).sum(0) > 0.9 * lengths[0] * lengths[1]
    same_way &= (torch.minimum(*lengths) > EDGE / 2) & ((greys[0] - greys[1]).abs() < _CHANGE / 2)
    bold = torch.maximum(*map(_contrast, rgbs)) > _STROKE
    return (rgbs[0] - rgbs[1]).abs().amax(0), bold, still | same_way


def _crossed(edges: Tensor, change: Tensor, moving: Tensor) -> Tensor:
    """Unchanged edges that have change both above and below them, and motion near."""
    x, y = masks.places(edges & masks.from_cells(masks.dilate(moving, 3))).numpy()
    # Faint change may be noise, unless the network sees motion there.
    changed = (change > _CHANGE) | ((change > 0.4 * _CHANGE) & masks.from_cells(moving))
    counts = changed.numpy().cumsum(0, np.int16)
    top, bottom = (np.clip(y + step, 0, len(counts) - 1) for step in (-_REACH, _REACH))
    between = np.minimum(counts[y, x] - counts[top, x], counts[bottom, x] - counts[y, x]) > 2
    crossed = torch.zeros_like(edges)
    crossed.numpy()[y, x] = between & (change.numpy()[y, x] <= _CHANGE)
    return crossed


def _crossings(crossed: Tensor, seen: _Comparison) -> Iterator[_Box]:
    """The places with many crossed edges, and few lost ones."""
    if crossed.count_nonzero() >= _FEWEST_CROSSED:
        lost = (seen.bold & ~masks.dilate(seen.kept, 1)).numpy()
        for box in masks.bounding_boxes(crossed, 3):
            if crossed.numpy()[box].sum() >= max(_FEWEST_CROSSED, 2 * lost[box].sum()):
                yield box


def _line(strokes: Tensor, rows: slice, columns: slice) -> _Box:
    """A box grown to the ascenders and descenders, and to both ends of its line of text."""
    margin = (rows.stop - rows.start + 1) // 2
    rows = slice(max(rows.start - margin, 0), rows.stop + margin)
    filled = strokes[rows].any(0, keepdim=True)
    runs = [run for _, run in masks.bounding_boxes(filled, 2 + margin)]
    touching = [columns] + [r for r in runs if r.start < columns.stop and r.stop > columns.start]
    return rows, slice(min(r.start for r in touching), max(r.stop for r in touching))


def _stands_out(strokes: Tensor, rows: slice, columns: slice) -> bool:
    """Whether a band has far more strokes than what is above or below it, unlike a texture."""
    counts, half = strokes[:, columns].numpy().sum(1), (rows.stop - rows.start) // 2
    flanks = counts[: rows.start][-half:], counts[rows.stop :][:half]
    return any(flank.mean() < 0.25 * counts[rows].mean() for flank in flanks if len(flank))


def _trimmed(strokes: Tensor, rows: slice, columns: slice) -> _Box:
    """Without the rows above and below the text."""
    counts = strokes[rows, columns].numpy().sum(1)
    top, bottom = rows.start + np.flatnonzero(counts >= 0.25 * counts.max())[[0, -1]]
    margin = 1 + (bottom - top) // 4
    return slice(max(top - margin, rows.start), min(bottom + 1 + margin, rows.stop)), columns


def _inked(rgb: Tensor, strokes: Tensor) -> Tensor:
    """The pixels that have the colour of the brighter strokes."""
    colours = rgb[:, strokes]
    ink = colours[:, colours[1] >= colours[1].quantile(0.75)].median(1).values
    return (rgb - ink[:, None, None]).abs().amax(0) < _STROKE


def caption_edges(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    """The edges of each line of text that something passes behind."""
    moving = [moving_cells([n.flow]) for n in neighbours]
    if not any(cells.any() for cells in moving):
        return None
    comparisons = [
        _Comparison(*_compare([view.rgb, n.view.rgb], [view.grey, n.view.grey], n.still))
        for n in neighbours
    ]
    lasting = lasting_edges(neighbours) | (comparisons[0].kept & comparisons[-1].kept)
    lines, unchanged = torch.zeros(2, *lasting.shape, dtype=torch.bool)
    contrast_map = functools.cache(lambda: _contrast(view.rgb))  # Most frames never need it.
    for seen, cells in zip(comparisons, moving, strict=True):
        crossed = _crossed(seen.bold & seen.kept & lasting, seen.change, cells)
        for box in _crossings(crossed, seen):
            contrast, own = contrast_map(), crossed[box]
            bold = contrast > 0.5 * contrast[box][own].median()
            strokes = bold & lasting
            # In any frame that has this caption, scenery beside it may be covered.
            for other in (c for c in comparisons if c.kept[box][own].float().mean() > 0.6):
                strokes &= other.kept
                bold &= other.change <= 2 * _CHANGE
            if _stands_out(strokes, *(line := _line(strokes, *box))):
                line = _trimmed(strokes, *line)
                lines[line] |= strokes[line]
                unchanged[line] |= bold[line] & _inked(view.rgb[:, *line], strokes[line])
    if not lines.any():
        return None
    groups = EdgeGroups(view, lines, neighbours, gap=8)
    text = groups.letter_like & groups.mostly_still & (groups.size >= _FEWEST_IN_LINE)
    x, y = groups.at
    lines[y, x] = text[groups.label]
    # Where a stroke is as bright as what passes behind it, only its colour shows it.
    return lines | (unchanged & masks.dilate(lines, _REACH)) if lines.any() else None
