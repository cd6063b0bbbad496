"""A dry run: the whole analysis, but only a few short runs of frames, to measure time and size."""

import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch

from slowmo.frame import Frame
from slowmo.job.partition import split_job
from slowmo.job.plan import Plan
from slowmo.job.runner import announce_work, finished
from slowmo.job.worker import output_frames
from slowmo.media.tracks.muxing import TrackOptions
from slowmo.media.write.segment import dry_run
from slowmo.media.writers import open_writer
from slowmo.model.engine import Engine
from slowmo.render.report import Observer, Report
from slowmo.render.shots import Findings, Span
from slowmo.timeline import Schedule

_WARM_UP = 2
"""Frames that are not timed, since the first new one loads the kernels."""
_FEWEST_RUN_FRAMES, _MOST_RUN_FRAMES, _MOST_RUN_SAMPLES = 8, 32, 300_000_000
_FRAMES_PER_RUN, _MOST_RUNS = 120, 8
_NEARBY_SPANS = 4
_KEYFRAME_INTERVAL = 250
_SOUND_SECONDS = Fraction(2)
_DOUBTFUL_BELOW, _MOST_DOUBTS, _SECONDS_BETWEEN_DOUBTS = 0.8, 5, 0.5


@dataclass(frozen=True)
class _Sampled(Schedule):
    """Only some of a schedule's frames."""

    chosen: Sequence[int] = ()

    def indices(self, first: int = 0, stop: int | None = None) -> Iterator[int]:
        return iter(self.chosen)


class _Step(NamedTuple):
    """A span, and when the work reached it."""

    start: Fraction
    frames: range
    moves: bool
    confidence: float
    clock: float


class _TimedFindings(Findings):
    def __init__(self, schedule: Schedule, observer: Observer) -> None:
        super().__init__()
        self._schedule, self._observer = schedule, observer
        self.steps: list[_Step] = []
        self.paused = 0.0
        """Seconds spent on other things than making frames."""

    def note(self, span: Span) -> None:
        super().note(span)
        schedule, first = self._schedule, self.steps[-1].frames.stop if self.steps else 0
        stop = math.ceil(schedule.time_map.output_time(span.end) * schedule.rate)
        frames = range(first, min(stop, schedule.frames_until(schedule.end or span.end)))
        clock = time.monotonic() - self.paused
        self.steps.append(_Step(span.start, frames, span.pair is not None, span.confidence, clock))
        for _ in frames:
            self._observer.advanced()


class _Cost(NamedTuple):
    size: float
    seconds: float
    cpu_seconds: float


def _encoded(plan: Plan, frames: Sequence[Frame], tracks: TrackOptions | None = None) -> _Cost:
    info, rate = plan.clip.info, plan.schedule.rate
    with tempfile.TemporaryDirectory(prefix="slowmo-") as folder:
        began, cpu_began = time.monotonic(), time.process_time()
        with open_writer(
            Path(folder, "out"), info, plan.encoding, rate, tracks, len(frames)
        ) as out:
            for frame in frames:
                out.write(frame)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        return _Cost(size, time.monotonic() - began, time.process_time() - cpu_began)


def _runs(plan: Plan, total: int) -> list[range]:
    """Spread over the output, but early in a short one, where the analysis is still under way."""
    info, rest = plan.clip.info, total - _WARM_UP
    samples = info.width * info.height * info.plane_count
    longest = min(_MOST_RUN_FRAMES, max(2, _MOST_RUN_SAMPLES // samples))
    length = min(max(total // 4, _FEWEST_RUN_FRAMES), longest, rest)
    count = min(max(total // _FRAMES_PER_RUN, 1), _MOST_RUNS) if length > 0 else 0
    starts = (_WARM_UP + (rest - length) * (3 * n + 1) // (3 * count) for n in range(count))
    return [range(start, start + length) for start in starts]


def _synthesis_seconds(steps: Sequence[_Step], chosen: set[int], runs: Sequence[range]) -> float:
    """For the frames that were left out: a span with frames takes longer than one without."""
    timed = [(s, later.clock - s.clock) for s, later in pairwise(steps)]
    timed = [(step, seconds) for step, seconds in timed if step.moves]
    sampled = [len(chosen.intersection(step.frames)) for step, _ in timed]
    extra, made = 0.0, 0
    for run in runs:
        inside = [
            n
            for n, (s, _) in enumerate(timed)
            if s.frames.start < run.stop and s.frames.stop > run.start
        ]
        if inside:
            near = range(max(0, inside[0] - _NEARBY_SPANS), inside[-1] + 1 + _NEARBY_SPANS)
            alone = [timed[n][1] for n in near if n < len(timed) and not sampled[n]]
            extra += sum(timed[n][1] - median(alone or [0]) for n in inside)
            made += sum(sampled[n] for n in inside)
    left = sum(len(step.frames) for step, _ in timed) - sum(sampled)
    return max(extra, 0) / max(made, 1) * left


def _writing_cost(plan: Plan, total: int, first: Frame, runs: Sequence[tuple[int, _Cost]]) -> _Cost:
    """Each run opens an encoder and starts with a keyframe, which the whole output seldom does."""
    lone = _encoded(plan, [first])
    later = max(sum(length - 1 for length, _ in runs), 1)
    keyframes = math.ceil(total / _KEYFRAME_INTERVAL)
    schedule = plan.schedule
    heard = min(total / schedule.rate, _SOUND_SECONDS)
    opening = replace(schedule, end=schedule.time_map.source_time(heard))
    with_sound = _encoded(plan, [first], replace(plan.tracks, schedule=opening))

    def whole(part: int) -> float:
        frame = max(sum(cost[part] - lone[part] for _, cost in runs), 0) / later
        sound = max(with_sound[part] - lone[part], 0) * float(total / schedule.rate / heard)
        return keyframes * lone[part] + (total - keyframes) * frame + sound

    return _Cost(*map(whole, range(len(lone))))


def _doubtful(steps: Sequence[_Step]) -> list[float]:
    times: list[float] = []
    for step in sorted(steps, key=lambda step: step.confidence):
        if step.confidence >= _DOUBTFUL_BELOW or len(times) == _MOST_DOUBTS:
            break
        if step.moves and all(abs(step.start - t) >= _SECONDS_BETWEEN_DOUBTS for t in times):
            times.append(round(float(step.start), 6))
    return times


def forecast(plan: Plan, engine: Engine, observer: Observer, began: float) -> Report:
    """`began` is when the job did, on the monotonic clock."""
    total = plan.frame_count
    assert total is not None
    report = replace(plan.report(dry_run(plan.tracks, plan.encoding)[0]), dry_run=True)
    observer.starting(report)
    announce_work(plan, engine)
    runs, warm_up = _runs(plan, total), min(_WARM_UP, total)
    # With the last frame, so that the analysis goes on to the end.
    chosen = {*chain(range(warm_up), *runs), total - 1}
    sampled = replace(plan, schedule=_Sampled(**vars(plan.schedule), chosen=sorted(chosen)))
    findings, costs = _TimedFindings(plan.schedule, observer), []
    with output_frames(sampled, engine, findings) as frames:
        typical, *_ = islice(frames, warm_up)
        for run in runs:
            made = list(islice(frames, len(run)))
            costs.append((len(run), _encoded(plan, made)))
            findings.paused += costs[-1][1].seconds
            typical = made[0] if run is runs[len(runs) // 2] else typical
        list(frames)
    seconds = time.monotonic() - began - findings.paused
    seconds += _synthesis_seconds(findings.steps, chosen, runs)
    writing = _writing_cost(plan, total, typical, costs)
    # The encoder runs beside the model, and shares the processor with it.
    seconds = max(seconds + writing.cpu_seconds / torch.get_num_threads(), writing.seconds)
    workers = min(len(plan.options.devices), len(split_job(plan, engine.device.type)) or 1)
    return replace(
        finished(plan, report, total, findings),
        doubtful=_doubtful(findings.steps),
        expected_seconds=round(seconds / workers, 1),
        expected_bytes=round(writing.size),
    )
