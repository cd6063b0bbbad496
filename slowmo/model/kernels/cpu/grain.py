"""The CPU's loops that measure a plane's fine detail, and raise it."""

from typing import Any

import numpy as np
from numpy import float32, int32

from slowmo.model.kernels.cpu.sampling import enlarged_row, enlarger_for, inlined, kernel
from slowmo.model.ops.grain import BLOCK


@inlined
def _laplacian(above: Any, row: Any, below: Any, out: Any) -> None:
    last = len(row) - 1
    for x in range(len(row)):
        out[x] = above[x] + below[x] - float32(4) * row[x]
    inner, right = out[1:], row[1:]
    for x in range(last):
        inner[x] += row[x]
    for x in range(last):
        out[x] += right[x]
    out[0] += row[0]
    out[last] += row[last]


@kernel
def fine_detail(plane: Any, rounded: bool, out: Any) -> None:
    height, width = plane.shape
    rows, line, total = (
        np.empty((3, width), float32),
        np.empty(width, float32),
        np.zeros(width, float32),
    )
    for y in range(-1, height):
        source, target = plane[min(y + 1, height - 1)], rows[(y + 1) % 3]
        for x in range(width):
            target[x] = np.floor(source[x] + float32(0.5)) if rounded else source[x]
        if y < 0:
            continue
        _laplacian(rows[max(y - 1, 0) % 3], rows[y % 3], target, line)
        for x in range(width):
            total[x] += abs(line[x])
        if y % BLOCK == BLOCK - 1 or y == height - 1:
            for block in range(out.shape[1]):
                part = total[BLOCK * block : BLOCK * (block + 1)]
                out[y // BLOCK, block] = part.sum() / (len(part) * (y % BLOCK + 1))
            total[:] = 0


@kernel
def sharpened(
    plane: Any, first: Any, second: Any, gains: Any, peak: float, out: Any, start: int, stop: int
) -> None:
    """Fill `out[start:stop]`."""
    height, width = plane.shape
    enlarger, line = enlarger_for(gains, height, width), np.empty(width, float32)
    enlarger[2][:] = 1  # They are no flows, and keep their size.
    top, rounding = float32(peak), float32(0.25 if peak else 0)
    for y in range(start, stop):
        row, one, other, target = plane[y], first[y], second[y], out[y]
        _laplacian(plane[max(y - 1, 0)], row, plane[min(y + 1, height - 1)], line)
        enlarged = enlarged_row(gains, y, height, enlarger)
        gain, limit = enlarged[0], enlarged[1]
        for x in range(width):
            moved = (one[x] != other[x]) | (abs(row[x] - float32(one[x])) > rounding)
            change = gain[x] * min(max(line[x], -limit[x]), limit[x])
            line[x] = row[x] - change if moved else row[x]
        if peak:
            for x in range(width):
                target[x] = int32(min(max(line[x], float32(0)), top) + float32(0.5))
        else:
            for x in range(width):
                target[x] = line[x]
