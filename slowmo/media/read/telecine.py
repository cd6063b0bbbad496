"""Undoing 3:2 pulldown, which spreads four film frames over five video frames.

Each cycle of five is counted from the clip's start and decided from its neighbours alone, so a
seek gives the same frames as an unbroken run. Where the bottom field is first, the first row is
skipped, so that the field that leads is always "top" here.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, groupby, pairwise
from math import inf
from typing import NamedTuple

import av
import numpy as np

from slowmo.frame import Frame
from slowmo.media.pixels import Converter, to_av
from slowmo.media.read.combing import CLEARLY, Weaves, compare, luma, weave
from slowmo.media.read.deinterlace import Timed, from_first_field
from slowmo.timeline import Clock, broadcast_rate

CYCLE, FILM_FRAMES = 5, 4
_NO_NEIGHBOUR = Weaves(inf, inf, inf, inf, inf)
_REPEAT, _CUT = 0.5, 2
"""Changes as multiples of a cycle's usual one."""


class _Decoded(NamedTuple):
    frame: av.VideoFrame
    time: Fraction
    end: Fraction
    weaves: Weaves
    """With the frame before, as are the rest."""
    is_video: bool
    change: float
    """In the top field."""
    bottom_change: float

    @property
    def repeats_top(self) -> bool:
        return CLEARLY * self.change < self.bottom_change

    @property
    def repeats_bottom(self) -> bool:
        return CLEARLY * self.bottom_change < self.change


class _Matched(NamedTuple):
    top: _Decoded
    bottom: _Decoded | None
    """None if an edit took the other field, or this part was never film."""


def _compared(frames: Iterable[Timed], converter: Converter, first_row: int) -> Iterator[_Decoded]:
    last = None
    for frame, time, end in frames:
        picture = luma(frame, converter, first_row)
        weaves, is_video, changes = _NO_NEIGHBOUR, False, [inf, inf]
        if last is not None:
            weaves, moving = compare(last, picture)
            is_video = moving.verdict in ("tff", "bff") and not moving.shares_a_picture
            squares = np.square(picture - last.astype("float32"))
            changes = [float(squares[row::2].mean()) ** 0.5 for row in (0, 1)]
        yield _Decoded(frame, time, end, weaves, is_video, *changes)
        last = picture


def _matched(frames: Iterator[_Decoded]) -> Iterator[_Matched]:
    """Each top field with the bottom field, of its own frame or a neighbour, that fits it best."""
    before: _Decoded | None = None
    for own, following in pairwise(chain(frames, [None])):
        assert own is not None
        after = following or own._replace(weaves=_NO_NEIGHBOUR)
        unmatched = min(own.weaves.second, after.weaves.first)
        costs = (unmatched, own.weaves.later_top, after.weaves.later_bottom)
        best = min(costs)
        rival = min(own.weaves.later_bottom, after.weaves.later_top)
        is_orphan = unmatched < CLEARLY * best and best > CLEARLY * rival
        bottom = (own, before, after)[costs.index(best)]
        in_cadence = before and before.repeats_top and after.repeats_bottom
        if before and in_cadence and own.change < _CUT * before.bottom_change:
            bottom = before  # The cadence says so, even if compression has smoothed the combing.
        elif is_orphan or (own.is_video and after.is_video and not own.repeats_top):
            bottom = None
        yield _Matched(own, bottom)
        before = own


def _decimated(cycle: list[_Matched]) -> list[_Matched]:
    """Without its repeat. An edit can leave none or two, and then the cut takes up the slack."""
    changes = [each.top.change for each in cycle]
    ranked = sorted(range(len(cycle)), key=changes.__getitem__)
    usual = changes[ranked[len(cycle) // 2]]
    repeats = [n for n in ranked if changes[n] < _REPEAT * usual < inf]
    if len(cycle) < CYCLE:
        return [each for n, each in enumerate(cycle) if n not in repeats[:1]]
    cut = ranked[-1] if changes[ranked[-1]] > _CUT * changes[ranked[-2]] else None
    if cut and len(repeats) == 2:
        kept = [each for n, each in enumerate(cycle) if n not in repeats]
        at = sum(n not in repeats for n in range(cut))
        return [*kept[:at], kept[max(0, at - 1)], *kept[at:]]
    # Animation repeats whole pictures; pulldown repeats only one field.
    dropped = next((n for n in ranked if cycle[n].top.repeats_top), None)
    if dropped is None:
        has_none = cut is not None and not repeats and changes[ranked[0]] > 1
        dropped = ranked[-1 if has_none else 0]
    return cycle[:dropped] + cycle[dropped + 1 :]


def _picture(matched: _Matched, converter: Converter, bottom_first: bool) -> av.VideoFrame:
    top, bottom = matched
    if bottom is None:
        return from_first_field(top.frame, "bff" if bottom_first else "tff")
    if bottom is top:
        return top.frame
    even, odd = (bottom, top) if bottom_first else (top, bottom)
    planes = map(weave, converter.planes(even.frame), converter.planes(odd.frame), strict=True)
    return to_av(Frame(tuple(planes), converter.form))


def inverse_telecine(
    frames: Iterable[Timed],
    converter: Converter,
    film_rate: Fraction,
    origin: Fraction,
    bottom_first: bool,
) -> Iterator[Timed]:
    """`origin` is the time of the clip's first frame."""
    video_rate = film_rate * CYCLE / FILM_FRAMES
    matched = _matched(_compared(frames, converter, int(bottom_first)))
    for _, group in groupby(matched, lambda m: round((m.top.time - origin) * video_rate) // CYCLE):
        cycle = list(group)
        kept, start, end = _decimated(cycle), cycle[0].top.time, cycle[-1].top.end
        times = [time for n in range(len(kept)) if (time := start + n / film_rate) < end]
        for each, span in zip(kept, pairwise([*times, end]), strict=False):
            yield _picture(each, converter, bottom_first), *span


def _alternate(steps: Sequence[int]) -> bool:
    """Whether frames last two and three fields by turns, as soft telecine's flags make them."""
    turns = sum(1.4 * min(pair) < max(pair) < 1.6 * min(pair) for pair in pairwise(steps))
    return turns >= max(4, 0.8 * len(steps))


def film_clock(clock: Clock) -> Clock | None:
    """For soft telecine, whose pictures are whole and need only even times."""
    pts = clock.pts
    if clock.constant or not _alternate([b - a for a, b in pairwise(pts)]):
        return None
    for rate in (broadcast_rate(24), Fraction(24)):
        step = float(1 / (rate * clock.time_base))
        if all(abs(each - pts[0] - n * step) < step for n, each in enumerate(pts)):
            return replace(clock, rate=rate, constant=True, end=len(pts) / rate)
    return None
