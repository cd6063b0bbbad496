"""Finding captions, logos and game displays: edges that stay while the picture moves past."""

import functools
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.model.kernels.cpu import fused
from slowmo.model.slowmonet.blocks import CELL
from slowmo.model.slowmonet.flow import luma
from slowmo.render.layers import masks
from slowmo.render.view import View

EDGE = 0.07
STEADY = 0.4
"""A still edge's gradient changes by less than this share of itself."""
_MOVING = 1.2
"""Pixels of the view for each pair."""
_NEAR, _AROUND = 5, 12
"""Radii in cells."""
_FEWEST_EDGES, _FEWEST_SWITCHED = 30, 120
_BOLD = 0.4
NOISE = 3 / 255
_STEPS = torch.tensor([[0, 1, 0], [0, 0, 1]])[:, :, None]
"""To a pixel itself, the next across and the next down."""


class Neighbour(NamedTuple):
    """A frame next to the one in which overlays are sought."""

    view: View
    flow: Tensor
    """2 x h x w: to it, in cells."""
    still: Tensor
    """The edges that both frames have in the same place."""
    beyond: Tensor | None
    """Those that it shares with the frame on its other side."""


def _tones(rgb: Tensor) -> Tensor:
    """Luma, and red against green: a red bar can be exactly as bright as the grass behind it."""
    return torch.cat([luma(rgb[None])[0], 0.4 * (rgb[:1] - rgb[1:2])])


def _gradient_at(view: View, at: Tensor) -> Tensor:
    """4 x N: as `gradient` of `_tones`, at some places."""
    seen = _tones(masks.sample(view.rgb, (at[:, None] + _STEPS).flatten(1), view.grey.shape))
    own, right, below = seen.unflatten(1, (3, -1)).unbind(1)
    return torch.cat([right - own, below - own])


@fused
def still_edges(first: Tensor, second: Tensor) -> Tensor:
    """Where two RGB views have a strong gradient, and much the same one."""
    early, late = _tones(first), _tones(second)
    difference = early - late
    total, change = (masks.gradient(each).abs().sum(0) for each in (early + late, difference))
    # A thin, opaque line keeps its own value, though its contrast changes with what is behind it.
    # A plain background keeps its value too, but there only one of the frames has the edge.
    allowed = torch.where(difference[0].abs() < NOISE, 0.9, STEADY / 2)
    return (change < allowed * total) & (total > 2 * EDGE)


def _lasting_edges(neighbours: Sequence[Neighbour]) -> Tensor:
    """Those of any three frames in a row that include this one, so that a caption may change."""
    runs = [n.still & n.beyond for n in neighbours if n.beyond is not None]
    if len(neighbours) == 2 or not runs:
        runs.append(neighbours[0].still & neighbours[-1].still)
    return functools.reduce(torch.logical_or, runs)


def _speed(flow: Tensor) -> Tensor:
    return CELL * flow.square().sum(0).sqrt()


@fused
def _moving(flows: list[Tensor]) -> Tensor:
    return torch.stack([_speed(flow) for flow in flows]).amin(0) > _MOVING


@fused
def _changed_cells(grey: Tensor, other: Tensor) -> Tensor:
    return masks.cell_means((grey - other).abs()) > NOISE


def _flowing(neighbours: Sequence[Neighbour]) -> tuple[Tensor, Tensor] | None:
    """The lasting edges, and the cells that move and have hardly any of those."""
    moving = _moving([n.flow for n in neighbours])
    if moving.count_nonzero() < _NEAR**2:
        return None
    edges = _lasting_edges(neighbours)
    return edges, moving & (masks.cell_means(edges) < 0.15)


class _Groups:
    """The connected groups of some edges of a view, and what their gradients say of each."""

    def __init__(self, view: View, edges: Tensor, neighbours: Sequence[Neighbour]) -> None:
        self.at = x, y = masks.places(edges)
        labels, count = masks.components(masks.dilate(edges, 2))
        self.label, self.gradient = labels[y, x].long(), _gradient_at(view, self.at)
        self.size = self.label.bincount(None, count)
        self.density = self.size / labels.flatten().bincount(None, count)
        own, (across, down) = self.gradient, self.gradient.unflatten(0, (2, -1))
        self.strength = self.mean(own.abs().sum(0))
        changes = [(_gradient_at(n.view, self.at) - own).abs().sum(0) for n in neighbours]
        self.exactly_still = self.mean(torch.stack(changes).amin(0)) < 0.08 * self.strength
        # Lettering has edges that face every way. One edge or line is mostly scenery.
        one_sided = self.mean(own).abs().sum(0) / self.strength
        doubled = (across * across - down * down).sum(0), 2 * (across * down).sum(0)
        parallel = torch.hypot(*map(self.mean, doubled)) / self.mean(own.square().sum(0))
        self.letter_like = (one_sided < 0.5) & (parallel < 0.9) & (self.density > 0.13)

    def mean(self, values: Tensor) -> Tensor:
        """From a column for each edge to one for each group."""
        totals = torch.zeros(*values.shape[:-1], len(self.size))
        return totals.index_add_(-1, self.label, values.float()) / self.size.clamp(min=1)


def _mistreated(view: View, groups: _Groups, neighbour: Neighbour, flowing: Tensor) -> Tensor:
    """By group: whether motion passes it without carrying it along, and the network suffers."""
    at, size, own = groups.at, view.grey.shape, groups.gradient
    dragged = _moving([neighbour.flow])
    passing = neighbour.flow.where(dragged, masks.inpaint(neighbour.flow, masks.erode(flowing, 1)))
    step = masks.sample_flow(passing, at, size)
    moved = _gradient_at(neighbour.view, at + step)
    unexplained = (moved - own).abs().sum(0) > 0.6 * own.abs().sum(0)
    # Lettering on a solid panel is safe as it is: the network holds the whole panel still.
    changed = _changed_cells(view.grey, neighbour.view.grey)
    suffers = (dragged | changed)[at[1] // CELL, at[0] // CELL]
    # An edge that slides along itself, like a wheel's rim, looks still without being so.
    across = (own.unflatten(0, (2, -1)) * step[:, None]).sum(0).norm(dim=0)
    crossed = groups.mean(across) > 0.45 * groups.mean(own.norm(dim=0) * step.norm(dim=0))
    return crossed & (groups.mean(unexplained) > 0.45) & (groups.mean(suffers) > 0.3)


def _passed_edges(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    """2 x N: the still edges that the motion around them should have carried away."""
    if (found := _flowing(neighbours)) is None:
        return None
    edges, flowing = found
    shares = torch.cat([masks.box_blur(flowing[None].float(), r) for r in (_NEAR, _AROUND)])
    edges &= masks.from_cells((shares[0] > 0.25) | (shares[1] > 0.35))
    if edges.count_nonzero() < _FEWEST_EDGES:
        return None
    groups = _Groups(view, edges, neighbours)
    near, around = groups.mean(shares[:, groups.at[1] // CELL, groups.at[0] // CELL])
    # A subject that the camera follows is nearly still too. So an overlay is either bold and
    # exactly still, or, if it is faint or translucent, has motion on all sides.
    bold = (groups.strength > _BOLD) | ((groups.density > 0.33) & (around > 0.55))
    bold &= groups.exactly_still & groups.letter_like & (groups.size >= 2 * _FEWEST_EDGES)
    surrounded = (near > 0.55) & (around > 0.7) & (groups.size >= _FEWEST_EDGES)
    likely = bold | (surrounded & (groups.letter_like | groups.exactly_still))
    # The rest of a line of lettering may be fainter, or broken up by what passes behind it.
    if likely.any():
        found_near = torch.zeros_like(flowing)
        x, y = groups.at // CELL
        found_near[y[likely[groups.label]], x[likely[groups.label]]] = True
        beside = groups.mean(masks.dilate(found_near, 3)[y, x]) > 0.3
        likely |= beside & (around > 0.6) & (groups.size >= _FEWEST_EDGES // 3)
    for neighbour in neighbours:
        if likely.any():
            likely &= _mistreated(view, groups, neighbour, flowing)
    return groups.at[:, likely[groups.label]]


def _switched_edges(view: View, staying: Neighbour, other: Neighbour) -> Tensor | None:
    """2 x N: bold lettering that lasts on one side of this frame, and is gone on the other."""
    if staying.beyond is None:
        return None
    lasting = staying.still & staying.beyond
    at = masks.places(lasting & ~other.still)
    if at.shape[1] < _FEWEST_SWITCHED:
        return None
    if (_gradient_at(view, at).abs().sum(0) > _BOLD).sum() < _FEWEST_SWITCHED:
        return None
    x, y = at = masks.places(lasting)
    lasting[y, x] = _gradient_at(view, at).abs().sum(0) > _BOLD
    groups = _Groups(view, lasting, [staying])
    gone = groups.mean(~other.still[groups.at[1], groups.at[0]]) > 0.6
    switched = (gone & groups.letter_like & groups.exactly_still)[groups.label]
    return groups.at[:, switched] if switched.sum() >= _FEWEST_SWITCHED else None


def overlay_edges(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    found = [_passed_edges(view, neighbours)]
    found += [_switched_edges(view, *pair) for pair in permutations(neighbours, 2)]
    if not (places := [at for at in found if at is not None and at.numel()]):
        return None
    (x, y), edges = torch.cat(places, 1), torch.zeros_like(neighbours[0].still)
    edges[y, x] = True
    return edges


def _faint_strokes(edges: Tensor, view: View, neighbours: Sequence[Neighbour]) -> Tensor:
    """Pixels near the edges, amid motion, that standing still explains and the motion doesn't."""
    faint = torch.zeros_like(edges)
    if (found := _flowing(neighbours)) is None:
        return faint
    swept = masks.box_blur(found[1][None].float(), _AROUND)[0] > 0.55
    x, y = at = masks.places(
        masks.from_cells(masks.dilate(masks.to_cells(edges), _NEAR + 1) & swept)
    )
    own, known = view.rgb[:, y, x], ~masks.dilate(masks.to_cells(edges), 2)
    changes, misses = [], []
    for neighbour in neighbours:
        there = at + masks.sample_flow(masks.inpaint(neighbour.flow, known), at, edges.shape)
        changes.append((own - neighbour.view.rgb[:, y, x]).abs().amax(0))
        misses.append((own - masks.sample(neighbour.view.rgb, there, edges.shape)).abs().amax(0))
    # With one neighbour, a miss may be only the overlay's shadow in it.
    margin = 2 if len(neighbours) > 1 else 12
    faint[y, x] = torch.stack(misses).amin(0) > margin * torch.stack(changes).amax(0) + 0.7 * EDGE
    # One such pixel may be chance, but a stroke has several in a row.
    return faint & (masks.box_blur(faint[None].float(), 1)[0] > 0.3)


def _panels(strokes: Tensor, unchanged: Tensor, neighbours: Sequence[Neighbour]) -> Tensor:
    """The whole of any solid, still object that the strokes are part of, such as a scoreboard."""
    outlines = masks.dilate(_lasting_edges(neighbours), 1)
    plain = unchanged & ~outlines
    labels, count = masks.components(plain)
    # Plain sky doesn't change either, but what borders it moves.
    walled, open_ = (
        labels[masks.dilate(side, 1)].bincount(None, count)
        for side in (outlines, ~plain & ~outlines)
    )
    enclosed = open_ < 0.25 * walled
    enclosed[0] = False
    solid = masks.dilate(masks.erode(enclosed[labels] | outlines, 3), 3)
    labels, count = masks.components(solid)
    size, touching = (each.bincount(None, count) for each in (labels.flatten(), labels[strokes]))
    panel = (touching > 0.05 * size) & (size < strokes.numel() / 10)
    panel[0] = False
    return panel[labels]


def _boxes(mask: Tensor, unchanged: Tensor) -> Tensor:
    """The inside of any box of which only the outline was found, even if that has gaps."""
    inside, near = torch.zeros_like(mask), masks.dilate(mask, 6)
    for box in masks.bounding_boxes(mask, 2):
        still = unchanged[box]
        outlined = torch.cat([near[box][[0, -1]].flatten(), near[box][:, [0, -1]].flatten()])
        # The rim of a turning wheel stands still too, but is no box, and things move inside it.
        solid = outlined.float().mean() > 0.7 and still[~mask[box]].float().mean() > 0.85
        if solid and still.numel() < mask.numel() / 10:
            inside[box] |= masks.dilate(masks.erode(still | mask[box], 2), 2)
    return inside


def overlay_mask(edges: Tensor, view: View, neighbours: Sequence[Neighbour]) -> Tensor:
    """All the pixels of the overlays that have these edges."""
    strokes = masks.erode(masks.dilate(edges | _faint_strokes(edges, view, neighbours), 4), 3)
    change = torch.stack([(view.grey - n.view.grey).abs() for n in neighbours]).amin(0)
    unchanged = change < 2 * NOISE
    solid = _panels(strokes, unchanged, neighbours) | _boxes(strokes, unchanged)
    return masks.erode(masks.dilate(strokes | solid, 3), 3)
