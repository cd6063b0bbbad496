"""The source as spans from one picture to the next, each with its motion or the reason for none."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from torch import Tensor

from slowmo.frame import Frame, PixelFormat
from slowmo.model.engine import EncodedFrame, Engine, Pair
from slowmo.model.ops.planes import SampleRange
from slowmo.render import cadence, cuts, repeats
from slowmo.render.alpha import warpable
from slowmo.render.parallel import MATCHING_COST, in_parallel, worker_count
from slowmo.render.repeats import ComparedFrame
from slowmo.render.view import rgb_view
from slowmo.runtime.windows import Window, peek, windows

_CONTEXT_PICTURES = cadence.REACH + 4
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


@dataclass(frozen=True)
class Span:
    """The time from one picture to the next."""

    frame: Frame
    start: Fraction
    end: Fraction
    """These are the frame's own, unless an uneven cadence of repeats was evened out."""
    repeats: tuple[Fraction, ...] = ()
    pair: Pair | None = None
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


@dataclass
class Findings:
    """Source times of the first frames of new shots, and of repeated frames."""

    cuts: list[Fraction] = field(default_factory=list)
    repeats: list[Fraction] = field(default_factory=list)

    def note(self, span: Span) -> None:
        self.repeats += span.repeats
        if span.cut:
            self.cuts.append(span.frame.end)


class Prepared(NamedTuple):
    still: EncodedFrame
    thumbnail: Tensor


_Ready = tuple[ComparedFrame, Prepared | None]


def sample_range(form: PixelFormat) -> SampleRange:
    return SampleRange(form.peak, form.family == "rgb" and not form.alpha)


def prepare(engine: Engine, frame: Frame) -> Prepared:
    view = rgb_view(frame, engine.view_size(frame.height, frame.width))
    # An enlarged picture is smooth, and so would fit another shot by chance.
    thumbnail = cuts.thumbnail_of(rgb_view(frame) if view.shape[2] > frame.width else view)
    return Prepared(engine.prepare(warpable(frame), view, sample_range(frame.form)), thumbnail)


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


def _matched(engine: Engine, frames: Iterable[ComparedFrame], find_cuts: bool) -> Iterator[Span]:
    def prepared(window: Window[ComparedFrame]) -> _Ready:
        before, current, after = window
        needed = (before and _moved(current)) or (after and _moved(after[0]))
        return current, prepare(engine, current.frame) if needed else None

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
        pair, features = engine.match(first.still, second.still), span.features
        if find_cuts:
            features = cuts.measure_pair(first.thumbnail, second.thumbnail, pair.flow)
        return replace(span, pair=pair, features=features)

    opening, frames = peek(frames)
    workers = worker_count(engine, opening.frame, MATCHING_COST) if opening else 1
    ready = in_parallel(prepared, windows(frames, 1), workers)
    yield from in_parallel(spanned, windows(ready, 1), workers)


def _with_cuts(spans: Iterable[Span], loop_points: Collection[Fraction]) -> Iterator[Span]:
    for before, span, after in windows(spans, 1):
        earlier, later = (
            next((s.features for s in x if not s.last), None) for x in (before, after)
        )
        transition = cuts.classify(earlier, span.features, later)
        if transition is cuts.Transition.DISSOLVE:
            span = replace(span, pair=None)
        elif transition is cuts.Transition.CUT and span.end not in loop_points:
            span = replace(span, pair=None, following=None, cut=True)
        yield span


def _with_even_cadence(spans: Iterable[Span]) -> Iterator[Span]:
    waiting: deque[Span] = deque()  # Apart from the window, which would hold past spans' pixels.

    def measured(span: Span) -> cadence.Interval:
        waiting.append(span)
        distance = None if span.pair is None else float(span.pair.flow.abs().mean())
        return cadence.Interval(span.duration, distance, bool(span.repeats))

    shift = Fraction(0)
    for before, interval, after in windows(map(measured, spans), cadence.REACH):
        previous, shift = shift, cadence.shift([interval, *before][: cadence.REACH], after)
        span = waiting.popleft()
        yield replace(span, start=span.start + previous, end=span.end + shift)


def spans(
    engine: Engine, frames: Iterable[Frame], analysis: Analysis, start: Fraction = Fraction(0)
) -> Iterator[Span]:
    """Spans from a little before `start`. Those from `start` on are the same whatever it is."""
    distinct = repeats.distinct_frames(frames, analysis.rate, analysis.repeats)
    found = _matched(engine, _skip_to(distinct, start), analysis.cuts)
    if analysis.cuts:
        found = _with_cuts(found, analysis.loop_points)
    return _with_even_cadence(found) if analysis.repeats else found


def analyse(engine: Engine, frames: Iterable[Frame], analysis: Analysis) -> Findings:
    """Find cuts and repeats without making any frames."""
    findings = Findings()
    for span in spans(engine, frames, analysis):
        findings.note(span)
    return findings
