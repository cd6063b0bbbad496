"""Edges that stay in place from frame to frame, and what groups of them look like."""

import functools
from collections.abc import Sequence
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
NEAR, AROUND = 5, 12
"""Radii in cells."""
BOLD = 0.4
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
    mask: Tensor | None = None
    """Its own overlays', once they are known."""


def _tones(rgb: Tensor) -> Tensor:
    """Luma, and red against green: a red bar can be exactly as bright as the grass behind it."""
    return torch.cat([luma(rgb[None])[0], 0.4 * (rgb[:1] - rgb[1:2])])


def gradient_at(view: View, at: Tensor) -> Tensor:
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


def lasting_edges(neighbours: Sequence[Neighbour]) -> Tensor:
    """Those of any three frames in a row that include this one, so that a caption may change."""
    runs = [n.still & n.beyond for n in neighbours if n.beyond is not None]
    if len(neighbours) == 2 or not runs:
        runs.append(neighbours[0].still & neighbours[-1].still)
    return functools.reduce(torch.logical_or, runs)


def _speed(flow: Tensor) -> Tensor:
    return CELL * flow.square().sum(0).sqrt()


@fused
def moving_cells(flows: list[Tensor]) -> Tensor:
    return torch.stack([_speed(flow) for flow in flows]).amin(0) > _MOVING


def flowing_cells(neighbours: Sequence[Neighbour]) -> tuple[Tensor, Tensor] | None:
    """The lasting edges, and the cells that move and have hardly any of those."""
    moving = moving_cells([n.flow for n in neighbours])
    if moving.count_nonzero() < NEAR**2:
        return None
    edges = lasting_edges(neighbours)
    return edges, moving & (masks.cell_means(edges) < 0.15)


class EdgeGroups:
    """The connected groups of some edges of a view, and what their gradients say of each."""

    def __init__(
        self, view: View, edges: Tensor, neighbours: Sequence[Neighbour], gap: int = 2
    ) -> None:
        self.at = x, y = masks.places(edges)
        labels, count = masks.components(masks.dilate(edges, gap))
        labels *= masks.dilate(edges, 2)
        self.label, self.gradient = labels[y, x].long(), gradient_at(view, self.at)
        self.size = self.label.bincount(None, count)
        self.density = self.size / labels.flatten().bincount(None, count)
        own, (across, down) = self.gradient, self.gradient.unflatten(0, (2, -1))
        self.strength = self.mean(own.abs().sum(0))
        changes = [(gradient_at(n.view, self.at) - own).abs().sum(0) for n in neighbours]
        change = torch.stack(changes).amin(0)
        self.exactly_still = self.mean(change) < 0.08 * self.strength
        self.mostly_still = self.mean(change < 0.06 * own.abs().sum(0)) > 0.5
        # Lettering has edges that face every way. One edge or line is mostly scenery.
        one_sided = self.mean(own).abs().sum(0) / self.strength
        doubled = (across * across - down * down).sum(0), 2 * (across * down).sum(0)
        parallel = torch.hypot(*map(self.mean, doubled)) / self.mean(own.square().sum(0))
        self.letter_like = (one_sided < 0.5) & (parallel < 0.9) & (self.density > 0.13)

    def mean(self, values: Tensor) -> Tensor:
        """From a column for each edge to one for each group."""
        totals = torch.zeros(*values.shape[:-1], len(self.size))
        return totals.index_add_(-1, self.label, values.float()) / self.size.clamp(min=1)
