"""Making frames for playback, at whichever level keeps up."""

import functools
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from slowmo.frame import Frame
from slowmo.job.plan import Plan
from slowmo.job.playback.buffer import LateError, PlayBuffer
from slowmo.job.playback.levels import SOURCE, Governor, Level, levels_for
from slowmo.job.worker import analysis_for
from slowmo.media.pixels import Resizer
from slowmo.model.engine import Engine
from slowmo.model.slowmonet.blocks import CELL
from slowmo.render.stream import render
from slowmo.runtime.concurrency import read_ahead

_MOST_BYTES, _LEAST_SECONDS, _MOST_SECONDS = 256e6, 1.5, 3.0
"""Of the frames in reserve."""
_REFILL_AT = 0.85
"""Work goes on in long bursts, whose speed can be measured."""
_MEASURED_SECONDS = 0.75
_USUAL_LATENCY, _LONGEST_LATENCY = 0.4, 1.5


class _LevelEngine(Engine):
    def __init__(self, plan: Plan, level: Level) -> None:
        options, info = plan.options, plan.clip.info
        super().__init__(options.model, str(level.quality), options.device, options.precision)
        usual = super().view_size(info.height, info.width)
        rows, columns = (CELL * max(4, round(side * level.view / CELL)) for side in usual)
        self._view = (rows, columns) if level.view < 1 and self.is_ours else None

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        return self._view or super().view_size(height, width)


class Producer:
    def __init__(self, plan: Plan, buffer: PlayBuffer) -> None:
        self._plan, self._buffer = plan, buffer
        self._governor = Governor(levels_for(plan.options.quality, plan.clip.info))
        self._engine = functools.lru_cache(2)(functools.partial(_LevelEngine, plan))
        self._latency = _USUAL_LATENCY
        """Seconds to a run's first frame, which waits for the analysis of many more."""

    def run(self) -> None:
        with suppress(LateError):  # Being late the first time says only that loading is slow.
            self._make(self._governor.level)
        self._latency = min(self._latency, _USUAL_LATENCY)
        while not self._buffer.ended:
            level = self._governor.level
            try:
                self._idle() if level == SOURCE else self._make(level)
            except LateError:
                self._governor.lower(time.monotonic())

    def _reserve(self, level: Level) -> float:
        """In seconds."""
        info = self._plan.clip.info
        samples = 1 + (info.plane_count - 1) / math.prod(info.form.subsampling)
        size = info.width * info.height * samples * info.form.plane_type.itemsize
        seconds = _MOST_BYTES * level.divisor**2 / (size * self._plan.schedule.rate)
        return min(max(seconds, _LEAST_SECONDS), _MOST_SECONDS)

    def _idle(self) -> None:
        buffer = self._buffer
        while not buffer.ended:
            buffer.fill(_LEAST_SECONDS)
            if self._governor.review(time.monotonic(), math.inf, buffer.lead, _LEAST_SECONDS):
                return
            time.sleep(0.1)

    @contextmanager
    def _frames(self, level: Level, engine: Engine, first: int) -> Iterator[Iterator[Frame]]:
        plan, source = self._plan, self._buffer.source_frames()
        info, analysis = plan.clip.info, analysis_for(plan)
        if level.divisor > 1:
            width, height = (
                4 * math.ceil(n / level.divisor / 4) for n in (info.width, info.height)
            )
            source = map(Resizer(info.form, width, height), source)
            if analysis.mask is not None:
                rows = np.arange(height) * info.height // height
                columns = np.arange(width) * info.width // width
                analysis = replace(analysis, mask=analysis.mask[np.ix_(rows, columns)])
        with read_ahead(source) as frames:
            yield render(engine, frames, plan.schedule, analysis, first=first)

    def _make(self, level: Level) -> None:
        """Until the level changes."""
        buffer, engine, reserve = self._buffer, self._engine(level), self._reserve(level)
        # A run that would be late, or only just in time, starts further on.
        is_short = buffer.lead < 1.25 * self._latency
        first = buffer.fill(self._latency + _MEASURED_SECONDS if is_short else 0)
        began, waited = time.monotonic(), 0.0
        self._latency = min(2 * self._latency, _LONGEST_LATENCY)  # Unless a frame comes in time.
        worked: deque[float] = deque()  # When frames were made, on a clock that stops for waiting.
        with self._frames(level, engine, first) as frames:
            for index, frame in enumerate(frames, first):
                now = time.monotonic()
                if index == first:
                    self._latency = min(now - began, _LONGEST_LATENCY)
                buffer.add(index, frame, level)
                worked.append(now - waited)
                while len(worked) > 2 and worked[-1] - worked[1] >= _MEASURED_SECONDS:
                    worked.popleft()
                if (seconds := worked[-1] - worked[0]) >= _MEASURED_SECONDS:
                    speed = (len(worked) - 1) / float(self._plan.schedule.rate) / seconds
                    if self._governor.review(now, speed, buffer.lead, reserve):
                        return
                waited += buffer.wait_for_room(reserve, _REFILL_AT * reserve)
        buffer.fill(math.inf)
