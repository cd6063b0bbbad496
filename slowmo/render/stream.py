"""Output frames from source frames. No files, and only a bounded window of the source is held."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from torch import Tensor

from slowmo.frame import Frame
from slowmo.model.engine import Engine
from slowmo.render.alpha import restored, warpable
from slowmo.render.shots import Analysis, Findings, Span, spans
from slowmo.render.windows import windows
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


def _synthesised(
    engine: Engine, before: Span | None, span: Span, after: Span | None, times: list[Fraction]
) -> Iterator[Sequence[Tensor] | None]:
    """The planes at each time in a span; None where its own frame is the answer."""
    elapsed = [time - span.start for time in times if time > span.start]
    yield from [None] * (len(times) - len(elapsed))
    if not elapsed:
        return
    if span.pair is not None:
        pairs = [neighbour and neighbour.pair for neighbour in (before, after)]
        lengths = [float(n.duration / span.duration) if n else 1.0 for n in (before, after)]
        plan = engine.plan(span.pair, pairs[0], pairs[1], lengths[0], lengths[1])
        yield from engine.render(plan, [float(time / span.duration) for time in elapsed])
    elif (
        (span.cut or span.last)
        and before is not None
        and before.pair is not None
        and span.duration <= _LONGEST_CARRY * before.duration
    ):
        onward = [1 + float(min(time, span.duration) / before.duration) for time in elapsed]
        yield from engine.render(before.pair, onward)
    else:
        yield from [None] * len(elapsed)


def _exposures(
    engine: Engine,
    source: Iterable[Span],
    schedule: Schedule,
    indices: Iterator[int],
    findings: Findings,
) -> Iterator[_Exposure]:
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
        made = _synthesised(engine, next(iter(before), None), span, next(iter(after), None), times)
        for (index, _), planes in zip(due, made, strict=True):
            yield _Exposure(index, shot, span.frame, planes)
        if moment is None:
            return
        shot += span.cut


def _developed(exposures: Iterable[_Exposure], count: int) -> Frame:
    """One frame's exposures averaged, leaving out any from another shot than the middle one's."""
    seen = 0
    for _, shot in groupby(exposures, lambda exposure: exposure.shot):
        first = next(shot)
        if count == 1:
            source = first.source
            return (
                source.with_planes(restored(first.planes, source.form)) if first.planes else source
            )
        total = [plane.double() for plane in first.planes or warpable(first.source)]
        added = 1
        for exposure in shot:
            planes = exposure.planes or warpable(exposure.source)
            total = [so_far + plane.float() for so_far, plane in zip(total, planes, strict=True)]
            added += 1
        seen += added
        if seen > count // 2:
            break
    return first.source.with_planes(restored([plane / added for plane in total], first.source.form))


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
    exposures = _exposures(engine, source, schedule, indices, findings or Findings())
    for index, group in groupby(exposures, lambda exposure: exposure.frame_index):
        yield _developed(group, schedule.samples).at(index / schedule.rate, 1 / schedule.rate)
