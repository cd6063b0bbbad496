"""Output frames from source frames. No files, and only a bounded window of the source is held."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import groupby
from typing import NamedTuple

from torch import Tensor

from slowmo.frame import Frame
from slowmo.model.engine import Engine
from slowmo.render.alpha import restored, warpable
from slowmo.render.memory import trimming
from slowmo.render.missing import painter
from slowmo.render.parallel import in_parallel, worker_count
from slowmo.render.shots import Analysis, Findings, Span, spans
from slowmo.runtime.windows import peek, windows
from slowmo.timeline import Schedule

_LONGEST_CARRY = Fraction(8, 5)
"""A shot's last picture that lasts more than this many of its steps is a hold, and stays still."""


class _Moment(NamedTuple):
    frame_index: int
    source_time: Fraction


class _Exposure(NamedTuple):
    frame_index: int
    shot: int
    source: Frame
    planes: Sequence[Tensor] | None
    """None shows the source frame as it is."""


_Work = Callable[[], Sequence[Tensor]]
_Order = tuple[_Exposure, _Work | None]


def _faded(ends: Sequence[tuple[Tensor, Tensor]], t: float) -> Sequence[Tensor]:
    return [a.float().lerp(b.float(), t) for a, b in ends]


def _synthesis(
    engine: Engine, before: Span | None, span: Span, after: Span | None, times: list[Fraction]
) -> Iterator[_Work | None]:
    """What makes the planes at each time in a span; None where its own frame is the answer."""
    elapsed = [time - span.start for time in times if time > span.start]
    yield from [None] * (len(times) - len(elapsed))
    if not elapsed:
        return
    if span.pair is not None:
        pairs = [n.pair if n else None for n in (before, after)]
        lengths = [float(n.duration / span.duration) if n else 1.0 for n in (before, after)]
        plan = engine.plan(span.pair, pairs[0], pairs[1], lengths[0], lengths[1])
        paint = painter(engine, plan)
        for time in elapsed:
            yield partial(paint, float(time / span.duration))
    elif span.following is not None:
        ends = list(zip(warpable(span.frame), warpable(span.following), strict=True))
        for time in elapsed:
            yield partial(_faded, ends, float(time / span.duration))
    elif (
        (span.cut or span.last)
        and before is not None
        and before.pair is not None
        and span.duration <= _LONGEST_CARRY * before.duration
    ):
        onward = [1 + float(min(time, span.duration) / before.duration) for time in elapsed]
        paint = painter(engine, before.pair)
        yield from (partial(paint, t) for t in onward)
    else:
        yield from [None] * len(elapsed)


def _orders(
    engine: Engine,
    source: Iterable[Span],
    schedule: Schedule,
    indices: Iterator[int],
    findings: Findings,
) -> Iterator[_Order]:
    moments = (_Moment(index, time) for index in indices for time in schedule.moments(index))
    moment = next(moments, None)
    shot, begun = 0, False
    for before, span, after in windows(source, 1):
        due = []
        total = schedule.frames_until(span.end) if span.last else 0
        while moment and (
            moment.frame_index < total if span.last else moment.source_time < span.end
        ):
            due.append(moment)
            moment = next(moments, None)
        begun = begun or bool(due)
        if begun:
            findings.note(span)
        times = [time for _, time in due]
        made = _synthesis(engine, next(iter(before), None), span, next(iter(after), None), times)
        for (index, _), work in zip(due, made, strict=True):
            yield _Exposure(index, shot, span.frame, None), work
        if moment is None:
            return
        shot += span.cut


def _exposed(order: _Order) -> _Exposure:
    exposure, work = order
    return exposure._replace(planes=work()) if work else exposure


def _as_frame(exposure: _Exposure) -> Frame:
    source, planes = exposure.source, exposure.planes
    return source.with_planes(restored(planes, source.form)) if planes else source


def _developed(exposures: Iterator[_Exposure], count: int) -> Frame:
    """One frame's exposures averaged, leaving out any from another shot than the middle one's."""
    if count == 1:
        return _as_frame(next(exposures))
    seen = 0
    for _, shot in groupby(exposures, lambda exposure: exposure.shot):
        total: list[Tensor] = []
        for added, exposure in enumerate(shot, 1):
            planes = [plane.float() for plane in exposure.planes or warpable(exposure.source)]
            total = [a.lerp(b, 1 / added) for a, b in zip(total or planes, planes, strict=True)]
        seen += added
        if seen > count // 2:
            break
    return _as_frame(exposure._replace(planes=total))


def render(
    engine: Engine,
    frames: Iterable[Frame],
    schedule: Schedule,
    analysis: Analysis,
    findings: Findings | None = None,
    first: int = 0,
    stop: int | None = None,
) -> Iterator[Frame]:
    """The schedule's frames numbered from `first` up to `stop`, timed on the output's clock.

    They are the same for any `first`, if `frames` starts at the clip's start or at least
    `shots.CONTEXT_FRAMES` before them. Cuts and repeats are added to `findings` on the way.
    """
    source = spans(engine, frames, analysis, schedule.moments(first)[0])
    indices = schedule.indices(first, stop)
    opening, orders = peek(_orders(engine, source, schedule, indices, findings or Findings()))
    workers = worker_count(engine, opening[0].source) if opening else 1
    exposures = trimming(in_parallel(_exposed, orders, workers))
    for index, group in groupby(exposures, lambda exposure: exposure.frame_index):
        frame = _developed(group, schedule.samples)
        yield frame.at(index / schedule.rate, 1 / schedule.rate)
