"""Telling new pictures from repeats and holds, by cheap differences and before any matching."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from slowmo.frame import Frame
from slowmo.render.view import fit, rgb_view
from slowmo.render.windows import windows

MOST_REPEATS = 7
_LONGEST_REPEAT_SECONDS = Fraction(1, 7)
"""Animation goes down to about 8 pictures a second. Longer, and over 4 frames, is a hold."""
_SHORTEST_STAND_SECONDS = Fraction(1, 4)
_THUMBNAIL_PIXELS = 320 * 180
_BLOCK = 4
_TRACE = 2.5 / 255
_MOST_NOISE = 0.025
_TURNING_COSINE = -0.7


@dataclass(frozen=True)
class Change:
    """How a frame differs from the one before, in shares of the full scale."""

    overall: float
    local: float
    """In the block that changed most, so that one small moving thing counts."""
    direction: Tensor | None = None
    """The signed difference, at unit length."""


_PLAINLY_SMALLER = Change(0.35, 0.25)
_SMALLER = Change(0.7, 0.48)
"""A repeat's change over that of the new pictures around it: compression makes it far from 0."""


@dataclass(frozen=True)
class Step:
    frame: Frame
    change: Change | None = None
    identical: bool = False
    """Whether every sample equals the previous frame's."""
    faint: bool = False
    """Whether none differs by more than a trace of noise, so that there is no motion to find."""
    repeats: tuple[Fraction, ...] = ()
    """The times of the repeats that followed it; the frame's duration covers them."""


def _differs_by_a_trace(first: Frame, second: Frame) -> bool:
    black, white, gamma = first.form.levels
    trace = _TRACE ** (1 / gamma) * (white - black) * (first.form.peak or 1)
    pairs = zip(first.planes, second.planes, strict=True)
    return all((np.maximum(a, b) - np.minimum(a, b)).max() <= trace for a, b in pairs)


def _steps(frames: Iterable[Frame]) -> Iterator[Step]:
    previous: Frame | None = None
    thumbnail: Tensor | None = None
    for frame in frames:
        if previous is not None and all(map(np.array_equal, frame.planes, previous.planes)):
            yield Step(frame, Change(0, 0), identical=True)
            continue
        earlier, last, previous = thumbnail, previous, frame
        thumbnail = rgb_view(frame, fit(frame.height, frame.width, _THUMBNAIL_PIXELS))
        if earlier is None or last is None:
            yield Step(frame)
            continue
        difference = thumbnail - earlier
        direction = F.normalize(difference.sum(0).flatten(), dim=0)
        blocks = F.avg_pool2d(difference.abs_().mean(0, keepdim=True), _BLOCK, ceil_mode=True)
        overall, local = float(blocks.square().mean().sqrt()), float(blocks.max())
        faint = local < _TRACE and _differs_by_a_trace(last, frame)
        yield Step(frame, Change(overall, local, direction), faint=faint)


def _below(change: Change, bound: Change, ratio: Change) -> bool:
    return (
        change.overall < ratio.overall * bound.overall and change.local < ratio.local * bound.local
    )


def _far_smaller(run: Change, sides: Sequence[Sequence[Change]]) -> bool:
    """`sides` holds the changes before and after the run, nearest first; one at a clip's end."""
    if run.overall > _MOST_NOISE or not all(_below(run, side[0], _SMALLER) for side in sides):
        return False
    if all(_below(run, side[0], _PLAINLY_SMALLER) for side in sides):
        return True
    # Real motion is small too where it turns round, starts or stops.
    if len(sides) == 1:
        bound, *beyond = sides[0]
        return bool(beyond) and _below(beyond[0], bound, _SMALLER)
    into, out = (side[0].direction for side in sides)
    return into is not None and out is not None and float(into @ out) > _TURNING_COSINE


def _is_repeat(before: Sequence[Change], own: Change, after: Sequence[Change], most: int) -> bool:
    """Whether it lies in a run of at most `most` changes far smaller than those on either side."""

    def worst(run: Change, other: Change) -> Change:
        return Change(max(run.overall, other.overall), max(run.local, other.local))

    for back, earlier in enumerate(accumulate(before[: most - 1], worst, initial=own)):
        for on, run in enumerate(accumulate(after[: most - 1 - back], worst, initial=earlier)):
            sides = [side for side in (before[back:], after[on:]) if side]
            if sides and _far_smaller(run, sides):
                return True
    return False


def _without_repeats(steps: Iterable[Step], rate: Fraction) -> Iterator[Step]:
    most = min(max(3, round(_LONGEST_REPEAT_SECONDS * rate) - 1), MOST_REPEATS)
    kept: Step | None = None
    for before, step, after in windows(steps, most + 1):
        earlier, later = ([s.change for s in side if s.change] for side in (before, after))
        if kept and step.change and _is_repeat(earlier, step.change, later, most):
            frame = kept.frame.at(kept.frame.time, step.frame.end - kept.frame.time)
            kept = replace(kept, frame=frame, repeats=(*kept.repeats, step.frame.time))
            continue
        if kept:
            yield kept
        kept = step
    if kept:
        yield kept


def _with_stands(steps: Iterable[Step], rate: Fraction) -> Iterator[Step]:
    """A frame that lasts long stands still, and moves on only in its last ordinary interval."""
    shortest = max(_SHORTEST_STAND_SECONDS, Fraction(9, 2) / rate)
    for step in steps:
        frame = step.frame
        if frame.duration > shortest:
            yield replace(step, frame=frame.at(frame.time, frame.duration - 1 / rate))
            yield Step(frame.at(frame.end - 1 / rate, 1 / rate), identical=True)
        else:
            yield step


def pictures(frames: Iterable[Frame], rate: Fraction, drop_repeats: bool) -> Iterator[Step]:
    """The frames to interpolate between."""
    steps = _steps(frames)
    return _with_stands(_without_repeats(steps, rate) if drop_repeats else steps, rate)
