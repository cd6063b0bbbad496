"""Interlaced frames as one whole picture for each field."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import av

from slowmo.media.filters import Filter, with_last_twice

Timed = tuple[av.VideoFrame, Fraction, Fraction]
"""A decoded frame, its time and its end."""


def from_first_field(frame: av.VideoFrame, parity: str) -> av.VideoFrame:
    deinterlace = Filter("bwdif", mode="send_frame", parity=parity)
    return next(made for pts in range(2) for made in deinterlace.feed(frame, pts))


def split_fields(
    frames: Iterable[Timed], field_rate: Fraction, parity: str, by_flag: bool
) -> Iterator[Timed]:
    """With `by_flag`, frames that aren't flagged as interlaced pass through as they are."""
    which = "interlaced" if by_flag else "all"
    deinterlace = Filter("bwdif", mode="send_field", parity=parity, deint=which)
    waiting: dict[int, tuple[bool, Fraction, Fraction]] = {}
    for pts, (frame, time, end) in enumerate(with_last_twice(frames)):
        waiting[pts] = (frame.interlaced_frame or not by_flag, time, end)
        for field in deinterlace.feed(frame, pts):
            # The filter doubles our pts, and gives second fields the odd ones.
            number, is_second = divmod(field.pts or 0, 2)
            waiting.pop(number - 1, None)
            interlaced, time, end = waiting[number]
            middle = time + min(1 / field_rate, (end - time) / 2)
            if is_second:
                yield field, middle, end
            else:
                yield field, time, middle if interlaced else end
