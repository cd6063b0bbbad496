"""The CPU's loops that are matrix products at heart: the network's layers, and the wide search."""

from typing import Any

import numpy as np
from numpy import float32, uintp

from slowmo.model.blocks import LEAP, SLOPE, TILE
from slowmo.model.fusion.cpu_kernels import inlined, kernel
from slowmo.model.fusion.cpu_lanes import LANES, load, spread, store, where_above

ROWS = 6
"""Sums of this many rows fill the registers of AVX2."""
RUN = 48
"""Pixels that a 1 x 1 layer takes at a time."""
CACHED = 128
"""ROWS patches of this many channels stay in the second-level cache."""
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
def _multiply(
    left: Any, left_at: Any, right: Any, right_at: Any, size: Any, out: Any, to: int
) -> None:
    """Some rows of `left` times LANES columns of `right`, into `out` from `to` on.

    `size` is the rows, and the depth as blocks x channels. `left_at` is a start and the steps by
    each of those three; `right_at` is a start and the step by depth. Steps that are known when
    compiling leave the registers free.
    """
    (start, row_step, block_step, step), (right_start, right_step) = left_at, right_at
    rows, blocks, channels = size
    for row in range(0, rows, ROWS):
        a = b = c = d = e = f = spread(0)
        for block in range(blocks):
            for k in range(channels):
                column = load(right, right_start + (block * channels + k) * right_step)
                at = start + row * row_step + block * block_step + k * step
                a = a + column * left[uintp(at)]
                b = b + column * left[uintp(at + row_step)]
                c = c + column * left[uintp(at + 2 * row_step)]
                d = d + column * left[uintp(at + 3 * row_step)]
                e = e + column * left[uintp(at + 4 * row_step)]
                f = f + column * left[uintp(at + 5 * row_step)]
        at = to + row * LANES
        store(out, at, a)
        store(out, at + LANES, b)
        store(out, at + 2 * LANES, c)
        store(out, at + 3 * LANES, d)
        store(out, at + 4 * LANES, e)
        store(out, at + 5 * LANES, f)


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
                _multiply(places, patches, weights, panel, size, sums, p * sums_step)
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
                _multiply(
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


@kernel
def best_matches(first: Any, padded: Any, out: Any, start: int, stop: int) -> None:
    """For some rows of tiles. Of equal matches the leftmost wins, and then the highest."""
    (depth, height, width), (_, rows, stride) = first.shape, padded.shape
    window, cells = TILE + 2 * LEAP, TILE * TILE
    step = (cells + ROWS + 1) * LANES
    keys, sums = np.zeros((cells + ROWS) * depth, float32), np.empty(window * step, float32)
    scores, found = np.empty((cells, window), float32), np.empty((cells, window), float32)
    for top in range(start * TILE, stop * TILE, TILE):
        for left in range(0, width, TILE):
            count = TILE * min(TILE, height - top)
            for cell in range(count):
                y, x = top + cell // TILE, min(left + cell % TILE, width - 1)
                for channel in range(depth):
                    keys[uintp(channel * (cells + ROWS) + cell)] = first[channel, y, x]
            for column in range(0, window, LANES):
                for row in range(window):
                    if not (0 <= top + row - LEAP < height and left + column - LEAP < width):
                        for cell in range(count):
                            store(sums, row * step + cell * LANES, spread(0))
                        continue
                    rivals = (top + row) * stride + left + column, rows * stride
                    _multiply(
                        keys,
                        (0, 1, 0, cells + ROWS),
                        padded,
                        rivals,
                        (count, 1, depth),
                        sums,
                        row * step,
                    )
                for cell in range(count):
                    best, best_row = load(sums, cell * LANES), spread(0)
                    for row in range(1, window):
                        score = load(sums, row * step + cell * LANES)
                        best_row = where_above(score, best, row, best_row)
                        best = where_above(score, best, score, best)
                    store(scores, cell * window + column, best)
                    store(found, cell * window + column, best_row)
            for cell in range(count):
                y, x, column = top + cell // TILE, left + cell % TILE, 0
                for other in range(window):
                    column = other if scores[cell, other] > scores[cell, column] else column
                if x < width:
                    out[0, y, x] = column - cell % TILE - LEAP
                    out[1, y, x] = found[cell, column] - cell // TILE - LEAP
                    out[2, y, x] = scores[cell, column]


@kernel
def correlate(first: Any, padded: Any, out: Any) -> None:
    """Rows must be at least LANES long. The last lanes and offsets may overlap those before."""
    (depth, height, width), (_, rows, stride) = first.shape, padded.shape
    window, area = rows - height + 1, height * width
    for y in range(height):
        for down in range(window):
            for shifts in range(0, window, 3):
                for run in range(0, width, LANES):
                    shift, x = min(shifts, window - 3), min(run, width - LANES)
                    a = b = c = spread(0)
                    for channel in range(depth):
                        key = load(first, channel * area + y * width + x)
                        at = (channel * rows + y + down) * stride + x + shift
                        a = a + key * load(padded, at)
                        b = b + key * load(padded, at + 1)
                        c = c + key * load(padded, at + 2)
                    to = (down * window + shift) * area + y * width + x
                    store(out, to, a)
                    store(out, to + area, b)
                    store(out, to + 2 * area, c)
