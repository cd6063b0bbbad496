"""Telling new pictures from repeats and holds, by cheap differences and before any matching."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate

import numpy as np
import torch.nn.functional as F

from slowmo.frame import Frame
from slowmo.render.view import fit, rgb_view
from slowmo.render.windows import windows

MOST_REPEATS = 7
_LONGEST_REPEAT_SECONDS = Fraction(1, 7)
"""Animation runs down to about 8 pictures a second. Longer than this, and than 4 frames, is a hold."""
_SHORTEST_STAND_SECONDS = Fraction(1, 4)
_THUMBNAIL_PIXELS = 320 * 180
_BLOCK = 4
_OVERALL_RATIO, _LOCAL_RATIO = 0.4, 0.4
_MOST_NOISE = 0.03


@dataclass(frozen=True)
class Change:
    """How a frame differs from the one before, in shares of the full scale."""

    overall: float
    local: float
    """In the block that changed most, so that one small moving thing counts."""


@dataclass(frozen=True)
class Step:
    frame: Frame
    change: Change | None = None
    identical: bool = False
    """Whether every sample equals the previous frame's."""
    repeats: tuple[Fraction, ...] = ()
    """The times of the repeats that followed it; the frame's duration covers them."""


def _steps(frames: Iterable[Frame]) -> Iterator[Step]:
    previous, thumbnail = None, None
    for frame in frames:
        if previous is not None and all(map(np.array_equal, frame.planes, previous.planes)):
            yield Step(frame, Change(0, 0), identical=True)
            continue
        earlier = thumbnail
        previous = frame
        thumbnail = rgb_view(frame, fit(frame.height, frame.width, _THUMBNAIL_PIXELS))
        if earlier is None:
            yield Step(frame)
            continue
        difference = (thumbnail - earlier).abs_().mean(0, keepdim=True)
        blocks = F.avg_pool2d(difference, _BLOCK, ceil_mode=True)
        yield Step(frame, Change(float(blocks.square().mean().sqrt()), float(blocks.max())))


def _far_smaller(change: Change, bounds: Sequence[Change]) -> bool:
    return change.overall < _MOST_NOISE and all(
        change.overall < _OVERALL_RATIO * bound.overall
        and change.local < _LOCAL_RATIO * bound.local
        for bound in bounds
    )


def _is_repeat(
    before: Sequence[Change | None], own: Change, after: Sequence[Change | None], longest: int
) -> bool:
    """Whether it lies in a short run of changes far smaller than those on either side."""

    def worst(run: Change, other: Change | None) -> Change:
        other = other or run
        return Change(max(run.overall, other.overall), max(run.local, other.local))

    for back, earlier in enumerate(accumulate(before[: longest - 1], worst, initial=own)):
        if None in before[:back]:
            break
        for on, run in enumerate(accumulate(after[: longest - 1 - back], worst, initial=earlier)):
            bounds = [bound for bound in (*before[back : back + 1], *after[on : on + 1]) if bound]
            if bounds and _far_smaller(run, bounds):
                return True
    return False


def _without_repeats(steps: Iterable[Step], rate: Fraction) -> Iterator[Step]:
    longest = min(max(3, round(_LONGEST_REPEAT_SECONDS * rate) - 1), MOST_REPEATS)
    kept: Step | None = None
    for before, step, after in windows(steps, longest):
        if kept is not None and step.change is not None:
            earlier, later = [s.change for s in before], [s.change for s in after]
            moves = any(change and change.local for change in (*earlier, *later))
            if (
                moves
                and len(kept.repeats) < longest
                and _is_repeat(earlier, step.change, later, longest)
            ):
                frame = kept.frame.at(kept.frame.time, step.frame.end - kept.frame.time)
                kept = replace(kept, frame=frame, repeats=(*kept.repeats, step.frame.time))
                continue
        if kept is not None:
            yield kept
        kept = step
    if kept is not None:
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
