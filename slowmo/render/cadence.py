"""Evening out pictures that were taken at equal steps but are held for unequal times.

Film in 30 or 60 fps video and animation on twos and threes are like that. A repeat that
replaces a dropped frame is not: there the motion is already even in time, and is left alone.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, takewhile
from statistics import fmean, pstdev
from typing import NamedTuple

REACH = 3
"""Weights falling off over this many pictures cancel a cadence that comes round every 2 or 4."""
_CLEARLY_STEADIER = 0.6


class Interval(NamedTuple):
    duration: Fraction
    distance: float | None
    """How far the picture moves; None at a hold, a cut or the end."""
    repeated: bool


def _unsteadiness(values: Sequence[float]) -> float:
    return pstdev(values) / fmean(values)


def shift(before: Sequence[Interval], after: Sequence[Interval]) -> Fraction:
    """How far to move a picture's time, given the spans on either side of it, nearest first."""
    before, after = (list(takewhile(lambda gap: gap.distance, side)) for side in (before, after))
    reach = min(len(before), len(after))
    if not reach or not any(gap.repeated for gap in (*before[:reach], *after[:reach])):
        return Fraction(0)
    gaps = [(gap.distance or 0.0, float(gap.duration)) for gap in (*before, *after)]
    steps, speeds = [far for far, _ in gaps], [far / long for far, long in gaps]
    if _unsteadiness(steps) >= _CLEARLY_STEADIER * _unsteadiness(speeds):
        return Fraction(0)
    ahead, behind = (accumulate(gap.duration for gap in side[:reach]) for side in (after, before))
    offsets = (later - earlier for later, earlier in zip(ahead, behind, strict=True))
    return sum((reach - n) * offset for n, offset in enumerate(offsets)) / Fraction(
        (reach + 1) ** 2
    )
