"""Leaving damaged frames out of a clip, so that they are made like any other new frame."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from slowmo.errors import UsageError
from slowmo.frame import Frame
from slowmo.media.clip import Clip
from slowmo.runtime.windows import windows
from slowmo.timeline import ZERO


class Gap(NamedTuple):
    """The times of the good frames on either side of some damaged ones."""

    before: Fraction
    after: Fraction
    frames: int


def _frame_times(clip: Clip, count: int) -> Sequence[Fraction]:
    """Of the first `count` frames, or of all if there are fewer."""
    if clip.variable_rate:
        return [frame.time for frame in islice(clip, count)]
    assert clip.duration is not None
    first = next(iter(clip)).time
    count = min(count, round((clip.duration - first) * clip.rate))
    return [first + number / clip.rate for number in range(count)]


def gaps_in(clip: Clip, damaged: Sequence[range]) -> tuple[Gap, ...]:
    """`damaged` holds frame numbers, in order."""
    if not damaged:
        return ()
    times = _frame_times(clip, damaged[-1].stop + 1)
    if damaged[-1].stop > len(times):
        raise UsageError(
            f"--repair names frame {damaged[-1][-1]}, but {clip.name} has frames 0 to "
            f"{len(times) - 1}: count from 0."
        )
    if damaged[0].start == 0 or damaged[-1].stop == len(times):
        which, option = ("first", "--start") if damaged[0].start == 0 else ("last", "--end")
        raise UsageError(
            f"--repair needs a good frame on each side, which the {which} frame lacks: "
            f"leave it out with {option}."
        )
    return tuple(Gap(times[run.start - 1], times[run.stop], len(run)) for run in damaged)


class WithGaps(Clip):
    """The frame before each gap lasts until the one after it."""

    def __init__(self, whole: Clip, gaps: Sequence[Gap]) -> None:
        self._whole, self._gaps = whole, gaps
        self.name, self.info = whole.name, whole.info
        self.rate, self.duration = whole.rate, whole.duration

    def rewind(self, time: Fraction, count: int) -> Fraction:
        for gap in reversed(self._gaps):
            if gap.before < time and gap.after > self._whole.rewind(time, count):
                count += gap.frames
        return self._whole.rewind(time, count)

    def _gap_at(self, time: Fraction) -> Gap | None:
        position = bisect_left(self._gaps, time, key=lambda gap: gap.before)
        return next((gap for gap in self._gaps[position - 1 : position] if time < gap.after), None)

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        frames = self._whole.frames(gap.before if (gap := self._gap_at(start)) else start)
        good = (frame for frame in frames if not self._gap_at(frame.time))
        for _, frame, after in windows(good, 1):
            yield frame.at(frame.time, after[0].time - frame.time) if after else frame
