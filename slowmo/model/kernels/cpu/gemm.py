"""The small matrix product at the heart of the CPU's layers and of its wide search."""

from typing import Any

from numpy import uintp

from slowmo.model.kernels.cpu.sampling import inlined
from slowmo.model.kernels.cpu.simd import LANES, load, spread, store

ROWS = 6
"""Sums of this many rows fill the registers of AVX2. Rows are made in whole groups of it."""


@inlined
def multiply(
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
