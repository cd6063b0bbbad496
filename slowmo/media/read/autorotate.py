"""A part of a clip, turned as a player would show it."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import takewhile

import numpy as np

from slowmo.frame import Frame
from slowmo.media.clip import Clip, StreamInfo
from slowmo.timeline import ZERO


def upright(plane: np.ndarray, source: StreamInfo) -> np.ndarray:
    a, b, _, c, d, *_ = source.display_matrix or (1, 0, 0, 0, 1)
    plane, down, across = (plane.T, b, c) if source.swaps_sides else (plane, d, a)
    return plane[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


class AutoRotated(Clip):
    """Its time 0 is the whole clip's `start`."""

    def __init__(self, whole: Clip, start: Fraction = ZERO, end: Fraction | None = None) -> None:
        self._whole, self._start, self._end = whole, start, end
        self.name, self.rate, self.info = whole.name, whole.rate, whole.info.autorotated()
        ends = [time for time in (whole.duration, end) if time is not None]
        self.duration = max(ZERO, min(ends) - start) if ends else None

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        frames = self._whole.frames(self._start + start)
        for frame in takewhile(lambda each: self._end is None or each.time < self._end, frames):
            planes = tuple(upright(plane, self._whole.info) for plane in frame.planes)
            yield Frame(planes, self.info.form, frame.time - self._start, frame.duration)
