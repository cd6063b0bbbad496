"""The source as spans from one picture to the next, each with its motion or the reason for none."""

from bisect import bisect
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from slowmo.frame import Frame
from slowmo.model.engine import Engine, Pair
from slowmo.render import cadence, cuts, repeats
from slowmo.render.layers.letterbox import picture_box
from slowmo.render.matching import Match, Prepared, match, prepare
from slowmo.render.parallel import MATCHING_COST, in_parallel, worker_count
from slowmo.render.repeats import ComparedFrame
from slowmo.runtime.windows import Window, peek, windows

_CONTEXT_PICTURES = cadence.REACH + 6
CONTEXT_FRAMES = (_CONTEXT_PICTURES + 2) * (repeats.MOST_REPEATS + 1) + repeats.CADENCE_FRAMES
"""No output frame depends on a source frame further from it than this."""


@dataclass(frozen=True)
class Analysis:
    """What to look for in a source."""

    rate: Fraction
    """The source's usual frames a second."""
    cuts: bool = True
    repeats: bool = True
    loop_points: Collection[Fraction] = ()
    """Times of frames that never start a new shot."""
    cut_times: Collection[Fraction] | None = None
    """Exactly these cuts, each at the nearest frame, in place of those that would be found."""
    overlays: bool = True
    mask: np.ndarray | None = None
    """Bool, of the frames' size: what is always kept still."""
    hold_ends: bool = False
    """Whether a shot's last frame always stands still."""


@dataclass(frozen=True)
class Span:
    """The time from one picture to the next."""

    frame: Frame
    start: Fraction
    end: Fraction
    """These are the frame's own, unless an uneven cadence of repeats was evened out."""
    repeats: tuple[Fraction, ...] = ()
    match: Match | None = None
    """None where nothing moves, in a dissolve, at a cut and at the end."""
    following: Frame | None = None
    """The next picture, unless it is the same or starts another shot."""
    features: cuts.PairFeatures = field(default_factory=cuts.PairFeatures)
    cut: bool = False
    """Whether the next picture starts another shot."""
    last: bool = False

    @property
    def duration(self) -> Fraction:
        return self.end - self.start

    @property
    def pair(self) -> Pair | None:
        return self.match.pair if self.match else None

    @property
    def confidence(self) -> float:
        """From 0 to 1: how well the motion explains the two pictures."""
        if self.match is None:
            return self.features.explained if self.following else 1.0
        return self.match.confidence


class FrameOrigin(NamedTuple):
    """Where an output frame comes from."""

    index: int  # type: ignore[assignment]
    source_time: Fraction
    kind: Literal["source", "new", "held"]
    confidence: float


@dataclass
class Findings:
    """Source times of the first frames of new shots, and of repeated frames."""

    cuts: list[Fraction] = field(default_factory=list)
    repeats: list[Fraction] = field(default_factory=list)
    frames: list[FrameOrigin] | None = None
    """If it is a list, each output frame is added to it."""

    def note(self, span: Span) -> None:
        self.repeats += span.repeats
        if span.cut:
            self.cuts.append(span.frame.end)


_Ready = tuple[ComparedFrame, Prepared | None]


def _skip_to(frames: Iterable[ComparedFrame], start: Fraction) -> Iterator[ComparedFrame]:
    """Skip what is too early to bear on `start`, before it costs any matching."""
    frames = iter(frames)
    context: deque[ComparedFrame] = deque(maxlen=_CONTEXT_PICTURES)
    for current in frames:
        context.append(current)
        if current.frame.end > start:
            break
    while context:
        yield context.popleft()
    yield from frames


def _moved(current: ComparedFrame) -> bool:
    return not (current.faint or current.identical)


def _matched(
    engine: Engine, frames: Iterable[ComparedFrame], find_cuts: bool, crop: bool
) -> Iterator[Span]:
    def prepared(window: Window[ComparedFrame]) -> _Ready:
        before, current, after = window
        needed = (before and _moved(current)) or (after and _moved(after[0]))
        if not needed:
            return current, None
        return current, prepare(engine, current.frame, picture_box(current.frame) if crop else None)

    def spanned(window: Window[_Ready]) -> Span:
        _, (current, first), after = window
        frame = current.frame
        span = Span(frame, frame.time, frame.end, current.repeats, last=not after)
        if not after or after[0][0].identical:
            return span
        following, second = after[0]
        span = replace(span, following=following.frame)
        if following.faint:
            return span
        assert first and second
        if first.view.box != second.view.box:
            first, second = prepare(engine, frame), prepare(engine, following.frame)
        found, features = match(engine, first, second), span.features
        if find_cuts:
            early, late = (cuts.thumbnail_of(view.rgb) for view in (found.first, found.second))
            features = cuts.measure_pair(early, late, found.flow)
        return replace(span, match=found, features=features)

    opening, frames = peek(frames)
    workers = worker_count(engine, opening.frame, MATCHING_COST) if opening else 1
    ready = in_parallel(prepared, windows(frames, 1), workers)
    yield from in_parallel(spanned, windows(ready, 0, 1), workers)


def _with_cuts(spans: Iterable[Span], analysis: Analysis) -> Iterator[Span]:
    listed = sorted(analysis.cut_times or ())
    for before, span, after in windows(spans, 1):
        earlier, later = (
            next((s.features for s in x if not s.last), None) for x in (before, after)
        )
        transition = cuts.classify(earlier, span.features, later)
        if analysis.cut_times is not None and not span.last:
            nearest = span.frame.time + span.duration / 2, span.end + after[0].duration / 2
            if bisect(listed, nearest[0]) < bisect(listed, nearest[1]):
                transition = cuts.Transition.CUT
            elif transition is cuts.Transition.CUT:
                transition = cuts.Transition.MOTION
        if transition is cuts.Transition.DISSOLVE:
            span = replace(span, match=None)
        elif transition is cuts.Transition.CUT and span.end not in analysis.loop_points:
            span = replace(span, match=None, following=None, cut=True)
        yield span


def _with_even_cadence(spans: Iterable[Span]) -> Iterator[Span]:
    waiting: deque[Span] = deque()  # Apart from the window, which would hold past spans' pixels.

    def measured(span: Span) -> cadence.Interval:
        waiting.append(span)
        distance = None if span.match is None else float(span.match.flow.abs().mean())
        return cadence.Interval(span.duration, distance, bool(span.repeats))

    shift = Fraction(0)
    for before, interval, after in windows(map(measured, spans), cadence.REACH):
        previous, shift = shift, cadence.shift([interval, *before][: cadence.REACH], after)
        span = waiting.popleft()
        yield replace(span, start=span.start + previous, end=span.end + shift)


def spans(
    engine: Engine,
    frames: Iterable[Frame],
    analysis: Analysis,
    start: Fraction = Fraction(0),
    crop: bool = False,
) -> Iterator[Span]:
    """Spans from a little before `start`. Those from `start` on are the same whatever it is.

    With `crop`, pairs hold only the picture inside any black bars.
    """
    distinct = repeats.distinct_frames(frames, analysis.rate, analysis.repeats)
    found = _matched(engine, _skip_to(distinct, start), analysis.cuts, crop)
    if analysis.cuts or analysis.cut_times:
        found = _with_cuts(found, analysis)
    return _with_even_cadence(found) if analysis.repeats else found


def analyse(engine: Engine, frames: Iterable[Frame], analysis: Analysis) -> Findings:
    """Find cuts and repeats without making any frames."""
    findings = Findings()
    for span in spans(engine, frames, analysis, crop=engine.is_ours):
        findings.note(span)
    return findings
