"""The CPU's loops for the layers of an hourglass, on channels-last maps."""

from typing import Any

import numpy as np
from numpy import float32, uintp

from slowmo.model.kernels.cpu.gemm import ROWS, multiply
from slowmo.model.kernels.cpu.sampling import inlined, kernel
from slowmo.model.kernels.cpu.simd import LANES, load, spread, store, where_above
from slowmo.model.slowmonet.blocks import SLOPE

RUN = 8 * ROWS
"""Pixels that a 1 x 1 layer takes at a time."""
CACHED = 128
"""ROWS patches of this many channels stay in the cache, beside the weights that stream by."""
PATCH, PLACES = 4, 36
"""Winograd's F(4 x 4, 3 x 3) makes 4 x 4 outputs with 36 products in place of 144 (Lavin, 2016)."""
KERNEL_TO_PLACES = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)


@inlined
def _six(array: Any, at: int, step: int) -> Any:
    early = load(array, at), load(array, at + step), load(array, at + 2 * step)
    at += 3 * step
    return (*early, load(array, at), load(array, at + step), load(array, at + 2 * step))


@inlined
def _to_places(source: Any, at: int, step: int, out: Any, to: int, out_step: int) -> None:
    a, b, c, d, e, f = _six(source, at, step)
    store(out, to, 4 * a - 5 * c + e)
    store(out, to + out_step, (e - 4 * c) + (d - 4 * b))
    store(out, to + 2 * out_step, (e - 4 * c) - (d - 4 * b))
    store(out, to + 3 * out_step, (e - c) + 2 * (d - b))
    store(out, to + 4 * out_step, (e - c) - 2 * (d - b))
    store(out, to + 5 * out_step, 4 * b - 5 * d + f)


@inlined
def _to_pixels(source: Any, at: int, step: int, out: Any, to: int, out_step: int) -> None:
    a, b, c, d, e, f = _six(source, at, step)
    store(out, to, a + (b + c) + (d + e))
    store(out, to + out_step, (b - c) + 2 * (d - e))
    store(out, to + 2 * out_step, (b + c) + 4 * (d + e))
    store(out, to + 3 * out_step, (b - c) + 8 * (d - e) + f)


@inlined
def _patch_to_places(
    source: Any, corner: Any, dilation: int, spare: Any, places: Any, to: int, steps: Any
) -> None:
    (_, height, width, depth), (picture, top, left), (patch, half) = source.shape, corner, spare
    down, across, reach = dilation * width * depth, dilation * depth, PATCH * dilation
    start = ((picture * height + top) * width + left) * depth - down - across
    inner = dilation <= top < height - reach and dilation <= left < width - reach
    for channel in range(0, depth, LANES):
        for x in range(6):
            at = start + x * across + channel
            if inner:
                _to_places(source, at, down, half, x * LANES, 6 * LANES)
                continue
            for y in range(6):
                row, column = top + (y - 1) * dilation, left + (x - 1) * dilation
                there = 0 <= row < height and 0 <= column < width
                store(patch, y * LANES, load(source, at + y * down) if there else spread(0))
            _to_places(patch, 0, LANES, half, x * LANES, 6 * LANES)
        for y in range(6):
            at = to + 6 * y * steps[0] + channel * steps[1]
            _to_places(half, 6 * y * LANES, LANES, places, at, steps[0])


@kernel
def residual(source: Any, weights: Any, bias: Any, dilation: int, corners: Any, out: Any) -> None:
    """A residual layer on B x H x W x C, for the patches at `corners`: (picture, y, x) each."""
    _, height, width, depth = source.shape
    many = ROWS * max(1, CACHED // depth)
    # One more line between places, or they would all share a few sets of the cache.
    step, sums_step = many * depth + LANES, (many + 1) * LANES
    places, sums = np.zeros(PLACES * step, float32), np.empty(PLACES * sums_step, float32)
    spare = patch, half = np.empty(6 * LANES, float32), np.empty(PLACES * LANES, float32)
    for first in range(0, len(corners), many):
        count = min(many, len(corners) - first)
        for n in range(count):
            corner = corners[first + n, 0], corners[first + n, 1], corners[first + n, 2]
            _patch_to_places(source, corner, dilation, spare, places, n * LANES, (step, many))
        for channel in range(0, depth, LANES):
            for p in range(PLACES):
                patches = p * step, LANES, many * LANES, 1
                panel = (channel * PLACES + p * LANES) * depth, LANES
                size = count, depth // LANES, LANES
                multiply(places, patches, weights, panel, size, sums, p * sums_step)
            for n in range(count):
                top, left = corners[first + n, 1], corners[first + n, 2]
                start = ((corners[first + n, 0] * height + top) * width + left) * depth + channel
                for x in range(6):
                    at = x * sums_step + n * LANES
                    _to_pixels(sums, at, 6 * sums_step, half, x * LANES, 6 * LANES)
                for y in range(PATCH):
                    _to_pixels(half, 6 * y * LANES, LANES, patch, 0, LANES)
                    for x in range(PATCH):
                        if top + y * dilation < height and left + x * dilation < width:
                            at = start + (y * width + x) * dilation * depth
                            value = load(patch, x * LANES) + load(bias, channel) + load(source, at)
                            store(out, at, where_above(value, 0, value, SLOPE * value))


@kernel
def gated(parts: Any, weights: Any, bias: Any, out: Any, start: int, stop: int) -> None:
    """Fill `out[start:stop]`, pixels x width, from some `parts`, each channels x pixels."""
    depth, width = weights.shape[1], out.shape[1]
    run, sums = np.zeros(depth * RUN, float32), np.empty(2 * RUN * LANES, float32)
    for first in range(start, stop, RUN):
        count, to = min(RUN, stop - first), 0
        for part in parts:
            for channel in range(len(part)):
                for n in range(count):
                    run[uintp(to + n)] = part[channel, uintp(first + n)]
                to += RUN
        for channel in range(0, width, LANES):
            for side in range(2):
                panel = (side * width + channel) * depth, LANES
                multiply(
                    run, (0, 1, 0, RUN), weights, panel, (count, 1, depth), sums, side * RUN * LANES
                )
            for n in range(count):
                read = load(sums, n * LANES) + load(bias, channel)
                gate = load(sums, (RUN + n) * LANES) + load(bias, width + channel)
                store(out, (first + n) * width + channel, read + read * gate)


@kernel
def add_enlarged(small: Any, out: Any) -> None:
    """Both are H x W x C."""
    (rows, columns, depth), (height, width, _) = small.shape, out.shape
    for y in range(height):
        at_y = max((y + 0.5) * (rows / height) - 0.5, 0.0)
        above, below = int(at_y) * columns * depth, min(int(at_y) + 1, rows - 1) * columns * depth
        for x in range(width):
            at_x = max((x + 0.5) * (columns / width) - 0.5, 0.0)
            left, right = int(at_x) * depth, min(int(at_x) + 1, columns - 1) * depth
            down, across = at_y - int(at_y), at_x - int(at_x)
            for c in range(0, depth, LANES):
                near, far = load(small, above + left + c), load(small, above + right + c)
                near = near + down * (load(small, below + left + c) - near)
                far = far + down * (load(small, below + right + c) - far)
                to = (y * width + x) * depth + c
                store(out, to, load(out, to) + near + across * (far - near))
