"""The frames between the model and the player. A source frame stands in for any that is late."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import count

from slowmo.frame import Frame
from slowmo.job.playback.levels import SOURCE, Level
from slowmo.timeline import Schedule

_CONTEXT_FRAMES = 2
"""Enough to curve the first pair's paths. The same frames as the command's would take far more."""
_MARGIN_SECONDS = 0.7
"""How far ahead of the screen the player is kept."""
_MARGIN_GROWTH = 0.15
"""In seconds a second, until it is whole."""
_CLOCK_TOLERANCE = 0.999
"""A sound card's clock may run faster than ours."""


class LateError(Exception):
    """The player has gone past the frames that were being made."""


class _SharedSource:
    """Decoded once for the model and for the player, since a seek can take seconds."""

    def __init__(self, frames: Iterator[Frame]) -> None:
        self._frames, self._lock = frames, threading.Lock()
        self._held: deque[Frame] = deque()
        self.first = 0
        """The number of the oldest frame that is held."""

    def get(self, number: int) -> Frame | None:
        """None past the end."""
        with self._lock:
            while number >= self.first + len(self._held):
                if (frame := next(self._frames, None)) is None:
                    return None
                self._held.append(frame)
            if number < self.first:
                raise LateError
            return self._held[number - self.first]

    def advance_to(self, moment: Fraction) -> Frame | None:
        """The frame showing then, or the last. Those well before it are let go."""
        showing = None
        for number in count(self.first):
            if (frame := self.get(number)) is None:
                break
            showing = frame
            if number - self.first > _CONTEXT_FRAMES:
                with self._lock:
                    self._held.popleft()
                    self.first += 1
            if frame.end > moment:
                break
        return showing


class PlayBuffer:
    """Filled by the model's thread, and emptied by the one that writes to the player."""

    def __init__(self, frames: Iterator[Frame], schedule: Schedule, start_by: float) -> None:
        """Playback starts once the buffer is full, or at `start_by` on the monotonic clock."""
        self._source, self._schedule = _SharedSource(frames), schedule
        self._interval = float(1 / schedule.rate)
        self._queue: deque[tuple[Frame, Level]] = deque()
        self._changed = threading.Condition()
        self._due, self._started = start_by, False
        self.index = 0
        """Of the next output frame to be added."""
        self.ended = False
        self._stand_in = self._source_frame()

    def _source_frame(self) -> Frame | None:
        schedule, index = self._schedule, self.index
        moment = schedule.time_map.source_time(index / schedule.rate)
        frame = self._source.advance_to(moment)
        end = frame.end if frame is not None and frame.end <= moment else schedule.end
        self.ended |= frame is None or (end is not None and index >= schedule.frames_until(end))
        return frame

    def _append(self, frame: Frame, level: Level) -> None:
        self._queue.append((frame, level))
        self.index += 1
        self._stand_in = self._source_frame()
        self._changed.notify_all()

    def _stand_in_once(self) -> None:
        assert self._stand_in is not None
        self._append(self._stand_in, SOURCE)

    @property
    def lead(self) -> float:
        """Seconds until the next frame to be added is due."""
        return len(self._queue) * self._interval + max(self._due - time.monotonic(), 0)

    def source_frames(self) -> Iterator[Frame]:
        """From just before the next frame to be added."""
        for number in count(self._source.first):
            if self.ended:
                raise LateError
            if (frame := self._source.get(number)) is None:
                return
            yield frame

    def add(self, index: int, frame: Frame, level: Level) -> None:
        with self._changed:
            if index != self.index or self.ended:
                raise LateError
            self._append(frame, level)

    def fill(self, lead: float) -> int:
        """Add source frames until there is this lead, and return the next frame's index."""
        while True:
            with self._changed:
                if self.lead >= lead or self.ended:
                    return self.index
                self._stand_in_once()

    def wait_for_room(self, most: float, refill_at: float) -> float:
        """If `most` seconds are held, wait until only `refill_at` are. Returns the wait."""
        began = time.monotonic()
        with self._changed:
            if len(self._queue) * self._interval < most:
                return 0.0
            self._started = True
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self.ended or len(self._queue) * self._interval <= refill_at
            )
        return time.monotonic() - began

    def close(self) -> None:
        with self._changed:
            self.ended = True
            self._queue.clear()
            self._changed.notify_all()

    def __iter__(self) -> Iterator[tuple[Frame, Level]]:
        """Every output frame, each no later than it is due."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._started or self.ended, self._due - time.monotonic()
            )
            # A model that has only just begun would be overtaken by the whole margin at once.
            margin = min(len(self._queue) * self._interval / 2 or _MARGIN_SECONDS, _MARGIN_SECONDS)
            self._due = time.monotonic() - margin
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._queue or self.ended, self._due - time.monotonic()
                )
                if not self._queue and self.ended:
                    return
                if not self._queue:
                    self._stand_in_once()
                item = self._queue.popleft()
                self._changed.notify_all()
            yield item
            # A full or paused player holds up the writing, and the frames are then due later.
            growth = min(_MARGIN_SECONDS - margin, _MARGIN_GROWTH * self._interval)
            margin += growth
            following = self._due + self._interval * _CLOCK_TOLERANCE - growth
            self._due = max(following, time.monotonic() - margin)
