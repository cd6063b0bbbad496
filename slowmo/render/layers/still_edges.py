"""Finding captions, logos and game displays: edges that stay while the picture moves past."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.model.slowmonet.blocks import CELL
from slowmo.render.layers import masks
from slowmo.render.view import View

EDGE = 0.07
STEADY = 0.4
"""A still edge's gradient changes by less than this share of itself."""
_MOVING = 1.2
"""Pixels of the view for each pair."""
_NEAR, _AROUND = 5, 12
"""Radii in cells."""
_FEWEST_EDGES = 30
NOISE = 3 / 255
_TONES = torch.tensor([[0.3, 0.59, 0.11], [0.4, -0.4, 0]])


class Neighbour(NamedTuple):
    """A frame next to the one in which overlays are sought."""

    view: View
    flow: Tensor
    """2 x h x w: to it, in cells."""
    still: Tensor
    """The edges that both frames have in the same place."""
    beyond: Tensor | None
    """Those that it shares with the frame on its other side."""


def _gradient(maps: Tensor) -> Tensor:
    """From C x H x W to 2C x H x W."""
    gradient = maps.new_zeros(2, *maps.shape)
    torch.sub(maps[..., 1:], maps[..., :-1], out=gradient[0, ..., :-1])
    torch.sub(maps[:, 1:], maps[:, :-1], out=gradient[1, :, :-1])
    return gradient.flatten(0, 1)


def _tones(rgb: Tensor) -> Tensor:
    """Luma, and red against green: a red bar can be exactly as bright as the grass behind it."""
    return (_TONES @ rgb.flatten(1)).unflatten(1, rgb.shape[1:])


def _gradient_at(view: View, at: Tensor) -> Tensor:
    """4 x N: as `_gradient` of `_tones`, at some places."""
    steps = torch.tensor([[0, 1, 0], [0, 0, 1]])[:, :, None]
    seen = _tones(masks.sample(view.rgb, (at[:, None] + steps).flatten(1), view.grey.shape))
    own, right, below = seen.unflatten(1, (3, -1)).unbind(1)
    return torch.cat([right - own, below - own])


def still_edges(first: View, second: View) -> Tensor:
    """Where both frames have much the same strong gradient."""
    early, late = _tones(first.rgb), _tones(second.rgb)
    total, change = (_gradient(each).abs_().sum(0) for each in (early + late, early - late))
    return (total > 2 * EDGE) & (change.mul_(2 / STEADY) < total)


def _lasting_edges(neighbours: Sequence[Neighbour]) -> Tensor:
    """Those of any three frames in a row that include this one, so that a caption may change."""
    runs = [n.still & n.beyond for n in neighbours if n.beyond is not None]
    if len(neighbours) == 2 or not runs:
        runs.append(neighbours[0].still & neighbours[-1].still)
    return torch.stack(runs).any(0)


def _speed(flow: Tensor) -> Tensor:
    return CELL * flow.square().sum(0).sqrt()


def _flowing(neighbours: Sequence[Neighbour]) -> tuple[Tensor, Tensor] | None:
    """The lasting edges, and the cells that move and have hardly any of those."""
    moving = torch.stack([_speed(n.flow) for n in neighbours]).amin(0) > _MOVING
    if moving.sum() < _NEAR**2:
        return None
    edges = _lasting_edges(neighbours)
    return edges, moving & (masks.cell_means(edges.float()) < 0.15)


def _candidates(
    edges: Tensor, own: Tensor, change: Tensor, shares: Tensor
) -> tuple[Tensor, Tensor]:
    """Each edge's group, and whether that looks like an overlay. Arguments have a column each."""
    labels, count = masks.components(masks.dilate(edges, 2))
    label = labels[edges].long()
    size = label.bincount(None, count)

    def mean(values: Tensor) -> Tensor:
        totals = torch.zeros(*values.shape[:-1], count).index_add_(-1, label, values.float())
        return totals / size.clamp(min=1)

    (across, down), strength = own.unflatten(0, (2, -1)), mean(own.abs().sum(0))
    # Lettering has edges that face every way. One edge or line is scenery sliding along itself.
    one_sided = mean(own).abs().sum(0) / strength
    doubled = mean((across * across - down * down).sum(0)), mean(2 * (across * down).sum(0))
    parallel = torch.hypot(*doubled) / mean(own.square().sum(0))
    density = size / torch.bincount(labels.flatten(), None, count)
    plausible = (one_sided < 0.5) & (parallel < 0.9) & (density > 0.13)
    # A subject that the camera follows is nearly still too. So an overlay is either bold and
    # exactly still, or, if it is faint or translucent, has motion on all sides.
    near, around = mean(shares)
    bold = (strength > 0.4) | ((density > 0.33) & (around > 0.55))
    bold &= mean(change) < 0.08 * strength
    surrounded = (near > 0.55) & (around > 0.7)
    accepted = (bold & (size >= 2 * _FEWEST_EDGES)) | (surrounded & (size >= _FEWEST_EDGES))
    return label, (plausible & accepted)[label]


def overlay_edges(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    """The still edges that the motion around them should have carried away."""
    if (found := _flowing(neighbours)) is None:
        return None
    edges, flowing = found
    shares = torch.cat([masks.box_blur(flowing[None].float(), r) for r in (_NEAR, _AROUND)])
    edges &= masks.from_cells((shares[0] > 0.25) | (shares[1] > 0.35))
    x, y = at = masks.places(edges)
    if len(x) < _FEWEST_EDGES:
        return None
    own = _gradient_at(view, at)
    change = torch.stack([(_gradient_at(n.view, at) - own).abs().sum(0) for n in neighbours])
    label, likely = _candidates(edges, own, change.amin(0), shares[:, y // CELL, x // CELL])
    if not likely.any():
        return None
    for neighbour in neighbours:
        flow = masks.inpaint(neighbour.flow, masks.erode(flowing, 1))
        moved = _gradient_at(neighbour.view, at + masks.sample_flow(flow, at, edges.shape))
        unexplained = (moved - own).abs().sum(0) > 0.6 * own.abs().sum(0)
        likely &= (label.bincount(unexplained.float()) > 0.45 * label.bincount())[label]
    edges[y, x] = likely
    return edges if likely.any() else None


def overlay_mask(edges: Tensor, view: View, neighbours: Sequence[Neighbour]) -> Tensor:
    """Strokes from their outlines, with fainter ones near them and the still areas they enclose."""
    near = masks.dilate(masks.to_cells(edges), _NEAR + 1)
    flowing = (_flowing(neighbours) or [near & False])[-1]
    swept = masks.box_blur(flowing[None].float(), _AROUND)[0] > 0.55
    x, y = at = masks.places(masks.from_cells(near & swept))
    own, known = view.rgb[:, y, x], ~masks.dilate(masks.to_cells(edges), 2)
    changes, misses = [], []
    for neighbour in neighbours:
        there = at + masks.sample_flow(masks.inpaint(neighbour.flow, known), at, edges.shape)
        changes.append((own - neighbour.view.rgb[:, y, x]).abs().amax(0))
        misses.append((own - masks.sample(neighbour.view.rgb, there, edges.shape)).abs().amax(0))
    faint = torch.zeros_like(edges)
    faint[y, x] = torch.stack(misses).amin(0) > 2 * torch.stack(changes).amax(0) + 0.7 * EDGE
    # One such pixel may be chance, but a stroke has several in a row.
    faint &= masks.box_blur(faint[None].float(), 1)[0] > 0.3
    mask = masks.erode(masks.dilate(edges | faint, 4), 3)
    changed = torch.stack([(view.grey - n.view.grey).abs() for n in neighbours]).amin(0) > 2 * NOISE
    labels, count = masks.components(~mask)
    size, stirred = (
        torch.bincount(labels.flatten(), w, count) for w in (None, changed.flatten().float())
    )
    return mask | ((stirred < 0.05 * size) & (size < mask.numel() / 10))[labels]
