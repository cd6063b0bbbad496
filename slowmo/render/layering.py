"""Splitting each moving pair into a background, which the network warps, and layers on top."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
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
from slowmo.render.layers.overlays import (
    Neighbour,
    Overlay,
    OverlayLayer,
    find_overlay,
    still_edges,
)
from slowmo.render.layers.sprites import find_sprites
from slowmo.render.matching import Match, encode, match, prepare, view_of
from slowmo.render.painting import Layers, Paint, painter
from slowmo.render.parallel import MATCHING_COST, in_parallel, worker_count
from slowmo.render.shots import Analysis, Span
from slowmo.render.view import View
from slowmo.runtime.windows import Window, peek, windows


class _Side(NamedTuple):
    """One frame of a pair, ready to be matched again if it was changed."""

    view: View
    overlay: Overlay | None = None
    redrawn: bool = False


class _Linked(NamedTuple):
    span: Span
    still: Tensor | None
    """The edges that stand still in its pair."""


def _with_planes(view: View, planes: Sequence[Tensor]) -> View:
    frame = view.frame.with_planes(from_warpable(planes, view.frame.form))
    return view_of(frame, view.box, (view.grey.shape[0], view.grey.shape[1]))


def _rematched(engine: Engine, first: View, second: View) -> Match:
    return match(engine, encode(engine, first), encode(engine, second))


def _is_finite(view: View) -> bool:
    return all(plane.isfinite().all() for plane in view.planes if plane.is_floating_point())


def _without_overlay(
    view: View, neighbours: Sequence[Neighbour], search: bool, mask: np.ndarray | None
) -> _Side:
    forced = None if mask is None else torch.from_numpy(mask[view.box.slices()].copy())
    overlay = find_overlay(view, neighbours, search, forced) if _is_finite(view) else None
    return _Side(view if overlay is None else _with_planes(view, overlay.background), overlay)


def _layers(engine: Engine, found: Match, first: _Side, second: _Side) -> Layers:
    if first.view is not found.first or second.view is not found.second:
        found = _rematched(engine, first.view, second.view)
    sprites = closeup = None
    if _is_finite(found.first) and _is_finite(found.second):
        if sprites := find_sprites(engine, found):
            views = map(_with_planes, (found.first, found.second), sprites.backgrounds)
            found = _rematched(engine, *views)
        closeup = look_closer(engine, found)
    during = first.overlay and OverlayLayer(first.overlay, second.overlay)
    return Layers(found.first.box, found.pair, found.flow, closeup, sprites, during, second.overlay)


def layers_of_pair(engine: Engine, found: Match) -> Layers:
    """With no other frames to go by."""
    if not engine.is_ours:
        return Layers(found.first.box, found.pair, found.flow)
    still, views = still_edges(found.first, found.second), (found.first, found.second)
    first, second = (
        _without_overlay(
            views[n], [Neighbour(views[1 - n], found.flow[n], still, None)], True, None
        )
        for n in range(2)
    )
    return _layers(engine, found, first, second)


def _side(engine: Engine, analysis: Analysis, sides: Sequence[Sequence[_Linked]]) -> _Side | None:
    """The frame between two runs of pairs, each nearest first."""
    before, after = ([link.span.match for link in side if link.span.match] for side in sides)
    if not (before or after):
        return None
    view = after[0].first if after else before[0].second
    if analysis.repeats and before and after and _is_finite(view):
        earlier, later = (next(iter(side[1:]), None) for side in (before, after))
        if (figure := twos.held_figure(earlier, before[0], after[0], later)) is not None:
            planes = twos.redrawn(engine, before[0], after[0], figure)
            return _Side(_with_planes(view, planes), redrawn=True)
    neighbours = [
        Neighbour(
            (found[0].second, found[0].first)[way],
            found[0].flow[way],
            *[link.still for link in links],
            *[None] * (2 - len(links)),
        )
        for way, found, links in ((0, after, sides[1]), (1, before, sides[0]))
        if found
    ]
    return _without_overlay(view, neighbours, analysis.overlays, analysis.mask)


def layered(
    engine: Engine, spans: Iterable[Span], analysis: Analysis
) -> Iterator[tuple[Span, Layers | None]]:
    """Each span with its layers, if it moves."""

    def linked(span: Span) -> _Linked:
        return _Linked(span, span.match and still_edges(span.match.first, span.match.second))

    def separated(window: Window[_Linked]) -> tuple[Span, _Side | None]:
        before, own, after = window
        box = next(
            (link.span.match.first.box for link in (own, *before[:1]) if link.span.match), None
        )
        sides = [
            list(takewhile(lambda link: link.span.match and link.span.match.first.box == box, side))
            for side in (before, [own, *after[:1]])
        ]
        return own.span, _side(engine, analysis, sides)

    def composed(window: Window[tuple[Span, _Side | None]]) -> tuple[Span, Layers | None]:
        _, (span, first), after = window
        if span.match is None or first is None:
            return span, None
        second = after[0][1] if after else None
        if second is None or second.view.box != first.view.box:
            second = _Side(span.match.second)
        layers = _layers(engine, span.match, first, second)
        frame = first.view.box.paste(first.view.frame, span.frame) if first.redrawn else span.frame
        return replace(span, frame=frame), layers

    opening, spans = peek(spans)
    if opening is None or not engine.is_ours:
        return ((span, span.match and layers_of_pair(engine, span.match)) for span in spans)
    workers = worker_count(engine, opening.frame, MATCHING_COST)
    sides = in_parallel(separated, windows(map(linked, spans), 2, 1), workers)
    return in_parallel(composed, windows(sides, 0, 1), workers)


def between_frames(engine: Engine, first: Frame, second: Frame) -> Paint:
    """From two frames alone, so along straight paths and with no search for cuts."""
    box = picture_box(first) if engine.is_ours else None
    box = box if box == picture_box(second) else None
    found = match(engine, prepare(engine, first, box), prepare(engine, second, box))
    return painter(engine, layers_of_pair(engine, found), (first, second))
