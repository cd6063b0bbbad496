"""Joining a clip's end to its start."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice, takewhile

from slowmo.frame import Frame
from slowmo.media.clip import Clip
from slowmo.render.repeats import MOST_REPEATS, distinct_frames
from slowmo.render.shots import CONTEXT_FRAMES
from slowmo.runtime.windows import windows


class Loop:
    """Part of a clip, with its end played before it and its start after it."""

    def __init__(self, clip: Clip, start: Fraction, end: Fraction) -> None:
        self._clip, self._start, self._end = clip, start, end
        self.loop_points = (start, end)

    def _one_pass(self, since: Fraction, shift: Fraction) -> Iterator[Frame]:
        frames = self._clip.frames(max(since, self._start))
        for frame in takewhile(lambda frame: frame.time < self._end, frames):
            time = max(frame.time, self._start)
            yield frame.at(time + shift, min(frame.end, self._end) - time)

    def end_without_repeat(self) -> Fraction:
        """Loops are often saved with their first frame again at the end, which would hitch."""
        rate, reach = self._clip.rate, 2 * (MOST_REPEATS + 1)
        around = self.frames(max(self._start, self._clip.rewind(self._end, reach)))
        near = takewhile(lambda frame: frame.time < self._end + reach / rate, around)
        for before, current, after in windows(distinct_frames(near, rate, drop_repeats=True), 1):
            if self._end in current.repeats and before and after:
                # Animation on twos may just as well start halfway through a picture.
                excess = current.frame.duration - max(n.frame.duration for n in (*before, *after))
                return self._end - max(min(excess, self._end - current.frame.time), Fraction(0))
        return self._end

    def frames(self, start: Fraction) -> Iterator[Frame]:
        period = self._end - self._start
        if start < self._start:
            yield from self._one_pass(start + period, -period)
        yield from self._one_pass(start, Fraction(0))
        yield from islice(self._one_pass(self._start, period), CONTEXT_FRAMES)
