"""Taking captions, logos and game displays off a frame, and putting them on new ones.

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
from slowmo.render.layers.still_edges import NOISE, Neighbour, lasting_edges
from slowmo.render.view import View

_REPLACED = 0.35
"""A change of luma that a scene behind a logo seldom makes."""


class Overlay(NamedTuple):
    mask: Tensor
    edges: Tensor
    """The lasting ones. Both are at the view's size."""
    planes: list[Tensor]
    """The frame's own."""
    background: list[Tensor]
    transmittance: Tensor
    """At the first plane's size; 1 outside the mask."""
    scale: float


def _kept_cells(edges: Tensor, still: Tensor) -> Tensor:
    """Where another frame has the same overlay: most of its edges are `still`."""
    kept, total = masks.box_blur(F.avg_pool2d(torch.stack([edges & still, edges]).float(), CELL), 4)
    return kept >= 0.6 * total


def shared_mask(overlay: Overlay, still: Tensor, change: Tensor) -> Tensor:
    """The part of a frame's mask that the other frame of its pair has too."""
    edges, (labels, count) = overlay.edges, masks.components(masks.dilate(overlay.mask, 4))
    kept, replaced, total = (
        labels[each].bincount(None, count)
        for each in (edges & still, edges & (change > _REPLACED), edges)
    )
    # A translucent logo loses edges here and there, so each overlay is also judged whole.
    whole = ((kept >= 0.35 * total) & (replaced <= 0.1 * total))[labels]
    return overlay.mask & (whole | masks.from_cells(_kept_cells(edges, still)))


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
        same = masks.sample(_kept_cells(edges, neighbour.still)[None], at, size)[0] > 0.5
        passing = masks.sample(background[None], at - masks.sample_flow(flow, at, size), size)[0]
        shown.append(neighbour.view.planes[0].float()[y, x].where(same, shown[0]))
        behind.append(passing.where(same, behind[0]))
    seen, true = (torch.stack(each) - torch.stack(each).mean(0) for each in (shown, behind))
    noise = (NOISE * view.scale) ** 2
    transmittance = torch.ones(size)
    transmittance[y, x] = ((seen * true).sum(0) / (true.square().sum(0) + noise)).clamp(0, 1)
    return transmittance


def _hidden(mask: Tensor, neighbour: Neighbour) -> Tensor:
    """What a neighbour's overlays hide. Unless that is known, they are taken to be this frame's."""
    if neighbour.mask is not None:
        return neighbour.mask
    if neighbour.beyond is None:
        return mask
    near = masks.from_cells(masks.dilate(masks.to_cells(mask), 3))
    return mask | (masks.dilate(neighbour.still & neighbour.beyond, 3) & near)


def separate(
    view: View, neighbours: Sequence[Neighbour], found: Tensor | None, forced: Tensor | None
) -> Overlay:
    """`forced` is at the first plane's size, and is opaque whatever the frames show."""
    mask = torch.zeros_like(view.grey, dtype=torch.bool) if found is None else found
    edges = mask & lasting_edges(neighbours)
    if forced is not None:
        mask = mask | masks.scaled(forced, mask.shape)
    hidden = [_hidden(mask, n) for n in neighbours]
    flows = [
        masks.inpaint(n.flow, ~masks.dilate(masks.to_cells(mask | h), 2))
        for n, h in zip(neighbours, hidden, strict=True)
    ]
    donors = map(masks.Donor, (n.view.planes for n in neighbours), flows, hidden, strict=True)
    background = masks.remove(view.planes, mask, donors)
    transmittance = _transmittance(view, background[0], mask, flows, neighbours, edges)
    if forced is not None:
        transmittance[forced] = 0
    return Overlay(mask, edges, view.planes, background, transmittance, view.scale)


class _Pixels(NamedTuple):
    """An overlay's, in one plane. A new value is `light` + `transmittance` x the background."""

    offsets: Tensor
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
        """By cell: whether the second frame has the same overlay, and so may be mixed in."""
        opaque = (start.transmittance < 0.3) | (later.transmittance < 0.3)
        change = (first.planes[0].float() - second.planes[0].float()).flatten()[start.offsets].abs()
        counts = torch.zeros(2, *first.transmittance.shape)
        counts.flatten(1)[:, start.offsets] = torch.stack(
            [opaque & (change > 0.2 * first.scale), opaque]
        ).float()
        changed, total = masks.box_blur(
            F.adaptive_avg_pool2d(counts, (len(first.mask) // CELL, first.mask.shape[1] // CELL)), 4
        )
        return (changed <= 0.15 * total).float()

    def draw(self, planes: Sequence[Tensor], t: float) -> None:
        for plane, (start, end) in zip(planes, self._planes, strict=True):
            transmittance, light = (
                a.lerp(b, min(t, 1)) for a, b in zip(start[1:], end[1:], strict=True)
            )
            pixels, offsets = plane.view(-1), start.offsets.numpy()
            masks.store(pixels, offsets, light + transmittance * masks.load(pixels, offsets))
