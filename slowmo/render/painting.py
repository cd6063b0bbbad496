"""A new frame's planes from a pair's layers, back to front."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.frame import Frame
from slowmo.model.engine import Engine, Pair
from slowmo.model.slowmonet.blocks import CELL
from slowmo.render import missing
from slowmo.render.alpha import warpable
from slowmo.render.closeup import CloseUp
from slowmo.render.layers.overlays import Overlay, OverlayLayer
from slowmo.render.layers.sprites import SpriteLayer
from slowmo.render.view import Box

Paint = Callable[[float], list[Tensor]]
"""From a time to its planes: 0 is the pair's first frame, and 1 its second."""

_TEARING = 2.5 / CELL
"""Neighbouring cells that move apart by more than this would open a gap."""
_MOST_UNCOVERED = 0.07
"""Of the picture's side: what comes into view there has to be made up from the edge."""


class Layers(NamedTuple):
    box: Box
    """The picture inside any black bars."""
    background: Pair
    flow: Tensor
    """The background's, on the CPU."""
    closeup: CloseUp | None = None
    sprites: SpriteLayer | None = None
    overlay: OverlayLayer | None = None
    last_overlay: Overlay | None = None
    """The second frame's."""

    @property
    def can_extrapolate(self) -> bool:
        """Whether the motion is small and smooth enough to carry on with no frame to aim for."""
        flow = self.flow[1]
        steps = torch.cat(
            [flow[:, 1:-1, 1:-1].diff(dim=axis).abs().amax(0).flatten() for axis in (1, 2)]
        )
        smooth = (steps > _TEARING).sum() <= len(steps) // 2000
        return bool(smooth and flow.abs().amax((1, 2)).le(_MOST_UNCOVERED * max(flow.shape)).all())


class Neighbour(NamedTuple):
    layers: Layers
    duration: float
    """Over that of the pair it adjoins."""


def _painted(engine: Engine, pair: Pair, sides: Sequence[tuple[Pair | None, float]]) -> Paint:
    (before, before_span), (after, after_span) = sides
    return missing.painter(engine, engine.plan(pair, before, after, before_span, after_span))


def in_bars(paint: Paint, box: Box, first: Frame, second: Frame) -> Paint:
    """For whole frames, of which `paint` makes the picture in `box`."""
    whole = Box(0, first.height, 0, first.width)
    if box == whole:
        return paint

    def framed(t: float) -> list[Tensor]:
        planes = []
        for bars, picture in zip(warpable(first if t < 1 else second), paint(t), strict=True):
            planes.append(bars.to(picture.dtype, copy=True))
            planes[-1][box.slices(bars.shape, whole)] = picture
        return planes

    return framed


def painter(
    engine: Engine,
    layers: Layers,
    before: Neighbour | None = None,
    after: Neighbour | None = None,
) -> Paint:
    """Along paths that the neighbouring pairs bend. Past 1, the last motion carries on."""
    sides = [
        (n.layers.background, n.duration) if n and n.layers.box == layers.box else (None, 1.0)
        for n in (before, after)
    ]
    background, closeup = _painted(engine, layers.background, sides), layers.closeup
    closer = closeup and _painted(
        engine, closeup.pair, [(pair and closeup.cropped(pair), span) for pair, span in sides]
    )

    @torch.inference_mode()
    def paint(t: float) -> list[Tensor]:
        planes, overlay = background(t), layers.overlay
        if t > 1:
            overlay = layers.last_overlay and OverlayLayer(layers.last_overlay)
        elif closeup and closer:
            closeup.draw(planes, closer(t))
        if layers.sprites:
            layers.sprites.draw(planes, t)
        if overlay:
            overlay.draw(planes, t)
        return planes

    return paint
