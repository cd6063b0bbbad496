"""When each of a sequence of images was taken."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from slowmo.errors import SlowmoError, UsageError
from slowmo.media.clip import Clip
from slowmo.media.read.exif import time_taken
from slowmo.media.read.order import numbers_in_names
from slowmo.timeline import ONE

Times = str | Sequence[Fraction] | None
"""`numbers`, `exif`, or each image's time in seconds."""
_LONGEST_GAP = 10_000
"""In usual gaps. A longer one is a wrong clock, and would take days to fill."""


def _read_times(times: str, files: Sequence[Path], name: str) -> list[Fraction]:
    if times == "numbers":
        if (numbers := numbers_in_names(files)) is None:
            raise UsageError(
                f"--times numbers needs names that differ in just one number, and those in {name} "
                "don't: rename them, or give a list."
            )
        return numbers
    if times != "exif":
        raise UsageError(f"--times must be numbers, exif or a list of times, not '{times}'.")
    taken = []
    for path in files:
        if (time := time_taken(path)) is None:
            raise UsageError(f"{path} has no EXIF time: give --times numbers, or a list.")
        taken.append(time)
    return taken


def _gap_note(files: Sequence[Path]) -> str | None:
    numbers = None
    with suppress(SlowmoError):  # Images that were listed by name need no order of their own.
        numbers = numbers_in_names(files)
    gaps = [b - a for a, b in pairwise(numbers or ())]
    if not gaps or min(gaps) <= 0:
        return None
    usual = median_low(gaps)
    jumps = [n for n, gap in enumerate(gaps) if gap >= 1.5 * usual]
    if not jumps:
        return None
    more = f", and in {len(jumps) - 1} more places" if len(jumps) > 2 else ""
    more = more or ", and in one more place" * (len(jumps) - 1)
    return (
        f"The numbering has a gap between {files[jumps[0]].name} and {files[jumps[0] + 1].name}"
        f"{more}: the images count as evenly spaced, unless you give --times numbers."
    )


class ImageSequence(Clip):
    """Images, which have no times of their own. Their usual gap plays as one frame at `rate`."""

    _edges: Sequence[Fraction | int]
    """Where each image starts and the last ends, in frames."""

    def space_evenly(self, count: int) -> None:
        self._edges = range(count + 1)
        self.duration = self.time(count)

    def set_times(self, times: Times) -> None:
        count, files = len(self._edges) - 1, self.files
        if times is None:
            self.notes += filter(None, [_gap_note(files)])
            return
        if isinstance(times, str) and len(files) != count:
            raise UsageError(f"--times {times} needs a file for each image: give a list of times.")
        given = _read_times(times, files, self.name) if isinstance(times, str) else times
        if len(given) != count:
            raise UsageError(
                f"--times lists {len(given)} times and {self.name} has {count} frames: "
                "give one for each."
            )
        gaps = [Fraction(b) - Fraction(a) for a, b in pairwise(given)]
        usual = median_low([gap for gap in gaps if gap > 0] or [ONE])
        for number, gap in enumerate(gaps, 1):
            which = files[number] if len(files) == count else f"Frame {number} of {self.name}"
            if gap <= 0:
                raise UsageError(f"{which} is no later than the one before: give rising --times.")
            if gap > _LONGEST_GAP * usual:
                raise UsageError(
                    f"{which} comes {round(gap / usual)} usual gaps late: check --times."
                )
        edges = [(Fraction(time) - Fraction(given[0])) / usual for time in given]
        self._edges = [*edges, edges[-1] + 1]
        self.duration = self.time(count)
        self.variable_rate = self.has_gaps = any(gap != usual for gap in gaps)
        if (stack := self.info.stack) and stack.axes[0] == "T":
            # Without the file's own unit, the interval is in seconds.
            kept = {
                k: v for k, v in stack.metadata.items() if k not in ("tunit", "TimeIncrementUnit")
            }
            self.info = replace(
                self.info, stack=replace(stack, interval=float(usual), metadata=kept)
            )

    def time(self, number: int) -> Fraction:
        return self._edges[number] / self.rate

    def showing_at(self, time: Fraction) -> int:
        return max(0, bisect_right(self._edges, time * self.rate) - 1)

    def rewind(self, time: Fraction, count: int) -> Fraction:
        earlier = self.time(max(0, self.showing_at(time) - count))
        return (
            min(earlier, super().rewind(time, count))
            if self.has_gaps
            else super().rewind(time, count)
        )
