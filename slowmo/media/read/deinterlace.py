"""Interlaced frames as one whole picture for each field."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import TypeVar

import av

from slowmo.media.filters import Filter

Timed = tuple[av.VideoFrame, Fraction, Fraction]
"""A decoded frame, its time and its end."""
Item = TypeVar("Item")


def with_last_twice(items: Iterable[Item]) -> Iterator[Item]:
    """For filters that run one frame behind."""
    last: list[Item] = []
    for item in items:
        last = [item]
        yield item
    yield from last


def split_fields(frames: Iterable[Timed], field_rate: Fraction) -> Iterator[Timed]:
    """Progressive frames among the interlaced ones pass through as they are."""
    deinterlace = Filter("bwdif", mode="send_field", deint="interlaced")
    waiting: dict[int, tuple[bool, Fraction, Fraction]] = {}
    for stamp, (frame, *times) in enumerate(with_last_twice(frames)):
        waiting[stamp] = (frame.interlaced_frame, times[0], times[1])
        for picture in deinterlace.feed(frame, stamp):
            # The filter doubles our stamps, and gives second fields the odd ones.
            number, is_second = divmod(picture.pts or 0, 2)
            waiting.pop(number - 1, None)
            interlaced, time, end = waiting[number]
            middle = time + min(1 / field_rate, (end - time) / 2)
            if is_second:
                yield picture, middle, end
            else:
                yield picture, time, middle if interlaced else end
