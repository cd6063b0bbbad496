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
from slowmo.render.layering import layered
from slowmo.render.memory import trimming
from slowmo.render.painting import Layers, Neighbour, in_bars, painter
from slowmo.render.parallel import in_parallel, worker_count
from slowmo.render.shots import Analysis, Findings, FrameOrigin, Span, spans
from slowmo.runtime.windows import Window, peek, windows
from slowmo.timeline import Schedule

_LONGEST_EXTRAPOLATION = Fraction(8, 5)
"""A shot's last frame is a hold if it lasts more than this many times as long as the one before."""


_Synthesis = Callable[[], Sequence[Tensor]]
_Layered = tuple[Span, Layers | None]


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
    engine: Engine, window: Window[_Layered], times: list[Fraction], hold_ends: bool
) -> Iterator[_Synthesis | None]:
    """What makes the planes at each time in a span; None where its own frame is the answer."""
    before, (span, layers), after = window
    elapsed = [time - span.start for time in times if time > span.start]
    yield from [None] * (len(times) - len(elapsed))
    if not elapsed:
        return
    if layers and span.following:  # Motion: warp along paths that the neighbouring pairs bend.
        sides = (
            next(
                (
                    Neighbour(its, float(other.duration / span.duration))
                    for other, its in side
                    if its
                ),
                None,
            )
            for side in (before, after)
        )
        paint = in_bars(painter(engine, layers, *sides), layers.box, span.frame, span.following)
        for time in elapsed:
            yield partial(paint, float(time / span.duration))
    elif span.following is not None:  # No usable motion: cross-fade.
        ends = list(zip(warpable(span.frame), warpable(span.following), strict=True))
        for time in elapsed:
            yield partial(_faded, ends, float(time / span.duration))
    elif (
        (span.cut or span.last)
        and not hold_ends
        and before
        and (leading := before[0][1])
        and span.duration <= _LONGEST_EXTRAPOLATION * (step := before[0][0].duration)
        and leading.can_extrapolate
    ):  # A shot's last frame: extrapolate the motion that led to it.
        paint = in_bars(painter(engine, leading), leading.box, span.frame, span.frame)
        yield from (partial(paint, 1 + float(min(t, span.duration) / step)) for t in elapsed)
    else:
        yield from [None] * len(elapsed)


def _origin(index: int, time: Fraction, span: Span, is_new: bool) -> FrameOrigin:
    if is_new:
        return FrameOrigin(index, time, "new", span.confidence)
    return FrameOrigin(index, time, "source" if time == span.start else "held", 1.0)


def _tasks(
    engine: Engine,
    source: Iterable[_Layered],
    schedule: Schedule,
    indices: Iterator[int],
    analysis: Analysis,
    findings: Findings,
) -> Iterator[tuple[_Sample, _Synthesis | None]]:
    """Each sample that the output frames need, in order, with the call that makes its planes."""
    wanted = ((index, time) for index in indices for time in schedule.moments(index))
    upcoming = next(wanted, None)
    shot, begun = 0, False
    for window in windows(source, 1):
        due, (span, _) = [], window[1]
        total = schedule.frames_until(span.end) if span.last else 0
        while upcoming and (upcoming[0] < total if span.last else upcoming[1] < span.end):
            due.append(upcoming)
            upcoming = next(wanted, None)
        begun = begun or bool(due)
        if begun:
            findings.note(span)
        calls = _synthesis(engine, window, [time for _, time in due], analysis.hold_ends)
        for (index, time), call in zip(due, calls, strict=True):
            if findings.frames is not None and time == schedule.time_map.source_time(
                index / schedule.rate
            ):
                findings.frames.append(
                    _origin(index, time, span, bool(call) or schedule.samples > 1)
                )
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
    found = spans(engine, frames, analysis, schedule.moments(first)[0], crop=engine.is_ours)
    source = layered(engine, found, analysis)
    indices = schedule.indices(first, stop)
    opening, tasks = peek(
        _tasks(engine, source, schedule, indices, analysis, findings or Findings())
    )
    workers = worker_count(engine, opening[0].source) if opening else 1
    samples = trimming(in_parallel(_run, tasks, workers))
    for index, group in groupby(samples, lambda sample: sample.frame_index):
        frame = _averaged(group, schedule.samples)
        yield frame.at(index / schedule.rate, 1 / schedule.rate)
