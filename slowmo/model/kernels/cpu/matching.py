"""The CPU's loops that compare two frames' features and pixels."""

from typing import Any

import numpy as np
from numpy import float32, uintp

from slowmo.model.kernels.cpu.gemm import ROWS, multiply
from slowmo.model.kernels.cpu.sampling import inlined, kernel, within
from slowmo.model.kernels.cpu.simd import LANES, load, spread, store, where_above
from slowmo.model.slowmonet.blocks import TILE, WIDE_RADIUS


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
                        feature = load(first, channel * area + y * width + x)
                        at = (channel * rows + y + down) * stride + x + shift
                        a = a + feature * load(padded, at)
                        b = b + feature * load(padded, at + 1)
                        c = c + feature * load(padded, at + 2)
                    to = (down * window + shift) * area + y * width + x
                    store(out, to, a)
                    store(out, to + area, b)
                    store(out, to + 2 * area, c)


@inlined
def _fall_off(distance: Any) -> Any:
    """exp(-distance), as a series for its sixteenth root: a call to exp would not vectorise."""
    small, value = within(distance, float32(24)) * float32(-1 / 16), float32(1)
    for term in range(7, 0, -1):
        value = float32(1) + value * small * float32(1 / term)
    for _ in range(4):
        value *= value
    return value


@kernel
def cost_volume_stats(scores: Any, offsets: Any, out: Any) -> None:
    count, height, width = scores.shape
    total = np.empty(width, float32)
    for y in range(height):
        typical, peak = out[count, y], out[count + 1, y]
        across, down = out[count + 2, y], out[count + 3, y]
        for x in range(width):
            typical[x], peak[x], across[x], down[x], total[x] = 0, -np.inf, 0, 0, 0
        for n in range(count):
            row, share = scores[n, y], float32(1 / count)
            for x in range(width):
                typical[x] += row[x] * share
                peak[x] = max(row[x], peak[x])
        for n in range(count):
            row, contrast, right, below = scores[n, y], out[n, y], offsets[0, n], offsets[1, n]
            for x in range(width):
                contrast[x] = float32(3) * (row[x] - typical[x])
            for x in range(width):
                likelihood = _fall_off(float32(16) * (peak[x] - row[x]))
                total[x] += likelihood
                across[x] += likelihood * right
                down[x] += likelihood * below
        for x in range(width):
            across[x], down[x] = across[x] / total[x], down[x] / total[x]


@kernel
def best_matches(first: Any, padded: Any, out: Any, start: int, stop: int) -> None:
    """For some rows of tiles. Of equal matches the leftmost wins, and then the highest."""
    (depth, height, width), (_, rows, stride) = first.shape, padded.shape
    window, cells = TILE + 2 * WIDE_RADIUS, TILE * TILE
    step = (cells + ROWS + 1) * LANES
    features, sums = np.zeros((cells + ROWS) * depth, float32), np.empty(window * step, float32)
    scores, found = np.empty((cells, window), float32), np.empty((cells, window), float32)
    for top in range(start * TILE, stop * TILE, TILE):
        for left in range(0, width, TILE):
            count = TILE * min(TILE, height - top)
            for cell in range(count):
                y, x = top + cell // TILE, min(left + cell % TILE, width - 1)
                for channel in range(depth):
                    features[uintp(channel * (cells + ROWS) + cell)] = first[channel, y, x]
            for column in range(0, window, LANES):
                for row in range(window):
                    if not (
                        0 <= top + row - WIDE_RADIUS < height
                        and left + column - WIDE_RADIUS < width
                    ):
                        for cell in range(count):
                            store(sums, row * step + cell * LANES, spread(0))
                        continue
                    rivals = (top + row) * stride + left + column, rows * stride
                    multiply(
                        features,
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
                    out[0, y, x] = column - cell % TILE - WIDE_RADIUS
                    out[1, y, x] = found[cell, column] - cell // TILE - WIDE_RADIUS
                    out[2, y, x] = scores[cell, column]


@kernel
def photometric_features(first: Any, second: Any, out: Any) -> None:
    """For cells of 4 x 4 pixels. The last channel is left as the energy, before its logarithm."""
    _, height, width = out.shape
    mean, gain = np.empty(width, float32), np.empty(width, float32)
    for y in range(height):
        energy = out[32, y]
        mean[:], energy[:] = 0, 4e-4
        for pixel in range(16):
            a, b = first[4 * y + pixel // 4, pixel % 4 :], second[4 * y + pixel // 4, pixel % 4 :]
            detail, difference = out[pixel, y], out[16 + pixel, y]
            for x in range(width):
                detail[x], difference[x] = a[4 * x] + b[4 * x], float32(3) * (a[4 * x] - b[4 * x])
                mean[x] += detail[x] * float32(1 / 16)
        for pixel in range(16):
            detail, difference = out[pixel, y], out[16 + pixel, y]
            for x in range(width):
                detail[x] -= mean[x]
                energy[x] += (detail[x] ** 2 + difference[x] ** 2) * float32(1 / 16)
        for x in range(width):
            gain[x] = float32(1) / np.sqrt(energy[x])
        for channel in range(32):
            target = out[channel, y]
            for x in range(width):
                target[x] *= gain[x]
