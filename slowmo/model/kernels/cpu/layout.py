"""Padding, pooling and pixel shuffles. Most of that is only slices, which cost nothing."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from slowmo.model.jit.arrays import Array, Lanes, Stack, across
from slowmo.model.jit.program import Plane, allocate
from slowmo.model.jit.symbolic import Symbolic, launch
from slowmo.model.jit.vectors import LANES, Value, clamp, loop, shuffled, value, where

_LARGEST_POOL = 16
"""Slices with a longer step would load far more than they use."""


def _pad(source: Stack, out: Stack, left: Value, top: Value, fill: Value, *, repeat: bool) -> None:
    for channel in loop(out.count):
        plane, padded = source[channel], out[channel]
        for y in loop(out.height):
            row, target = plane[clamp(y - top, 0, source.height - 1)], padded[y]
            inside = value(repeat) | (y >= top) & (y < top + source.height)
            for x in across(left):
                target[x] = row[0] if repeat else fill
            for x in across(source.width):
                target[x + left] = where(inside, row[x], fill)
            for x in across(out.width - left - source.width):
                target[x + left + source.width] = row[source.width - 1] if repeat else fill


def padded(planes: list[Plane], sides: Sequence[int], fill: float | None = 0.0) -> list[Plane]:
    """`sides` are left, right, top and bottom. A `fill` of None repeats the edge."""
    left, right, top, bottom = sides
    out = allocate(len(planes), (top + planes[0].height + bottom, left + planes[0].width + right))
    launch(_pad, planes, out, left, top, float(fill or 0), repeat=fill is None)
    return out


def pad(input: Symbolic, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Symbolic:
    if mode not in ("constant", "replicate") or len(pad) != 4:
        raise NotImplementedError("this padding")
    if not any(pad):
        return input
    fill = None if mode == "replicate" else value or 0.0
    return Symbolic.of(padded(input.float().planes(), pad, fill), *input.shape[:-2])


def _pooled(input: Symbolic, side: int, stride: int, combine: Callable[..., Symbolic]) -> Symbolic:
    """Down, and then across."""
    if stride > _LARGEST_POOL:
        raise NotImplementedError("such a large pool")
    height, width = (length - side + 1 for length in input.size)
    rows = functools.reduce(combine, (input[..., n : n + height : stride, :] for n in range(side)))
    return functools.reduce(combine, (rows[..., n : n + width : stride] for n in range(side)))


def avg_pool2d(
    input: Symbolic,
    side: int,
    stride: int | None = None,
    padding: int = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Symbolic:
    if not isinstance(side, int) or (ceil_mode and (stride or padding)):
        raise NotImplementedError("this pooling")
    below, beside = (-length % side * ceil_mode for length in input.size)
    sides = padding, padding + beside, padding, padding + below
    total = _pooled(pad(input, sides), side, stride or side, Symbolic.add)
    if not (below or beside or (padding and not count_include_pad)):
        return total * side**-2
    inside = F.avg_pool2d(F.pad(torch.ones(1, *input.size), sides), side, stride)[0]
    return total * (side**-2 / inside)


def max_pool2d(input: Symbolic, side: int, stride: int, padding: int = 0, **_: Any) -> Symbolic:
    return _pooled(pad(input, [padding] * 4, value=-torch.inf), side, stride, Symbolic.maximum)


def pixel_unshuffle(input: Symbolic, side: int) -> Symbolic:
    parts: Any = [input[:, :, None, y::side, x::side] for y in range(side) for x in range(side)]
    return torch.cat(parts, 2).flatten(1, 2)  # type: ignore[return-value]


def _interleave(source: Stack, out: Array, *, side: int) -> None:
    for y in loop(out.height):
        rows = [source[y % side * side + n][y // side] for n in range(side)]
        for x in across(source.width):
            parts = [row[x] for row in rows]
            for _ in range(
                side.bit_length() - 1
            ):  # Each round zips the first half with the second.
                pairs = zip(parts[: side // 2], parts[side // 2 :], strict=True)
                parts = [
                    Value(shuffled(a.type, a.name, b.name, _zipped(half)), a.kind, True)
                    for a, b in pairs
                    for half in (0, LANES // 2)
                ]
            for n, part in enumerate(parts):
                start = side * x.start + n * LANES
                out[y][Lanes(start, out.width - start)] = part


def _zipped(first: int) -> list[int]:
    return [first + lane // 2 + lane % 2 * LANES for lane in range(LANES)]


def pixel_shuffle(input: Symbolic, side: int) -> Symbolic:
    if side.bit_count() != 1:
        raise NotImplementedError("this shuffle")
    planes, (height, width) = input.float().planes(), input.size
    # Each has its own buffer, so that its memory is free again once it has been used.
    out = [allocate(1, (side * height, side * width))[0] for _ in planes[:: side**2]]
    for n, target in enumerate(out):
        launch(_interleave, planes[n * side**2 : (n + 1) * side**2], target, side=side)
    return Symbolic.of(out, len(input), -1)


def nearest(input: Symbolic, size: Sequence[int]) -> Symbolic:
    side = size[1] // input.size[1]
    if tuple(size) != (side * input.size[0], side * input.size[1]):
        raise NotImplementedError("this ratio")
    copies = input[:, :, None].repeat(1, 1, side**2, 1, 1).flatten(1, 2)
    return pixel_shuffle(copies, side) if side > 1 else input
