"""The CPU's loops for the network's steps: no temporary is larger than a few rows.

Each loop does one thing to one row, so that LLVM can vectorise all but the one that gathers.
"""

from typing import Any

import numba
import numpy as np
from numpy import float32, int32, uint32

kernel: Any = numba.njit(
    cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy"
)


@kernel
def enlarger_for(field: Any, height: int, width: int) -> tuple[Any, ...]:
    """The tables and buffers with which `enlarged_row` resizes a field or a flow."""
    channels, rows, columns = field.shape
    left, share = np.empty(width, uint32), np.empty(width, float32)
    for x in range(width):
        at = max((x + 0.5) * columns / width - 0.5, 0.0)
        left[x], share[x] = int(at), at - int(at)
    scales = np.ones(channels, float32)
    for channel in range(channels // 5 * 5 or channels):
        if channel % 5 < 4:
            scales[channel] = height / rows if channel % 5 % 2 else width / columns
    widened, held = np.empty((2, channels, width), float32), np.full(2, -1)
    return left, share, scales, widened, held, np.empty((channels, width), float32)


@kernel
def enlarged_row(field: Any, y: int, height: int, enlarger: Any) -> Any:
    left, share, scales, widened, held, line = enlarger
    channels, rows, columns = field.shape
    at = max((y + 0.5) * rows / height - 0.5, 0.0)
    top, down, last = int(at), float32(at - int(at)), uint32(columns - 1)
    for row in range(top, top + 2):
        if held[row % 2] == row:
            continue
        held[row % 2] = row
        for channel in range(channels):
            source, target = field[channel, min(row, rows - 1)], widened[row % 2, channel]
            scale = scales[channel]
            for x in range(len(left)):
                near, far = source[left[x]], source[min(left[x] + uint32(1), last)]
                target[x] = scale * (near + share[x] * (far - near))
    above, below, between = widened[top % 2].ravel(), widened[1 - top % 2].ravel(), line.ravel()
    for x in range(len(between)):
        between[x] = above[x] + down * (below[x] - above[x])
    return line


@kernel
def within(value: Any, most: Any) -> Any:
    """Written so that a NaN ends up inside too."""
    value = value if value > 0 else float32(0)
    return value if value < most else most


@kernel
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
def correlate(first: Any, padded: Any, out: Any) -> None:
    """Takes channels four at a time, so there must be a multiple of four."""
    channels, height, width = first.shape
    window = padded.shape[1] - height + 1
    for y in range(height):
        for offset in range(window * window):
            row, shift, target = y + offset // window, np.uint64(offset % window), out[offset, y]
            target[:] = 0
            for c in range(0, channels, 4):
                for x in range(np.uint64(width)):
                    target[x] += (
                        first[c, y, x] * padded[c, row, x + shift]
                        + first[c + 1, y, x] * padded[c + 1, row, x + shift]
                        + first[c + 2, y, x] * padded[c + 2, row, x + shift]
                        + first[c + 3, y, x] * padded[c + 3, row, x + shift]
                    )


@kernel
def compare(first: Any, second: Any, out: Any) -> None:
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
