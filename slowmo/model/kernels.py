"""`warp.compose` for one plane, fused for the CPU: no temporary is larger than a few rows.

Each loop does one thing to one row, so that LLVM can vectorise all but the one that gathers.
"""

from typing import Any

import numba
import numpy as np
from numpy import float32, int32, uint32

MARGIN = 4
"""Pixels of repeated edge around a source, so that no tap needs a bounds check."""

_kernel: Any = numba.njit(
    cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy"
)


@_kernel
def _enlarge_row(field: Any, row: int, left: Any, share: Any, scales: Any, out: Any) -> None:
    last = uint32(field.shape[2] - 1)
    for channel in range(field.shape[0]):
        source, target, scale = field[channel, row], out[channel], scales[channel]
        for x in range(len(left)):
            near, far = source[left[x]], source[min(left[x] + uint32(1), last)]
            target[x] = scale * (near + share[x] * (far - near))


@_kernel
def _cubic_weights(offset: float) -> tuple[Any, Any, Any, Any]:
    """Keys' kernel with a = -0.75, as in torch."""
    rest = float32(1) - offset
    both = float32(-0.75) * offset * rest
    near = (float32(1.25) * offset - float32(2.25)) * offset * offset + float32(1)
    return both * rest, near, float32(1) - near - both, both * offset


@_kernel
def _sample_row(
    source: Any, y: int, flow_x: Any, flow_y: Any, index: Any, offsets: Any, taps: Any, out: Any
) -> None:
    stride, pixels = uint32(source.shape[1]), source.ravel()
    most_x = float32(source.shape[1] - MARGIN)
    most_y = float32(source.shape[0] - MARGIN)
    across, down = offsets[0], offsets[1]
    for x in range(len(index)):
        # Written so that a NaN ends up inside too.
        at_x = float32(int32(x + MARGIN - 1)) + flow_x[x]
        at_y = float32(y + MARGIN - 1) + flow_y[x]
        at_x, at_y = (at_x if at_x > 0 else float32(0)), (at_y if at_y > 0 else float32(0))
        at_x, at_y = (at_x if at_x < most_x else most_x), (at_y if at_y < most_y else most_y)
        left, top = int32(at_x), int32(at_y)
        across[x], down[x] = at_x - float32(left), at_y - float32(top)
        index[x] = top * int32(stride) + left
    for row in range(4):
        line, found = pixels[row * stride :], taps[row]
        for x in range(len(index)):
            at = np.uint64(index[x])
            a, b, c, d = line[at], line[at + uint32(1)], line[at + uint32(2)], line[at + uint32(3)]
            found[4 * x], found[4 * x + 1], found[4 * x + 2], found[4 * x + 3] = a, b, c, d
    t0, t1, t2, t3 = taps[0], taps[1], taps[2], taps[3]
    for x in range(len(index)):
        a, b, c, d = _cubic_weights(across[x])
        e, f, g, h = _cubic_weights(down[x])
        i = 4 * x
        out[x] = (
            e
            * (
                a * float32(t0[i])
                + b * float32(t0[i + 1])
                + c * float32(t0[i + 2])
                + d * float32(t0[i + 3])
            )
            + f
            * (
                a * float32(t1[i])
                + b * float32(t1[i + 1])
                + c * float32(t1[i + 2])
                + d * float32(t1[i + 3])
            )
            + g
            * (
                a * float32(t2[i])
                + b * float32(t2[i + 1])
                + c * float32(t2[i + 2])
                + d * float32(t2[i + 3])
            )
            + h
            * (
                a * float32(t3[i])
                + b * float32(t3[i + 1])
                + c * float32(t3[i + 2])
                + d * float32(t3[i + 3])
            )
        )


@_kernel
def compose_rows(
    first: Any, second: Any, field: Any, peak: float, start: int, stop: int, out: Any
) -> None:
    """Fill `out[start:stop]`. The sources have a MARGIN; a `peak` of 0 means floats."""
    (height, width), (channels, rows, columns) = out.shape, field.shape
    left, share = np.empty(width, uint32), np.empty(width, float32)
    for x in range(width):
        at = max((x + 0.5) * columns / width - 0.5, 0.0)
        left[x], share[x] = int(at), at - int(at)
    scales = np.ones(channels, float32)
    for channel in range(channels - 1):
        if channel % 5 < 4:
            scales[channel] = height / rows if channel % 5 % 2 else width / columns
    upper, lower = np.empty((channels, width), float32), np.empty((channels, width), float32)
    line, offsets = np.empty((channels, width), float32), np.empty((2, width), float32)
    index, taps = np.empty(width, uint32), np.empty((4, 4 * width), first.dtype)
    early, late, blend = (
        np.empty(width, float32),
        np.empty(width, float32),
        np.empty(width, float32),
    )
    held = -2
    for y in range(start, stop):
        at = max((y + 0.5) * rows / height - 0.5, 0.0)
        row, down = int(at), float32(at - int(at))
        if row != held:
            upper, lower = lower, upper
            if row != held + 1:
                _enlarge_row(field, row, left, share, scales, upper)
            _enlarge_row(field, min(row + 1, rows - 1), left, share, scales, lower)
            held = row
        above, below, between = upper.ravel(), lower.ravel(), line.ravel()
        for x in range(len(between)):
            between[x] = above[x] + down * (below[x] - above[x])
        for layer in range(0, channels - 1, 5):
            _sample_row(first, y, line[layer], line[layer + 1], index, offsets, taps, early)
            _sample_row(second, y, line[layer + 2], line[layer + 3], index, offsets, taps, late)
            mix, opacity = line[layer + 4], line[channels - 1]
            for x in range(width):
                value = early[x] + mix[x] * (late[x] - early[x])
                blend[x] = blend[x] + opacity[x] * (value - blend[x]) if layer else value
        target, top = out[y], float32(peak)
        if peak:
            for x in range(width):
                target[x] = int32(min(max(blend[x], float32(0)), top) + float32(0.5))
        else:
            for x in range(width):
                target[x] = blend[x]
