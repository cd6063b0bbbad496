"""Splitting each moving pair into a background, which the network warps, and layers on top."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from slowmo.frame import Frame
from slowmo.model.engine import Engine
from slowmo.render import twos
from slowmo.render.alpha import from_warpable
from slowmo.render.closeup import look_closer
from slowmo.render.layers.letterbox import picture_box
from slowmo.render.layers.movers import find_movers
from slowmo.render.layers.overlay_mask import overlay_mask
from slowmo.render.layers.overlays import Overlay, OverlayLayer, separate, shared_mask
from slowmo.render.layers.sprites import SpriteLayer
from slowmo.render.layers.still_edges import Neighbour, still_edges
from slowmo.render.matching import Match, encode, match, prepare, view_of, without
from slowmo.render.painting import Layers, Paint, in_bars, painter
from slowmo.render.parallel import MATCHING_COST, in_parallel, worker_count
from slowmo.render.shots import Analysis, Span
from slowmo.render.view import View
from slowmo.runtime.windows import Window, peek, windows

_MISSED_EDGES, _UNCOVERED_PIXELS = 30, 100


class _Link(NamedTuple):
    """A pair, and the edges that stand still in it."""

    found: Match
    still: Tensor


class _Side(NamedTuple):
    """One frame of a pair, without its overlays."""

    source: View
    background: View
    neighbours: Sequence[Neighbour] = ()
    overlay: Overlay | None = None


def _link(found: Match) -> _Link:
    return _Link(found, still_edges(found.first.rgb, found.second.rgb))


def _with_planes(view: View, planes: Sequence[Tensor]) -> View:
    frame = view.frame.with_planes(from_warpable(planes, view.frame.form))
    return view_of(frame, view.box, (view.grey.shape[0], view.grey.shape[1]))


def _rematched(engine: Engine, first: View, second: View) -> Match:
    return match(engine, encode(engine, first), encode(engine, second))


def _is_finite(view: View) -> bool:
    return all(plane.isfinite().all() for plane in view.planes if plane.is_floating_point())


def _side(
    view: View, neighbours: Sequence[Neighbour], found: Tensor | None, mask: np.ndarray | None
) -> _Side:
    if (found is None and mask is None) or not neighbours:
        return _Side(view, view, neighbours)
    forced = None if mask is None else torch.from_numpy(mask[view.box.slices()].copy())
    overlay = separate(view, neighbours, found, forced)
    return _Side(view, _with_planes(view, overlay.background), neighbours, overlay)


def _agreeing(own: _Side, other: _Side, still: Tensor, mask: np.ndarray | None) -> _Side:
    """One frame of a pair, separated again if the other's overlays show that it went wrong."""
    if own.overlay is None and other.overlay is None:
        return own
    nothing = torch.zeros_like(still)
    mine, theirs = (side.overlay.mask if side.overlay else nothing for side in (own, other))
    change = (own.source.grey - other.source.grey).abs()
    given, taken = (
        shared_mask(s.overlay, still, change) if s.overlay else nothing for s in (own, other)
    )
    theirs = theirs | given
    # An overlay that was found in only one frame, though both have it, would fade.
    missed = (taken & still & ~mine).count_nonzero() >= _MISSED_EDGES
    # What lies behind a caption that comes or goes is plain to see in the other frame.
    uncovered = (mine & ~theirs).count_nonzero() >= _UNCOVERED_PIXELS
    if not (missed or uncovered):
        return own
    neighbours = [n._replace(mask=theirs) if n.still is still else n for n in own.neighbours]
    return _side(own.source, neighbours, mine | taken, mask)


def _layers(engine: Engine, found: Match, first: _Side, second: _Side) -> Layers:
    if first.background is not found.first or second.background is not found.second:
        found = _rematched(engine, first.background, second.background)
    sprites = closeup = None
    if _is_finite(found.first) and _is_finite(found.second):
        if movers := find_movers(found):
            sprites = SpriteLayer((found.first, found.second), *movers)
            early, late = map(
                _with_planes, (found.first, found.second), sprites.backgrounds, strict=True
            )
            found = without(engine, found, (early, late), sprites.hidden, movers[1])
        closeup = look_closer(engine, found)
    during = first.overlay and OverlayLayer(first.overlay, second.overlay)
    return Layers(found.first.box, found.pair, found.flow, closeup, sprites, during, second.overlay)


def _searched(
    before: Sequence[_Link], after: Sequence[_Link], overlays: bool, mask: np.ndarray | None
) -> _Side:
    """The frame between two runs of pairs, each nearest first."""
    view = after[0].found.first if after else before[0].found.second
    neighbours = []
    for way, links in enumerate((after, before)):
        for found, still in links[:1]:
            other, beyond = (
                found.first if way else found.second,
                links[1].still if links[1:] else None,
            )
            neighbours += [Neighbour(other, found.flow[way], still, beyond)] * _is_finite(other)
    if not (neighbours and _is_finite(view)):
        return _Side(view, view)
    return _side(view, neighbours, overlay_mask(view, neighbours) if overlays else None, mask)


def _layers_alone(
    engine: Engine, found: Match, overlays: bool = True, mask: np.ndarray | None = None
) -> Layers:
    """With no other frames to go by."""
    if not engine.is_ours:
        return Layers(found.first.box, found.pair, found.flow)
    link = _link(found)
    first, second = _searched([], [link], overlays, mask), _searched([link], [], overlays, mask)
    return _layers(
        engine,
        found,
        _agreeing(first, second, link.still, mask),
        _agreeing(second, first, link.still, mask),
    )


def _evened(
    engine: Engine, before: Sequence[_Link], after: Sequence[_Link], analysis: Analysis
) -> View | None:
    """The frame between two runs of pairs, if a figure in it is held while the rest moves."""
    into, out = before[0].found, after[0].found
    earlier, later = (links[1].found if links[1:] else None for links in (before, after))
    if not _is_finite(out.first) or (figure := twos.held_figure(earlier, into, out, later)) is None:
        return None
    across = _layers_alone(
        engine, _rematched(engine, into.first, out.second), analysis.overlays, analysis.mask
    )
    return _with_planes(out.first, twos.redrawn(out, figure, painter(engine, across)(0.5)))


def layered(
    engine: Engine, spans: Iterable[Span], analysis: Analysis
) -> Iterator[tuple[Span, Layers | None]]:
    """Each span with its layers, if it moves."""
    mask = analysis.mask

    def separated(
        window: Window[tuple[Span, _Link | None]],
    ) -> tuple[Span, _Link | None, _Side | None]:
        earlier, (span, own), later = window
        runs = [link for _, link in earlier], [own, *(link for _, link in later)]
        if (nearest := own or next(iter(runs[0]), None)) is None:
            return span, None, None
        before, after = (_unbroken(run, nearest) for run in runs)
        if (
            analysis.repeats
            and before
            and after
            and (view := _evened(engine, before, after, analysis))
        ):
            span = replace(span, frame=view.box.paste(view.frame, span.frame))
            # Its neighbours' overlays are passed on to it, if they have any.
            side = _searched(before, after, False, None)
            return span, own, _side(view, side.neighbours, None, mask)
        return span, own, _searched(before, after, analysis.overlays, mask)

    def composed(
        window: Window[tuple[Span, _Link | None, _Side | None]],
    ) -> tuple[Span, Layers | None]:
        _, (span, link, first), later = window
        if link is None or first is None:
            return span, None
        second = later[0][2] if later else None
        if second is None or second.source.box != first.source.box:
            second = _searched([link], [], analysis.overlays, mask)
        sides = (
            _agreeing(first, second, link.still, mask),
            _agreeing(second, first, link.still, mask),
        )
        return span, _layers(engine, link.found, *sides)

    opening, spans = peek(spans)
    if opening is None or not engine.is_ours:
        return ((span, _layers_alone(engine, span.match) if span.match else None) for span in spans)
    workers = worker_count(engine, opening.frame, MATCHING_COST)
    linked = ((span, _link(span.match) if span.match else None) for span in spans)
    sides = in_parallel(separated, windows(linked, 2, 1), workers)
    return in_parallel(composed, windows(sides, 0, 1), workers)


def _unbroken(run: Sequence[_Link | None], like: _Link) -> list[_Link]:
    """Up to the first pair that doesn't move, or that has other bars."""
    links = []
    for link in run:
        if link is None or link.found.first.box != like.found.first.box:
            break
        links.append(link)
    return links


def between_frames(engine: Engine, first: Frame, second: Frame) -> Paint:
    """From two frames alone, so along straight paths and with no search for cuts."""
    box = picture_box(first) if engine.is_ours else None
    box = box if box == picture_box(second) else None
    found = match(engine, prepare(engine, first, box), prepare(engine, second, box))
    layers = _layers_alone(engine, found)
    return in_bars(painter(engine, layers), layers.box, first, second)
