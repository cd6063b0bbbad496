"""Captions, logos and game displays: edges that stand still while the picture moves past them.

An overlay dims what lies behind it by its transmittance and adds its own light. So a new frame
differs from a source frame there by the transmittance times the change in the background.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.ops.warp import resize
from slowmo.model.slowmonet.blocks import CELL
from slowmo.render.layers import masks
from slowmo.render.view import View

EDGE = 0.07
STEADY = 0.4
"""A still edge's gradient changes by less than this share of itself."""
_MOVING = 1.2
"""Pixels of the view for each pair."""
_SURROUNDINGS, _MOSTLY = 10, 0.7
"""A radius in cells, and how much of it must move for the background to count as moving."""
_FEWEST_VOTES, _VOTE_SHARE = 16, 0.4
_NOISE = 3 / 255


class Neighbour(NamedTuple):
    """A frame next to the one in which overlays are sought."""

    view: View
    flow: Tensor
    """2 x h x w: to it, in cells."""
    still: Tensor
    """The edges that both frames have in the same place."""
    beyond: Tensor | None
    """Those that it shares with the frame on its other side."""


class Overlay(NamedTuple):
    mask: Tensor
    """At the view's size."""
    planes: list[Tensor]
    """The frame's own."""
    background: list[Tensor]
    transmittance: Tensor
    """At the first plane's size; 1 outside the mask."""
    scale: float


def _gradient(grey: Tensor) -> Tensor:
    gradient = grey.new_zeros(2, *grey.shape)
    torch.sub(grey[:, 1:], grey[:, :-1], out=gradient[0, :, :-1])
    torch.sub(grey[1:], grey[:-1], out=gradient[1, :-1])
    return gradient


def still_edges(first: View, second: View) -> Tensor:
    """Where both frames have much the same strong gradient."""
    total, change = (
        _gradient(g).abs_().sum(0) for g in (first.grey + second.grey, first.grey - second.grey)
    )
    return (total > 2 * EDGE) & (change.mul_(2 / STEADY) < total)


def _lasting_edges(neighbours: Sequence[Neighbour]) -> Tensor:
    """Those of any three frames in a row that include this one, so that a caption may change."""
    runs = [n.still & n.beyond for n in neighbours if n.beyond is not None]
    if len(neighbours) == 2 or not runs:
        runs.append(neighbours[0].still & neighbours[-1].still)
    return torch.stack(runs).any(0)


def _cells(mask: Tensor) -> Tensor:
    return F.avg_pool2d(mask[None].float(), CELL)[0] > 0


def _speed(flow: Tensor) -> Tensor:
    return CELL * flow.square().sum(0).sqrt()


def _find(view: View, neighbours: Sequence[Neighbour]) -> Tensor | None:
    """The still edges that the motion around them should have carried away."""
    moving = torch.stack([_speed(n.flow) for n in neighbours]).amin(0) > _MOVING
    if not moving.any():
        return None
    edges = _lasting_edges(neighbours)
    clear = ~masks.dilate(_cells(edges), 1)
    busy, known = masks.box_blur(torch.stack([moving & clear, clear]).float(), _SURROUNDINGS)
    passed = moving | (busy > _MOSTLY * known)
    edges &= passed.repeat_interleave(CELL, 0).repeat_interleave(CELL, 1)
    x, y = at = masks.places(edges)
    if len(x) < _FEWEST_VOTES:
        return None
    own, votes = _gradient(view.grey)[:, y, x], torch.ones_like(x, dtype=torch.bool)
    for neighbour in neighbours:
        flow = masks.inpaint(neighbour.flow, moving & clear)
        there = at + masks.sample_flow(flow, at, edges.shape)
        moved = masks.sample(_gradient(neighbour.view.grey), there, edges.shape)
        votes &= (moved - own).abs().sum(0) > 0.6 * own.abs().sum(0)
    if votes.sum() < _FEWEST_VOTES:
        return None
    labels, count = masks.components(masks.dilate(edges, 2))
    size, voted = (torch.bincount(labels[y, x], w, count) for w in (None, votes.float()))
    accepted = (voted >= _FEWEST_VOTES) & (voted >= _VOTE_SHARE * size)
    return edges & accepted[labels] if accepted.any() else None


def _filled(edges: Tensor, view: View, neighbours: Sequence[Neighbour]) -> Tensor:
    """Strokes from their outlines, and whatever else those enclose that doesn't change."""
    mask = masks.erode(masks.dilate(edges, 4), 3)
    change = torch.stack([(view.grey - n.view.grey).abs() for n in neighbours]).amin(0)
    labels, count = masks.components(~mask)
    size, changed = (
        torch.bincount(labels.flatten(), w, count)
        for w in (None, (change > 2 * _NOISE).flatten().float())
    )
    return mask | ((changed < 0.05 * size) & (size < mask.numel() / 10))[labels]


def _transmittance(
    view: View,
    background: Tensor,
    mask: Tensor,
    flows: Sequence[Tensor],
    neighbours: Sequence[Neighbour],
    edges: Tensor,
) -> Tensor:
    """How much of the background's change from frame to frame shows in each pixel."""
    size, own = background.shape, view.planes[0]
    x, y = at = masks.places(masks.scaled(mask, size))
    shown, behind = [own.float()[y, x]], [background[y, x]]
    for neighbour, flow in zip(neighbours, flows, strict=True):
        kept, total = masks.box_blur(
            F.avg_pool2d(torch.stack([edges & neighbour.still, edges]).float(), CELL), 4
        )
        same = masks.sample((kept >= 0.6 * total)[None], at, size)[0] > 0.5
        passing = masks.sample(background[None], at - masks.sample_flow(flow, at, size), size)[0]
        shown.append(neighbour.view.planes[0].float()[y, x].where(same, shown[0]))
        behind.append(passing.where(same, behind[0]))
    seen, true = (torch.stack(each) - torch.stack(each).mean(0) for each in (shown, behind))
    noise = (_NOISE * view.scale) ** 2
    transmittance = torch.ones(size)
    transmittance[y, x] = ((seen * true).sum(0) / (true.square().sum(0) + noise)).clamp(0, 1)
    return transmittance


def find_overlay(
    view: View, neighbours: Sequence[Neighbour], search: bool, forced: Tensor | None
) -> Overlay | None:
    """`forced` is at the first plane's size, and is opaque whatever the frames show."""
    edges = _find(view, neighbours) if search else None
    if edges is None and forced is None:
        return None
    mask = (
        torch.zeros_like(neighbours[0].still) if edges is None else _filled(edges, view, neighbours)
    )
    if forced is not None:
        mask |= masks.scaled(forced, mask.shape)
    # A neighbour's caption may be another one, which hides other pixels.
    near = masks.dilate(mask, 12)
    hidden = [
        mask | (masks.dilate(n.still & n.beyond, 3) & near) if n.beyond is not None else mask
        for n in neighbours
    ]
    flows = [
        masks.inpaint(n.flow, ~masks.dilate(_cells(h), 2))
        for n, h in zip(neighbours, hidden, strict=True)
    ]
    donors = map(masks.Donor, (n.view.planes for n in neighbours), flows, hidden)
    background = masks.remove(view.planes, mask, donors)
    transmittance = _transmittance(
        view, background[0], mask, flows, neighbours, mask & False if edges is None else edges
    )
    if forced is not None:
        transmittance[forced] = 0
    return Overlay(mask, view.planes, background, transmittance, view.scale)


class _Pixels(NamedTuple):
    """An overlay's, in one plane. A new value is `light` + `transmittance` x the background."""

    index: Tensor
    transmittance: Tensor
    light: Tensor


def _pixels(overlay: Overlay, plane: int, index: Tensor) -> _Pixels:
    shown, behind = overlay.planes[plane], overlay.background[plane]
    transmittance = resize(overlay.transmittance[None, None], shown.shape).flatten()[index]
    return _Pixels(
        index,
        transmittance,
        shown.float().flatten()[index] - transmittance * behind.flatten()[index],
    )


class OverlayLayer:
    """The overlays of a pair's first frame, which last until its second frame."""

    def __init__(self, first: Overlay, second: Overlay | None = None) -> None:
        self._planes = []
        for plane, shown in enumerate(first.planes):
            index = masks.scaled(first.mask, shown.shape).flatten().nonzero()[:, 0]
            start = end = _pixels(first, plane, index)
            if second is not None:
                later = _pixels(second, plane, index)
                if plane == 0:
                    same = self._same(first, second, start, later)
                keep = resize(same[None, None], shown.shape).flatten()[index] < 0.5
                end = _Pixels(
                    index, *(a.where(keep, b) for a, b in zip(start[1:], later[1:], strict=True))
                )
            self._planes.append((start, end))

    @staticmethod
    def _same(first: Overlay, second: Overlay, start: _Pixels, later: _Pixels) -> Tensor:
        """On a coarse grid: whether the second frame has the same overlay, and so may be mixed in."""
        opaque = (start.transmittance < 0.3) | (later.transmittance < 0.3)
        change = (first.planes[0].float() - second.planes[0].float()).flatten()[start.index].abs()
        counts = torch.zeros(2, *first.transmittance.shape)
        counts.flatten(1)[:, start.index] = torch.stack(
            [opaque & (change > 0.2 * first.scale), opaque]
        ).float()
        changed, total = masks.box_blur(F.adaptive_avg_pool2d(counts, _cells(first.mask).shape), 4)
        return (changed <= 0.15 * total).float()

    def draw(self, planes: Sequence[Tensor], t: float) -> None:
        for plane, (start, end) in zip(planes, self._planes, strict=True):
            transmittance, light = (
                a.lerp(b, min(t, 1)) for a, b in zip(start[1:], end[1:], strict=True)
            )
            pixels = plane.view(-1)
            masks.store(
                pixels, start.index, light + transmittance * masks.load(pixels, start.index)
            )
