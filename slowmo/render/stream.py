"""Output frames from source frames. No files, and only a bounded window of the source is held."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import groupby
from typing import NamedTuple

from torch import Tensor

from slowmo.frame import Frame
from slowmo.model.engine import Engine
from slowmo.render.alpha import from_warpable, warpable
from slowmo.render.memory import trimming
from slowmo.render.missing import painter
from slowmo.render.parallel import in_parallel, worker_count
from slowmo.render.shots import Analysis, Findings, Span, spans
from slowmo.runtime.windows import peek, windows
from slowmo.timeline import Schedule

_LONGEST_EXTRAPOLATION = Fraction(8, 5)
"""A shot's last frame is a hold if it lasts more than this many times as long as the one before."""


_Synthesis = Callable[[], Sequence[Tensor]]


class _Sample(NamedTuple):
    """The scene at one source time. An output frame is one sample, or with a shutter several."""

    frame_index: int
    shot: int
    source: Frame
    planes: Sequence[Tensor] | None = None
    """None shows the source frame as it is."""


def _faded(ends: Sequence[tuple[Tensor, Tensor]], t: float) -> Sequence[Tensor]:
    return [a.float().lerp(b.float(), t) for a, b in ends]


def _synthesis(
    engine: Engine, before: Span | None, span: Span, after: Span | None, times: list[Fraction]
) -> Iterator[_Synthesis | None]:
    """What makes the planes at each time in a span; None where its own frame is the answer."""
    elapsed = [time - span.start for time in times if time > span.start]
    yield from [None] * (len(times) - len(elapsed))
    if not elapsed:
        return
    if span.pair is not None:  # Motion: warp along trajectories that the neighbouring pairs bend.
        pairs = [n.pair if n else None for n in (before, after)]
        lengths = [float(n.duration / span.duration) if n else 1.0 for n in (before, after)]
        paint = painter(engine, engine.plan(span.pair, pairs[0], pairs[1], lengths[0], lengths[1]))
        for time in elapsed:
            yield partial(paint, float(time / span.duration))
    elif span.following is not None:  # No usable motion: cross-fade.
        ends = list(zip(warpable(span.frame), warpable(span.following), strict=True))
        for time in elapsed:
            yield partial(_faded, ends, float(time / span.duration))
    elif (
        (span.cut or span.last)
        and before is not None
        and before.pair is not None
        and span.duration <= _LONGEST_EXTRAPOLATION * before.duration
    ):  # A shot's last frame: extrapolate the motion that led to it.
        onward = [1 + float(min(time, span.duration) / before.duration) for time in elapsed]
        paint = painter(engine, before.pair)
        yield from (partial(paint, t) for t in onward)
    else:
        yield from [None] * len(elapsed)


def _tasks(
    engine: Engine,
    source: Iterable[Span],
    schedule: Schedule,
    indices: Iterator[int],
    findings: Findings,
) -> Iterator[tuple[_Sample, _Synthesis | None]]:
    """Each sample that the output frames need, in order, with the call that makes its planes."""
    wanted = ((index, time) for index in indices for time in schedule.moments(index))
    upcoming = next(wanted, None)
    shot, begun = 0, False
    for before, span, after in windows(source, 1):
        due = []
        total = schedule.frames_until(span.end) if span.last else 0
        while upcoming and (upcoming[0] < total if span.last else upcoming[1] < span.end):
            due.append(upcoming)
            upcoming = next(wanted, None)
        begun = begun or bool(due)
        if begun:
            findings.note(span)
        times = [time for _, time in due]
        calls = _synthesis(engine, next(iter(before), None), span, next(iter(after), None), times)
        for (index, _), call in zip(due, calls, strict=True):
            yield _Sample(index, shot, span.frame), call
        if upcoming is None:
            return
        shot += span.cut


def _run(task: tuple[_Sample, _Synthesis | None]) -> _Sample:
    sample, call = task
    return sample._replace(planes=call()) if call else sample


def _as_frame(source: Frame, planes: Sequence[Tensor] | None) -> Frame:
    return source.with_planes(from_warpable(planes, source.form)) if planes else source


def _averaged(samples: Iterator[_Sample], count: int) -> Frame:
    """The mean of one frame's samples, leaving out any from another shot than the middle one's."""
    if count == 1:
        sample = next(samples)
        return _as_frame(sample.source, sample.planes)
    seen = 0
    for _, shot in groupby(samples, lambda sample: sample.shot):
        mean: list[Tensor] = []
        for added, sample in enumerate(shot, 1):
            planes = [plane.float() for plane in sample.planes or warpable(sample.source)]
            mean = [a.lerp(b, 1 / added) for a, b in zip(mean or planes, planes, strict=True)]
        seen += added
        if seen > count // 2:
            break
    return _as_frame(sample.source, mean)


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
    opening, tasks = peek(_tasks(engine, source, schedule, indices, findings or Findings()))
    workers = worker_count(engine, opening[0].source) if opening else 1
    samples = trimming(in_parallel(_run, tasks, workers))
    for index, group in groupby(samples, lambda sample: sample.frame_index):
        frame = _averaged(group, schedule.samples)
        yield frame.at(index / schedule.rate, 1 / schedule.rate)
