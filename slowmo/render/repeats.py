"""Telling new pictures from repeats and holds, by cheap differences and before any matching."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction
from itertools import accumulate, islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.frame import Frame
from slowmo.model.kernels.cpu import fused
from slowmo.render.view import fit, rgb_view
from slowmo.runtime.windows import windows

MOST_REPEATS = 7
_LONGEST_REPEAT_SECONDS = Fraction(1, 7)
"""Animation goes down to about 8 pictures a second. Longer, and over 4 frames, is a hold."""
_SHORTEST_HOLD_SECONDS = Fraction(1, 4)
_THUMBNAIL_PIXELS = 320 * 180
_BLOCK = 4
_TRACE = 2.5 / 255
_MOST_NOISE = 0.025
_TURNING_COSINE = -0.7
_STEADY_COSINE = 0.12
_SMALL_SPOT, _LARGE_SPOT = 0.015, 0.15
"""Fractions of the picture."""
_MOST_LOCAL_NOISE = 0.13
_ALIKE = 0.55
_PERIODS = (2, 3, 4, 5)
CADENCE_FRAMES = 2 * max(_PERIODS)
_NOTHING = torch.zeros(1, 1, 1)


class _Verdict(Enum):
    NEW = auto()
    DOUBTFUL = auto()
    REPEAT = auto()


@dataclass(frozen=True)
class Change:
    """How a frame differs from the one before, in fractions of the full scale."""

    overall: float
    local: float
    """In the block that changed most, so that one small moving thing counts."""
    direction: Tensor = _NOTHING
    """The signed difference, at unit length."""
    blocks: Tensor = _NOTHING
    """1 x h x w: the mean absolute difference in each block."""

    @classmethod
    def of(cls, blocks: Tensor, direction: Tensor = _NOTHING) -> Change:
        return cls(float(blocks.square().mean().sqrt()), float(blocks.max()), direction, blocks)


_PLAINLY_SMALLER = Change(0.35, 0.25)
_SMALLER = Change(0.7, 0.48)
"""A repeat's change over that of the new pictures around it: compression makes it far from 0."""
_SOMEWHAT_SMALLER = Change(0.85, 0.6)
"""Enough where a cadence predicts a repeat."""


@dataclass(frozen=True)
class ComparedFrame:
    """A source frame, and how it differs from the one before."""

    frame: Frame
    change: Change | None = None
    identical: bool = False
    """Whether every sample equals the previous frame's."""
    faint: bool = False
    """Whether none differs by more than a trace of noise, so that there is no motion to find."""
    repeats: tuple[Fraction, ...] = ()
    """The times of the repeats that followed it; the frame's duration covers them."""


_Classified = tuple[ComparedFrame, _Verdict]


def _identical(first: Frame, second: Frame) -> bool:
    pairs = zip(first.planes, second.planes, strict=True)
    return all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)


def _differs_by_a_trace(first: Frame, second: Frame) -> bool:
    black, white, gamma = first.form.levels
    trace = _TRACE ** (1 / gamma) * (white - black) * (first.form.peak or 1)
    pairs = zip(first.planes, second.planes, strict=True)
    return all((np.maximum(a, b) - np.minimum(a, b)).max() <= trace for a, b in pairs)


@fused
def _differences(later: Tensor, earlier: Tensor) -> tuple[Tensor, Tensor]:
    """The mean absolute one in each block, and the signed one."""
    difference = later - earlier
    blocks = F.avg_pool2d(difference.abs().mean(0, keepdim=True), _BLOCK, ceil_mode=True)
    return blocks, difference.sum(0)


def _compared(frames: Iterable[Frame]) -> Iterator[ComparedFrame]:
    previous: Frame | None = None
    thumbnail: Tensor | None = None
    for frame in frames:
        if previous is not None and _identical(frame, previous):
            yield ComparedFrame(frame, Change(0, 0), identical=True)
            continue
        earlier, last, previous = thumbnail, previous, frame
        thumbnail = rgb_view(frame, fit(frame.height, frame.width, _THUMBNAIL_PIXELS))
        if earlier is None or last is None:
            yield ComparedFrame(frame)
            continue
        blocks, signed = _differences(thumbnail, earlier)
        change = Change.of(blocks, F.normalize(signed.flatten(), dim=0))
        faint = change.local < _TRACE and _differs_by_a_trace(last, frame)
        yield ComparedFrame(frame, change, faint=faint)


def _below(change: Change, bound: Change, ratio: Change) -> bool:
    return (
        change.overall < ratio.overall * bound.overall and change.local < ratio.local * bound.local
    )


def _cosine(first: Change, second: Change) -> float:
    return float((first.direction * second.direction).sum())


def _far_smaller(run: Change, sides: Sequence[Sequence[Change]]) -> bool:
    """`sides` holds the changes before and after the run, nearest first; one at a clip's end."""
    if not all(_below(run, side[0], _SMALLER) for side in sides):
        return False
    if all(_below(run, side[0], _PLAINLY_SMALLER) for side in sides):
        return True
    # Real motion is small too where it turns round, starts or stops.
    if len(sides) == 1:
        bound, *beyond = sides[0]
        return bool(beyond) and _below(beyond[0], bound, _SMALLER)
    return _cosine(*(side[0] for side in sides)) > _TURNING_COSINE


def _outside(spot: Tensor, change: Change) -> Change:
    return Change.of(change.blocks * ~spot)


def _has_own_content(own: Change, sides: Sequence[Change]) -> bool:
    """Whether it looks small only because a spot changed next door: a lamp, counter or cursor."""
    if not own.local:
        return False
    if len(sides) == 2 and _cosine(*sides) > _STEADY_COSINE and own.local < _MOST_LOCAL_NOISE:
        return False  # The spot is a thing in steady motion.
    alike = []
    for side in sides:
        excess = F.avg_pool2d(side.blocks - own.blocks, 3, 1, 1, count_include_pad=False)
        spot = excess > excess.quantile(1 - _SMALL_SPOT)
        rest, side_rest = _outside(spot, own), _outside(spot, side)
        if own.local > _MOST_LOCAL_NOISE and rest.overall > _ALIKE * side_rest.overall:
            return True
        alike.append(rest.local > _ALIKE * side_rest.local)
        # A larger spot may be all that moves, but then a repeat's noise is as strong within it.
        spot = F.max_pool2d((side.blocks > side.local / 4).float(), 3, 1, 1) > 0
        rest, side_rest, within = _outside(spot, own), _outside(spot, side), _outside(~spot, own)
        if spot.float().mean() < _LARGE_SPOT and rest.local > max(
            _ALIKE * side_rest.local, 2 * within.local
        ):
            return True
    return all(alike)


def _verdict(before: Sequence[Change], own: Change, after: Sequence[Change], most: int) -> _Verdict:
    """A repeat lies in a run of at most `most` changes far smaller than those on either side."""

    def worst(run: Change, other: Change) -> Change:
        return Change(
            max(run.overall, other.overall),
            max(run.local, other.local),
            blocks=run.blocks.maximum(other.blocks),
        )

    verdict = _Verdict.NEW
    for back, earlier in enumerate(accumulate(before[: most - 1], worst, initial=own)):
        for on, run in enumerate(accumulate(after[: most - 1 - back], worst, initial=earlier)):
            sides = [side for side in (before[back:], after[on:]) if side]
            if not sides or run.overall > _MOST_NOISE:
                continue
            # At a clip's end, a slow start looks just like a repeat.
            decidable = len(sides) == 2 or run.local < _TRACE
            if (
                decidable
                and _far_smaller(run, sides)
                and not _has_own_content(run, [s[0] for s in sides])
            ):
                return _Verdict.REPEAT
            if all(_below(run, side[0], _SOMEWHAT_SMALLER) for side in sides):
                verdict = _Verdict.DOUBTFUL
    return verdict


def _verdicts(frames: Iterable[ComparedFrame], rate: Fraction) -> Iterator[_Classified]:
    most = min(max(3, round(_LONGEST_REPEAT_SECONDS * rate) - 1), MOST_REPEATS)
    for before, current, after in windows(frames, most + 1):
        earlier, later = ([s.change for s in side if s.change] for side in (before, after))
        own = current.change
        yield current, _verdict(earlier, own, later, most) if own else _Verdict.NEW


def _in_cadence(*sides: Sequence[_Verdict]) -> bool:
    """Whether sure repeats come round at a period that puts one here. Nearest first."""
    return any(
        sum(side[n - 1 : 2 * n : n].count(_Verdict.REPEAT) for side in sides) >= 2 for n in _PERIODS
    )


def _with_cadence(
    verdicts: Iterator[_Classified],
) -> Iterator[tuple[ComparedFrame, bool]]:
    """Each frame, and whether it is a repeat. Only a doubtful one makes this read ahead."""
    earlier: list[_Verdict] = []
    ahead: deque[_Classified] = deque()
    while classified := ahead.popleft() if ahead else next(verdicts, None):
        current, verdict = classified
        if verdict is _Verdict.DOUBTFUL:
            ahead.extend(islice(verdicts, CADENCE_FRAMES - len(ahead)))
            yield current, _in_cadence(earlier, [later for _, later in ahead])
        else:
            yield current, verdict is _Verdict.REPEAT
        earlier = [verdict, *earlier][:CADENCE_FRAMES]


def _without_repeats(frames: Iterable[ComparedFrame], rate: Fraction) -> Iterator[ComparedFrame]:
    kept: ComparedFrame | None = None
    for current, repeated in _with_cadence(_verdicts(frames, rate)):
        if kept and repeated:
            frame = kept.frame.at(kept.frame.time, current.frame.end - kept.frame.time)
            kept = replace(kept, frame=frame, repeats=(*kept.repeats, current.frame.time))
            continue
        if kept:
            yield kept
        kept = current
    if kept:
        yield kept


def _with_holds_split(frames: Iterable[ComparedFrame], rate: Fraction) -> Iterator[ComparedFrame]:
    """A frame that lasts long is a hold, which moves on only in its last ordinary interval."""
    shortest = max(_SHORTEST_HOLD_SECONDS, Fraction(9, 2) / rate)
    for current in frames:
        frame = current.frame
        if frame.duration > shortest:
            yield replace(current, frame=frame.at(frame.time, frame.duration - 1 / rate))
            yield ComparedFrame(frame.at(frame.end - 1 / rate, 1 / rate), identical=True)
        else:
            yield current


def distinct_frames(
    frames: Iterable[Frame], rate: Fraction, drop_repeats: bool
) -> Iterator[ComparedFrame]:
    """The frames to interpolate between."""
    compared = _compared(frames)
    return _with_holds_split(_without_repeats(compared, rate) if drop_repeats else compared, rate)
