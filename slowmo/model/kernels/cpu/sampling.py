"""The CPU's loops that warp and smooth planes: no temporary is larger than a few rows.

Each loop does one thing to one row, so that LLVM can vectorise all but the one that gathers.
"""

from typing import Any

import numba
import numpy as np
from numpy import float32, int32, uint32

_OPTIONS: Any = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy"}
_PART: Any = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined: Any = numba.njit(**_PART, **_OPTIONS)
"""For a part of a kernel. Python can't call it, which saves compiling."""


def kernel(function: Any) -> Any:
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder for numba's cache is writable.
        return numba.njit(nogil=True, **_OPTIONS)(function)


@inlined
def enlarger_for(packed: Any, height: int, width: int) -> tuple[Any, ...]:
    """The tables and buffers with which `enlarged_row` resizes a flow, plain or intermediate."""
    channels, rows, columns = packed.shape
    left, mask = np.empty(width, uint32), np.empty(width, float32)
    for x in range(width):
        at = max((x + 0.5) * columns / width - 0.5, 0.0)
        left[x], mask[x] = int(at), at - int(at)
    scales = np.ones(channels, float32)
    for channel in range(channels // 5 * 5 or channels):
        if channel % 5 < 4:
            scales[channel] = height / rows if channel % 5 % 2 else width / columns
    widened, held = np.empty((2, channels, width), float32), np.full(2, -1)
    return left, mask, scales, widened, held, np.empty((channels, width), float32)


@inlined
def enlarged_row(packed: Any, y: int, height: int, enlarger: Any) -> Any:
    left, mask, scales, widened, held, line = enlarger
    channels, rows, columns = packed.shape
    at = max((y + 0.5) * rows / height - 0.5, 0.0)
    top, down, last = int(at), float32(at - int(at)), uint32(columns - 1)
    for row in range(top, top + 2):
        if held[row % 2] == row:
            continue
        held[row % 2] = row
        for channel in range(channels):
            source, target = packed[channel, min(row, rows - 1)], widened[row % 2, channel]
            scale = scales[channel]
            for x in range(len(left)):
                near, far = source[left[x]], source[min(left[x] + uint32(1), last)]
                target[x] = scale * (near + mask[x] * (far - near))
    above, below, between = widened[top % 2].ravel(), widened[1 - top % 2].ravel(), line.ravel()
    for x in range(len(between)):
        between[x] = above[x] + down * (below[x] - above[x])
    return line


@inlined
def within(value: Any, most: Any) -> Any:
    """Written so that a NaN ends up inside too."""
    value = value if value > 0 else float32(0)
    return value if value < most else most


@inlined
def _taps(
    flow: Any,
    start: float,
    step: float,
    scale: float,
    size: int,
    zeros: bool,
    at: Any,
    weights: Any,
) -> None:
    """Along one axis: the first of each pixel's two taps, and both their weights."""
    last, near, far = float32(size - 1), weights[0], weights[1]
    for x in range(len(flow)):
        place = (start + step * float32(int32(x)) + flow[x] + float32(0.5)) * scale - float32(0.5)
        place = place if zeros else within(place, last)
        at[x] = int32(within(place, max(last - float32(1), float32(0))))
        offset = place - float32(at[x])
        near[x] = max(float32(1) - abs(offset), float32(0))
        far[x] = max(float32(1) - abs(offset - float32(1)), float32(0)) if size > 1 else float32(0)


@kernel
def warp(source: Any, flow: Any, out: Any, zeros: bool) -> None:
    (channels, rows, columns), (_, height, width) = source.shape, out.shape
    enlarger = enlarger_for(flow, height, width)
    left, top = np.empty(width, int32), np.empty(width, int32)
    across, down = np.empty((2, width), float32), np.empty((2, width), float32)
    a, b, c, d = across[0], across[1], down[0], down[1]
    right, below = np.uint64(columns > 1), np.uint64(columns * (rows > 1))
    pixels = source.reshape(channels, rows * columns)
    for y in range(height):
        if flow.shape[1:] == out.shape[1:]:
            flow_x, flow_y = flow[0, y], flow[1, y]
        else:
            line = enlarged_row(flow, y, height, enlarger)
            flow_x, flow_y = line[0], line[1]
        _taps(
            flow_x, float32(0), float32(1), float32(columns / width), columns, zeros, left, across
        )
        _taps(flow_y, float32(y), float32(0), float32(rows / height), rows, zeros, top, down)
        for x in range(width):
            left[x] += top[x] * int32(columns)
        for channel in range(channels):
            plane, target = pixels[channel], out[channel, y]
            for x in range(width):
                i = np.uint64(left[x])
                upper = a[x] * plane[i] + b[x] * plane[i + right]
                lower = a[x] * plane[i + below] + b[x] * plane[i + below + right]
                target[x] = c[x] * upper + d[x] * lower


@kernel
def local_mean(source: Any, side: int, out: Any) -> None:
    (channels, height, width), reach = source.shape, side // 2
    sums, counts = np.zeros(width + 2 * reach, float32), np.empty(width, float32)
    for x in range(width):
        counts[x] = min(x + reach + 1, width) - max(x - reach, 0)
    for channel in range(channels):
        for y in range(height):
            top, bottom, target = max(y - reach, 0), min(y + reach + 1, height), out[channel, y]
            for x in range(np.uint64(width)):
                sums[x + np.uint64(reach)], target[x] = 0, 0
            for row in range(top, bottom):
                for x in range(np.uint64(width)):
                    sums[x + np.uint64(reach)] += source[channel, row, x]
            for shift in range(np.uint64(side)):
                for x in range(np.uint64(width)):
                    target[x] += sums[x + shift]
            for x in range(width):
                target[x] /= counts[x] * float32(bottom - top)
