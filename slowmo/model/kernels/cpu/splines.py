"""The CPU's loops that fit splines, and compose a plane from them."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy import float32, int32, uint32

from slowmo.model.kernels.cpu.sampling import enlarged_row, enlarger_for, inlined, kernel, within
from slowmo.model.kernels.cpu.simd import address, intrinsic, repeated
from slowmo.model.ops.boundaries import BOUNDARY_JUMP
from slowmo.model.ops.intermediate_flow import BLEND_MASK, FLOW_T0, FLOW_T1, LAYER, OPACITY
from slowmo.model.ops.spline import MARGIN, POLE, REACH, SPANS, side_weight

_SIDES = tuple(float32(side_weight(span)) for span in SPANS)


@kernel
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


@inlined
def _weights(offset: float) -> tuple[Any, Any, Any, Any]:
    rest, sixth, least = float32(1) - offset, float32(1 / 6), float32(1 / 42)
    first, last = rest * (rest * rest * sixth + least), offset * (offset * offset * sixth + least)
    inner = float32(1 / 14) + offset * (float32(0.5) * offset - float32(1))
    second = float32(13 / 21) + offset * inner
    return first, second, float32(1) - first - second - last, last


@intrinsic
def _mix_rows(_: Any, pixels: Any, at: Any, stride: Any, weights: Any, out: Any, to: Any) -> Any:
    """`out[to:to + 4]` = the weighted sum of four rows of four pixels. LLVM won't vectorise it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pixels, at, stride, weights, out, to = arguments
        four = ir.VectorType(ir.FloatType(), 4)

        def place(array: Any, index: Any) -> Any:
            return address(context, builder, signature.args[0], array, index, four)

        total = four([-0.0] * 4)
        for row in range(4):
            spread = repeated(builder, builder.extract_value(weights, row), four)
            taps = builder.load(place(pixels, at), align=4)
            term = builder.fmul(taps, spread, flags=["contract"])
            total, at = builder.fadd(total, term, flags=["contract"]), builder.add(at, stride)
        builder.store(total, place(out, to), align=4)

    return numba.void(pixels, numba.intp, numba.intp, weights, out, numba.intp), emit


@kernel
def _read_row(spline: Any, y: int, flow_x: Any, flow_y: Any, scratch: Any, out: Any) -> None:
    (index, rows, taps), stride, pixels = scratch, spline.shape[1], spline.ravel()
    most_x, most_y = float32(stride - 2 * MARGIN - 1), float32(len(spline) - 2 * MARGIN - 1)
    across, down, e, f, g, h = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    for x in range(len(out)):
        at_x = within(float32(int32(x)) + flow_x[x], most_x)
        at_y = within(float32(y) + flow_y[x], most_y)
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


@inlined
def _scratch(width: int) -> tuple[Any, ...]:
    return np.empty(width, uint32), np.empty((6, width), float32), np.empty(4 * width, float32)


@kernel
def read_spline(spline: Any, flow: Any, out: Any) -> None:
    scratch = _scratch(out.shape[2])
    for channel in range(len(out)):
        for y in range(out.shape[1]):
            _read_row(spline[channel], y, flow[0, y], flow[1, y], scratch, out[channel, y])


@inlined
def _weight_derivatives(offset: float) -> tuple[Any, Any, Any, Any]:
    rest, half, least = float32(1) - offset, float32(0.5), float32(1 / 42)
    first, last = -(rest * rest * half + least), offset * offset * half + least
    second = float32(1 / 14) + offset * (float32(1.5) * offset - float32(2))
    return first, second, -(first + second + last), last


@kernel
def read_spline_backward(
    spline: Any, flow: Any, grad_output: Any, by_flow: Any, by_spline: Any
) -> None:
    """An empty `by_spline` is not wanted."""
    (channels, height, width), stride = grad_output.shape, spline.shape[2]
    pixels, sums = spline.ravel(), by_spline.ravel()
    for y in range(height):
        for x in range(width):
            free_x, free_y = float32(x) + flow[0, y, x], float32(y) + flow[1, y, x]
            at_x, at_y = within(free_x, float32(width - 1)), within(free_y, float32(height - 1))
            across, down = at_x - float32(int(at_x)), at_y - float32(int(at_y))
            columns, column_derivatives = _weights(across), _weight_derivatives(across)
            rows, row_derivatives = _weights(down), _weight_derivatives(down)
            by_x = by_y = float32(0)
            for channel in range(channels):
                top = channel * spline.shape[1] + int(at_y) + MARGIN - 1
                grad = grad_output[channel, y, x]
                for row in range(4):
                    start = (top + row) * stride + int(at_x) + MARGIN - 1
                    value = rise = float32(0)
                    for column in range(4):
                        value += columns[column] * pixels[np.uintp(start + column)]
                        rise += column_derivatives[column] * pixels[np.uintp(start + column)]
                    by_x += grad * rows[row] * rise
                    by_y += grad * row_derivatives[row] * value
                    if len(sums):
                        for column in range(4):
                            sums[np.uintp(start + column)] += grad * rows[row] * columns[column]
            by_flow[0, y, x] = by_x if at_x == free_x else 0
            by_flow[1, y, x] = by_y if at_y == free_y else 0


@inlined
def _find_boundaries(packed: Any, top: int, left: Any, spread: Any, found: Any) -> int:
    """List the pixels that lie on a motion boundary between two rows of cells, and count them."""
    last, count = packed.shape[2] - 1, 0
    spread[:] = 0
    for channel in range(FLOW_T0, BLEND_MASK):
        above, below = packed[channel, top], packed[channel, min(top + 1, packed.shape[1] - 1)]
        for x in range(last):
            a, b, c, d = above[x], above[x + 1], below[x], below[x + 1]
            spread[x] = max(spread[x], max(max(a, b), max(c, d)) - min(min(a, b), min(c, d)))
        spread[last] = max(spread[last], abs(above[last] - below[last]))
    for x in range(len(left)):
        found[count] = x
        count += spread[left[x]] > BOUNDARY_JUMP
    return count


@inlined
def _remake_boundaries(
    sources: Any, y: int, found: Any, enlarger: Any, scratch: Any, rows: Any, out: Any
) -> None:
    first, first_spline, second, second_spline, packed, fades = sources
    left, right_weight, scales = enlarger[:3]
    at, count = max((y + 0.5) * packed.shape[1] / len(first) - 0.5, 0.0), len(found)
    early, late, cell = rows[0, :count], rows[1, :count], rows[3:]
    for x in found:
        out[x] = 0
    for corner in range(4):
        row, right = min(int(at) + corner // 2, packed.shape[1] - 1), corner % 2
        for channel in range(len(packed)):
            values, target = packed[channel, row], cell[channel]
            for n, x in enumerate(found):
                target[n] = scales[channel] * values[min(left[x] + right, len(values) - 1)]
                # The pixels are packed together, and the flow makes up for that.
                target[n] += x - n if channel in (FLOW_T0, FLOW_T1) else 0
        _read_row(first_spline, y, cell[FLOW_T0], cell[FLOW_T0 + 1], scratch, early)
        _read_row(second_spline, y, cell[FLOW_T1], cell[FLOW_T1 + 1], scratch, late)
        weight = at % 1 if corner // 2 else 1 - at % 1
        for n, x in enumerate(found):
            value = early[n] + cell[BLEND_MASK, n] * (late[n] - early[n])
            if fades:
                one, other = float32(first[y, x]), float32(second[y, x])
                value += cell[LAYER, n] * (one + cell[BLEND_MASK, n] * (other - one) - value)
            out[x] += weight * (right_weight[x] if right else 1 - right_weight[x]) * value


@kernel
def compose_rows(
    first: Any,
    first_spline: Any,
    second: Any,
    second_spline: Any,
    packed: Any,
    layers: int,
    fades: bool,
    boundaries: bool,
    peak: float,
    out: Any,
    start: int,
    stop: int,
) -> None:
    """Fill `out[start:stop]`, by the parts of an `IntermediateFlow`."""
    height, width = out.shape
    enlarger, rows = enlarger_for(packed, height, width), np.empty((9, width), float32)
    scratch = _scratch(width)
    early, late, blend = rows[0], rows[1], rows[2]
    found, count, searched = np.empty(width, int32), 0, -1
    for y in range(start, stop):
        line = enlarged_row(packed, y, height, enlarger)
        for layer in range(0, LAYER * layers, LAYER):
            t0, t1 = layer + FLOW_T0, layer + FLOW_T1
            _read_row(first_spline, y, line[t0], line[t0 + 1], scratch, early)
            _read_row(second_spline, y, line[t1], line[t1 + 1], scratch, late)
            mask, opacity = line[layer + BLEND_MASK], line[OPACITY if layer else 0]
            for x in range(width):
                value = early[x] + mask[x] * (late[x] - early[x])
                blend[x] = blend[x] + opacity[x] * (value - blend[x]) if layer else value
        if fades:
            one, other, mask, fade = first[y], second[y], line[BLEND_MASK], line[-1]
            for x in range(width):
                unmoved = float32(one[x]) + mask[x] * (float32(other[x]) - float32(one[x]))
                blend[x] += fade[x] * (unmoved - blend[x])
        if boundaries:
            cells = int(max((y + 0.5) * packed.shape[1] / height - 0.5, 0.0))
            if cells != searched:
                searched, count = cells, _find_boundaries(packed, cells, enlarger[0], early, found)
            sources = first, first_spline, second, second_spline, packed, fades
            _remake_boundaries(sources, y, found[:count], enlarger, scratch, rows, blend)
        target, top = out[y], float32(peak)
        if peak:
            for x in range(width):
                target[x] = int32(min(max(blend[x], float32(0)), top) + float32(0.5))
        else:
            for x in range(width):
                target[x] = blend[x]
