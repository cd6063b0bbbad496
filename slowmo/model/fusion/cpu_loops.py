"""The CPU's fused loops: no temporary is larger than a few rows.

Each loop does one thing to one row, so that LLVM can vectorise all but the one that gathers.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy import float32, int32, uint32

from slowmo.model.seams import SEAM
from slowmo.model.spline import MARGIN, POLE, REACH, SPANS, side_weight

_SIDES = tuple(float32(side_weight(span)) for span in SPANS)

_kernel: Any = numba.njit(
    cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy"
)
_intrinsic: Any = intrinsic


@_kernel
def _enlarger(field: Any, height: int, width: int) -> tuple[Any, ...]:
    """The tables and buffers with which `_enlarged_row` resizes a field or a flow."""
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


@_kernel
def _enlarged_row(field: Any, y: int, height: int, enlarger: Any) -> Any:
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


@_kernel
def _within(value: Any, most: Any) -> Any:
    """Written so that a NaN ends up inside too."""
    value = value if value > 0 else float32(0)
    return value if value < most else most


@_kernel
def fit_spline(source: Any, out: Any) -> None:
    """Across by `spline`'s short filters; down by the recursion that they stand for."""
    (height, width), border = source.shape, MARGIN + REACH
    line, spare = np.empty(width + 2 * border, float32), np.empty(width + 2 * border, float32)
    pole, rest = float32(POLE), float32(1 - POLE)
    for y in range(height):
        row, middle = source[y], line[border:]
        line[:border], line[border + width :] = row[0], row[width - 1]
        for x in range(width):
            middle[x] = row[x]
        count = len(line)
        for step in range(len(SPANS)):
            count, side = count - 2 * SPANS[step], _SIDES[step]
            own, after = line[SPANS[step] :], line[2 * SPANS[step] :]
            for x in range(count):
                spare[x] = own[x] + side * (line[x] + after[x] - own[x] - own[x])
            line, spare = spare, line
        # The first and last rows repeat into the margins.
        for down in range(y + MARGIN if y else 0, y + MARGIN + 1 if y < height - 1 else len(out)):
            target, above = out[down], out[down - 1] if down else line
            for x in range(count):
                target[x] = rest * line[x] + pole * above[x]
    target = out[-1]
    for x in range(len(target)):
        target[x] = line[x] + (target[x] - line[x]) / (float32(1) + pole)
    for y in range(len(out) - 2, -1, -1):
        target, below = out[y], out[y + 1]
        for x in range(len(target)):
            target[x] = rest * target[x] + pole * below[x]


@_kernel
def _weights(offset: float) -> tuple[Any, Any, Any, Any]:
    rest, sixth, least = float32(1) - offset, float32(1 / 6), float32(1 / 42)
    first, last = rest * (rest * rest * sixth + least), offset * (offset * offset * sixth + least)
    slope = float32(1 / 14) + offset * (float32(0.5) * offset - float32(1))
    second = float32(13 / 21) + offset * slope
    return first, second, float32(1) - first - second - last, last


@_intrinsic
def _mix_rows(_: Any, pixels: Any, at: Any, stride: Any, weights: Any, out: Any, to: Any) -> Any:
    """`out[to:to + 4]` = the weighted sum of four rows of four pixels. LLVM won't vectorise it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pixels, at, stride, weights, out, to = arguments
        four = ir.VectorType(ir.FloatType(), 4)

        def place(array: Any, index: Any) -> Any:
            data = context.make_array(signature.args[0])(context, builder, array).data
            return builder.bitcast(builder.gep(data, [index]), four.as_pointer())

        total = four([-0.0] * 4)
        for row in range(4):
            weight, spread = builder.extract_value(weights, row), four(ir.Undefined)
            for lane in range(4):
                spread = builder.insert_element(spread, weight, ir.IntType(32)(lane))
            taps = builder.load(place(pixels, at), align=4)
            term = builder.fmul(taps, spread, flags=["contract"])
            total, at = builder.fadd(total, term, flags=["contract"]), builder.add(at, stride)
        builder.store(total, place(out, to), align=4)

    return numba.void(pixels, numba.intp, numba.intp, weights, out, numba.intp), emit


@_kernel
def _read_row(spline: Any, y: int, flow_x: Any, flow_y: Any, scratch: Any, out: Any) -> None:
    (index, rows, taps), stride, pixels = scratch, spline.shape[1], spline.ravel()
    most_x, most_y = float32(stride - 2 * MARGIN - 1), float32(len(spline) - 2 * MARGIN - 1)
    across, down, e, f, g, h = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    for x in range(len(out)):
        at_x = _within(float32(int32(x)) + flow_x[x], most_x)
        at_y = _within(float32(y) + flow_y[x], most_y)
        left, top = int32(at_x), int32(at_y)
        across[x], down[x] = at_x - float32(left), at_y - float32(top)
        index[x] = (top + int32(MARGIN - 1)) * int32(stride) + left + int32(MARGIN - 1)
    for x in range(len(out)):
        e[x], f[x], g[x], h[x] = _weights(down[x])
    for x in range(len(out)):
        _mix_rows(pixels, index[x], stride, (e[x], f[x], g[x], h[x]), taps, 4 * x)
    for x in range(len(out)):
        a, b, c, d = _weights(across[x])
        out[x] = a * taps[4 * x] + b * taps[4 * x + 1] + c * taps[4 * x + 2] + d * taps[4 * x + 3]


@_kernel
def _find_seams(field: Any, top: int, left: Any, spread: Any, found: Any) -> int:
    """List the pixels that lie on a seam between two rows of cells, and count them."""
    last, count = field.shape[2] - 1, 0
    spread[:] = 0
    for channel in range(4):
        above, below = field[channel, top], field[channel, min(top + 1, field.shape[1] - 1)]
        for x in range(last):
            a, b, c, d = above[x], above[x + 1], below[x], below[x + 1]
            spread[x] = max(spread[x], max(max(a, b), max(c, d)) - min(min(a, b), min(c, d)))
        spread[last] = max(spread[last], abs(above[last] - below[last]))
    for x in range(len(left)):
        found[count] = x
        count += spread[left[x]] > SEAM
    return count


@_kernel
def _remake_seams(
    sources: Any, field: Any, y: int, found: Any, enlarger: Any, scratch: Any, rows: Any, out: Any
) -> None:
    (first, first_spline, second, second_spline), (left, right_share, scales) = (
        sources,
        enlarger[:3],
    )
    at, count = max((y + 0.5) * field.shape[1] / len(first) - 0.5, 0.0), len(found)
    early, late, cell = rows[0, :count], rows[1, :count], rows[3:]
    for x in found:
        out[x] = 0
    for corner in range(4):
        row, right = min(int(at) + corner // 2, field.shape[1] - 1), corner % 2
        for channel in range(len(field)):
            values, target = field[channel, row], cell[channel]
            for n, x in enumerate(found):
                target[n] = scales[channel] * values[min(left[x] + right, len(values) - 1)]
                # The pixels are packed together, and the flow makes up for that.
                target[n] += x - n if channel == 0 or channel == 2 else 0
        _read_row(first_spline, y, cell[0], cell[1], scratch, early)
        _read_row(second_spline, y, cell[2], cell[3], scratch, late)
        weight = at % 1 if corner // 2 else 1 - at % 1
        for n, x in enumerate(found):
            value = early[n] + cell[4, n] * (late[n] - early[n])
            if len(field) > 5:
                one, other = float32(first[y, x]), float32(second[y, x])
                value += cell[5, n] * (one + cell[4, n] * (other - one) - value)
            out[x] += weight * (right_share[x] if right else 1 - right_share[x]) * value


@_kernel
def compose_rows(
    first: Any,
    first_spline: Any,
    second: Any,
    second_spline: Any,
    field: Any,
    seams: bool,
    peak: float,
    start: int,
    stop: int,
    out: Any,
) -> None:
    """Fill `out[start:stop]`."""
    (height, width), layers = out.shape, len(field) // 5
    enlarger, rows = _enlarger(field, height, width), np.empty((9, width), float32)
    scratch = np.empty(width, uint32), np.empty((6, width), float32), np.empty(4 * width, float32)
    early, late, blend = rows[0], rows[1], rows[2]
    found, count, searched = np.empty(width, int32), 0, -1
    for y in range(start, stop):
        line = _enlarged_row(field, y, height, enlarger)
        for layer in range(0, 5 * layers, 5):
            _read_row(first_spline, y, line[layer], line[layer + 1], scratch, early)
            _read_row(second_spline, y, line[layer + 2], line[layer + 3], scratch, late)
            share, opacity = line[layer + 4], line[2 * layer]
            for x in range(width):
                value = early[x] + share[x] * (late[x] - early[x])
                blend[x] = blend[x] + opacity[x] * (value - blend[x]) if layer else value
        if len(field) == 6 * layers:
            one, other, share, fade = first[y], second[y], line[4], line[-1]
            for x in range(width):
                unmoved = float32(one[x]) + share[x] * (float32(other[x]) - float32(one[x]))
                blend[x] += fade[x] * (unmoved - blend[x])
        if seams:
            cells = int(max((y + 0.5) * field.shape[1] / height - 0.5, 0.0))
            if cells != searched:
                searched, count = cells, _find_seams(field, cells, enlarger[0], early, found)
            sources = first, first_spline, second, second_spline
            _remake_seams(sources, field, y, found[:count], enlarger, scratch, rows, blend)
        target, top = out[y], float32(peak)
        if peak:
            for x in range(width):
                target[x] = int32(min(max(blend[x], float32(0)), top) + float32(0.5))
        else:
            for x in range(width):
                target[x] = blend[x]


@_kernel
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
        place = place if zeros else _within(place, last)
        at[x] = int32(_within(place, max(last - float32(1), float32(0))))
        offset = place - float32(at[x])
        near[x] = max(float32(1) - abs(offset), float32(0))
        far[x] = max(float32(1) - abs(offset - float32(1)), float32(0)) if size > 1 else float32(0)


@_kernel
def warp(source: Any, flow: Any, out: Any, zeros: bool) -> None:
    (channels, rows, columns), (_, height, width) = source.shape, out.shape
    enlarger = _enlarger(flow, height, width)
    left, top = np.empty(width, int32), np.empty(width, int32)
    across, down = np.empty((2, width), float32), np.empty((2, width), float32)
    a, b, c, d = across[0], across[1], down[0], down[1]
    right, below = np.uint64(columns > 1), np.uint64(columns * (rows > 1))
    pixels = source.reshape(channels, rows * columns)
    for y in range(height):
        if flow.shape[1:] == out.shape[1:]:
            flow_x, flow_y = flow[0, y], flow[1, y]
        else:
            line = _enlarged_row(flow, y, height, enlarger)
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


@_kernel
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


@_kernel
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
