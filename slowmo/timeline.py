"""The one map between output time and source time. Pure, and in exact fractions of a second."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count, pairwise
from typing import NamedTuple

ZERO, ONE = Fraction(0), Fraction(1)
_ROOT_SCALE = 10**15


class RampPoint(NamedTuple):
    source_time: Fraction
    slowness: Fraction


class _Piece(NamedTuple):
    """A stretch over which slowness changes at a steady `slope`."""

    source_time: Fraction
    output_time: Fraction
    slowness: Fraction
    slope: Fraction

    def to_output(self, source_time: Fraction) -> Fraction:
        elapsed = source_time - self.source_time
        return self.output_time + elapsed * (self.slowness + self.slope * elapsed / 2)

    def to_source(self, output_time: Fraction) -> Fraction:
        elapsed = output_time - self.output_time
        if not self.slope:
            return self.source_time + elapsed / self.slowness
        reached = _square_root(self.slowness**2 + 2 * self.slope * elapsed)
        return self.source_time + 2 * elapsed / (self.slowness + reached)


def _square_root(value: Fraction) -> Fraction:
    """Exact where the root is rational, and otherwise good to 15 places."""
    root = math.isqrt(value.numerator * value.denominator * _ROOT_SCALE**2)
    return Fraction(root, value.denominator * _ROOT_SCALE)


class TimeMap:
    """Slowness runs straight between a ramp's points and holds outside them.

    Output time 0 shows source time `start`.
    """

    def __init__(self, ramp: Sequence[RampPoint] = (), start: Fraction = ZERO) -> None:
        ramp = list(ramp) or [RampPoint(ZERO, ONE)]
        self.start = start
        self.least_slowness = min(point.slowness for point in ramp)
        self.most_slowness = max(point.slowness for point in ramp)
        pieces = [_Piece(ramp[0].source_time, ZERO, ramp[0].slowness, ZERO)]
        for here, there in pairwise([*ramp, ramp[-1]]):
            length = there.source_time - here.source_time
            slope = (there.slowness - here.slowness) / length if length else ZERO
            reached = pieces[-1].to_output(here.source_time)
            pieces.append(_Piece(here.source_time, reached, here.slowness, slope))
        self._pieces = pieces
        self._source_edges = [piece.source_time for piece in pieces[1:]]
        self._output_edges = [piece.output_time for piece in pieces[1:]]
        self._origin = ZERO
        self._origin = self.output_time(start)

    @property
    def keeps_speed(self) -> bool:
        return self.least_slowness == self.most_slowness == 1

    def output_time(self, source_time: Fraction) -> Fraction:
        piece = self._pieces[bisect_right(self._source_edges, source_time)]
        return piece.to_output(source_time) - self._origin

    def source_time(self, output_time: Fraction) -> Fraction:
        output_time += self._origin
        return self._pieces[bisect_right(self._output_edges, output_time)].to_source(output_time)

    def interval(
        self, start: Fraction, end: Fraction, limit: Fraction
    ) -> tuple[Fraction, Fraction] | None:
        """A source interval in output time, clipped to 0 and `limit`; None if nothing is left."""
        first, last = max(self.output_time(start), ZERO), min(self.output_time(end), limit)
        return (first, last) if first < last else None


@dataclass(frozen=True)
class Schedule:
    """Which source times each output frame shows."""

    time_map: TimeMap
    rate: Fraction
    end: Fraction | None = None
    """The source time at which the output stops; None runs to the end of the source."""
    exposure: Fraction = ZERO
    """The fraction of its interval for which an output frame's shutter is open."""
    samples: int = 1
    """How many moments are averaged over the exposure: odd, so that one is the frame's own."""
    trim_rate: Fraction | None = None
    """The rate of a source of unknown length, if the output is to end on its last frame."""

    def _frames_through(self, source_time: Fraction) -> int:
        return max(1, math.floor(self.time_map.output_time(source_time) * self.rate) + 1)

    def ending_on(self, source_time: Fraction) -> Schedule:
        """Without the output frames that show anything later."""
        end = self.time_map.source_time(self._frames_through(source_time) / self.rate)
        return replace(self, end=end if self.end is None else min(end, self.end))

    def frames_until(self, source_time: Fraction) -> int:
        """How many output frames come nearest to lasting until then; at least one."""
        if self.end is not None:
            source_time = min(source_time, self.end)
        if rate := self.trim_rate:
            return self._frames_through((math.ceil(source_time * rate) - 1) / rate)
        return max(1, math.floor(self.time_map.output_time(source_time) * self.rate + ONE / 2))

    def moments(self, index: int) -> list[Fraction]:
        """The source times that make up one output frame, in order."""
        if self.samples == 1:
            return [self.time_map.source_time(index / self.rate)]
        reach = self.samples // 2
        return [
            self.time_map.source_time((index + self.exposure * step / self.samples) / self.rate)
            for step in range(-reach, reach + 1)
        ]

    def indices(self, first: int = 0, stop: int | None = None) -> Iterator[int]:
        """The output frames from `first` up to `stop` or the schedule's end."""
        if self.end is not None:
            total = self.frames_until(self.end)
            stop = total if stop is None else min(stop, total)
        return count(first) if stop is None else iter(range(first, stop))


def broadcast_rate(whole: int) -> Fraction:
    """29.97 for 30, and so on."""
    return Fraction(whole * 1000, 1001)


def _standard_rates(near: Fraction) -> list[Fraction]:
    whole = max(1, round(near))
    return [Fraction(whole), *([broadcast_rate(whole)] if whole % 6 == 0 else [])]


@dataclass(frozen=True)
class Clock:
    """The true time of every frame of a clip, from timestamps that may be rounded or shared."""

    rate: Fraction
    """The constant rate, or the usual one."""
    pts: Sequence[int]
    """In the time base, sorted."""
    time_base: Fraction
    constant: bool
    end: Fraction

    @classmethod
    def from_pts(
        cls, pts: Sequence[int], time_base: Fraction, claimed_rate: Fraction, last_duration: int = 0
    ) -> Clock:
        """`claimed_rate` must fit the pts to count. `last_duration` is in the time base too."""
        rate = _constant_rate(pts, time_base, claimed_rate)
        clock = cls(rate or _usual_rate(pts, time_base), pts, time_base, rate is not None, ZERO)
        seconds = last_duration * time_base
        if len(pts) == 1 and seconds:
            return cls(1 / seconds, pts, time_base, True, seconds)
        if seconds * clock.rate < Fraction(3, 2):
            seconds = 1 / clock.rate
        return replace(clock, end=clock.time(len(pts) - 1) + seconds)

    def time(self, index: int) -> Fraction:
        """Seconds from the first frame to this one; one past the last gives the end."""
        if index >= len(self.pts):
            return self.end
        if self.constant:
            return index / self.rate
        # Frames that share a pts are spread over the time to the next.
        own = self.pts[index]
        first, after = bisect_left(self.pts, own), bisect_right(self.pts, own)
        time = (own - self.pts[0]) * self.time_base
        if after - first > 1:
            step = 1 / self.rate
            if after < len(self.pts):
                step = min(step, (self.pts[after] - own) * self.time_base / (after - first))
            return time + (index - first) * step
        on_grid = round(time * self.rate) / self.rate
        reach = min(self.time_base, 1 / (3 * self.rate))
        # Never as far as halfway to a neighbour, which may be moving this way too.
        for near in (*self.pts[max(first - 1, 0) : first], *self.pts[after : after + 1]):
            sharing = bisect_right(self.pts, near) - bisect_left(self.pts, near)
            reach = min(reach, abs(near - own) * self.time_base / (2 * sharing))
        return on_grid if abs(on_grid - time) < reach else time


def _constant_rate(pts: Sequence[int], time_base: Fraction, claimed: Fraction) -> Fraction | None:
    if pts[-1] == pts[0]:
        return claimed
    average = (len(pts) - 1) / ((pts[-1] - pts[0]) * time_base)

    def error(rate: Fraction) -> float:
        """The largest deviation from that rate, over what rounding and jitter explain."""
        step = float(1 / (rate * time_base))
        # Two roundings can differ by exactly one tick, which floats may put just over.
        allowed = max(min(1 + 1e-6, step / 3), step / 10)
        return max(abs(s - pts[0] - n * step) for n, s in enumerate(pts)) / allowed

    nearest_standard = min(_standard_rates(average), key=error)
    candidates = (claimed, nearest_standard, average.limit_denominator(1001))
    return next((rate for rate in candidates if rate and error(rate) <= 1), None)


def _usual_rate(pts: Sequence[int], time_base: Fraction) -> Fraction:
    distinct = sorted(set(pts))
    steps: list[Fraction] = []
    for here, there in pairwise(distinct):
        sharing = bisect_right(pts, here) - bisect_left(pts, here)
        steps += [Fraction(there - here, sharing)] * sharing
    # The lower quartile, so that where a recording is often idle its busy parts set the rate.
    short = sorted(steps)[len(steps) // 4]
    # A mean around it undoes the rounding of 33.4 ms to 33 and 34.
    usual = [step for step in steps if abs(step - short) <= short / 8]
    rate = len(usual) / (sum(usual) * time_base)
    standard = min(_standard_rates(rate), key=lambda candidate: abs(candidate - rate))
    return standard if abs(standard - rate) < rate / 50 else rate.limit_denominator(1001)
