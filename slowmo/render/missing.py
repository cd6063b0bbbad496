"""Warping float planes that have NaN or infinite samples, which mark missing data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.model.engine import Engine, Pair
from slowmo.render.layers.masks import inpaint

_MARKS = ((math.nan, torch.isnan), (math.inf, torch.isposinf), (-math.inf, torch.isneginf))
_TRACE = 0.02


class _Gap(NamedTuple):
    """Where one plane of a pair holds one mark."""

    plane: int
    mark: float
    first: Tensor
    second: Tensor


def _gaps(first: list[Tensor], second: list[Tensor]) -> Iterator[_Gap]:
    for plane, (start, end) in enumerate(zip(first, second, strict=True)):
        for mark, holds in _MARKS:
            gap = _Gap(plane, mark, holds(start), holds(end))
            if gap.first.any() or gap.second.any():
                yield gap


def _complete(planes: list[Tensor], others: list[Tensor]) -> list[Tensor]:
    planes = [a if a.isfinite().any() else b for a, b in zip(planes, others, strict=True)]
    return [inpaint(plane[None], plane.isfinite())[0] for plane in planes]


def painter(engine: Engine, pair: Pair) -> Callable[[float], list[Tensor]]:
    """As `engine.painter`, but missing samples stay missing and don't affect their neighbours."""
    if not any(
        p.is_floating_point() and not p.isfinite().all() for p in (*pair.first, *pair.second)
    ):
        return engine.painter(pair)
    first, second = ([plane.cpu() for plane in planes] for planes in (pair.first, pair.second))
    gaps, count = list(_gaps(first, second)), len(first)
    first, second = _complete(first, second), _complete(second, first)
    for gap in gaps:
        first += [gap.first, gap.first & ~gap.second]
        second += [gap.second, gap.second & ~gap.first]
    first, second = ([p.float().to(engine.device) for p in planes] for planes in (first, second))
    paint = engine.painter(replace(pair, first=first, second=second))

    def with_gaps(t: float) -> list[Tensor]:
        made = paint(t)
        planes, masks = made[:count], made[count:]
        for gap, warped, changing in zip(gaps, masks[::2], masks[1::2], strict=True):
            # A gap that both frames have, such as land in sea data, stays put as the data moves.
            missing = (gap.first & gap.second) | ((warped > 0.5) & (changing > _TRACE))
            planes[gap.plane] = planes[gap.plane].masked_fill(missing, gap.mark)
        return planes

    return with_gaps
