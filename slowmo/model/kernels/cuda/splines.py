"""Triton kernels that fit splines, read them, and compose a plane from them."""

import triton.language as tl

from slowmo.model.kernels.cuda.layers import (
    RUN,
    among_cells,
    between_cells,
    four_cells,
    kernel,
    pixels,
    within,
)
from slowmo.model.ops import intermediate_flow as layout
from slowmo.model.ops import spline
from slowmo.model.ops.boundaries import BOUNDARY_JUMP

MARGIN, REACH, POLE = map(tl.constexpr, (spline.MARGIN, spline.REACH, spline.POLE))
JUMP, LAYER, OPACITY = map(tl.constexpr, (BOUNDARY_JUMP, layout.LAYER, layout.OPACITY))
FLOW_T0, FLOW_T1, BLEND_MASK = map(
    tl.constexpr, (layout.FLOW_T0, layout.FLOW_T1, layout.BLEND_MASK)
)


@kernel
def fit_axis(
    source: tl.tensor,
    rows: int,
    columns: int,
    out: tl.tensor,
    height: int,
    width: int,
    down: tl.constexpr,
) -> None:
    """Along one axis, which gains its margins."""
    picture, at, y, x, real = pixels(height, width)
    source += picture * rows * columns
    total = tl.zeros([RUN], tl.float32)
    for step in tl.static_range(REACH + 1):
        total *= POLE
        for side in tl.static_range(1 if step == REACH else 2):
            shift = (REACH - step) * (1 - 2 * side) - MARGIN
            row = tl.minimum(tl.maximum(y + shift, 0), rows - 1) if down else y
            column = x if down else tl.minimum(tl.maximum(x + shift, 0), columns - 1)
            total += tl.load(source + row * columns + column, real, 0).to(tl.float32)
    tl.store(out + picture * height * width + at, total * ((1 - POLE) / (1 + POLE)), real)


@kernel
def weight(offset: tl.tensor, tap: tl.constexpr, derivative: tl.constexpr) -> tl.tensor:
    """Of one of the four taps, or with `derivative` its derivative."""
    u = offset if tap % 2 else 1 - offset
    if tap == 0 or tap == 3:
        value = u * u * 0.5 + 1 / 42 if derivative else u * (u * u * (1 / 6) + 1 / 42)
    else:
        value = (
            1 / 14 + u * (1.5 * u - 2) if derivative else 13 / 21 + u * (1 / 14 + u * (0.5 * u - 1))
        )
    return -value if derivative and tap % 2 == 0 else value


@kernel
def value_at(
    plane: tl.tensor,
    y: tl.tensor,
    x: tl.tensor,
    height: int,
    width: int,
    by_y: tl.constexpr,
    by_x: tl.constexpr,
) -> tl.tensor:
    """The spline's value, or its derivative by either axis."""
    y, x, stride = within(y, height), within(x, width), width + 2 * MARGIN
    top, left = y.to(tl.int32), x.to(tl.int32)
    plane += (top + MARGIN - 1) * stride + left + MARGIN - 1
    total = tl.zeros([RUN], tl.float32)
    for row in tl.static_range(4):
        line = tl.zeros([RUN], tl.float32)
        for column in tl.static_range(4):
            line += weight(x - left, column, by_x) * tl.load(plane + row * stride + column)
        total += weight(y - top, row, by_y) * line
    return total


@kernel
def read(
    splines: tl.tensor,
    flow: tl.tensor,
    flow_batch: int,
    grad_output: tl.tensor,
    out: tl.tensor,
    height: int,
    width: int,
    channels: tl.constexpr,
) -> None:
    """The values; or, given `grad_output`, the gradient by the flow."""
    picture, at, y, x, real = pixels(height, width)
    area = height * width
    x += tl.load(flow + picture * flow_batch + at, real, 0.0)
    y += tl.load(flow + picture * flow_batch + area + at, real, 0.0)
    by_x, by_y = tl.zeros([RUN], tl.float32), tl.zeros([RUN], tl.float32)
    for channel in range(channels):
        number = picture * channels + channel
        plane = splines + number * (height + 2 * MARGIN) * (width + 2 * MARGIN)
        if grad_output is None:
            value = value_at(plane, y, x, height, width, False, False)
            tl.store(out + number * area + at, value, real)
        else:
            grad = tl.load(grad_output + number * area + at, real, 0.0)
            by_x += grad * value_at(plane, y, x, height, width, False, True)
            by_y += grad * value_at(plane, y, x, height, width, True, False)
    if grad_output is not None:
        tl.store(out + 2 * picture * area + at, tl.where(within(x, width) == x, by_x, 0.0), real)
        out += (2 * picture + 1) * area
        tl.store(out + at, tl.where(within(y, height) == y, by_y, 0.0), real)


@kernel
def blend(
    sources: tl.tuple,
    packed: tl.tensor,
    sizes: tl.tuple,
    row: tl.tensor,
    column: tl.tensor,
    layers: tl.constexpr,
    fades: tl.constexpr,
) -> tl.tensor:
    """This program's pixels, by the packed `IntermediateFlow` as it is at `row` and `column`."""
    first, first_spline, second, second_spline = sources
    rows, columns, height, width = sizes
    _, at, y, x, real = pixels(height, width)
    area = rows * columns
    for layer in tl.static_range(layers):
        mask = between_cells(
            packed + (LAYER * layer + BLEND_MASK) * area, rows, columns, row, column
        )
        value = tl.zeros([RUN], tl.float32)
        for side in tl.static_range(2):
            flow = packed + (LAYER * layer + (FLOW_T1 if side else FLOW_T0)) * area
            to_x = x + between_cells(flow, rows, columns, row, column) * (width / columns)
            to_y = y + between_cells(flow + area, rows, columns, row, column) * (height / rows)
            plane = second_spline if side else first_spline
            found = value_at(plane, to_y, to_x, height, width, False, False)
            value += found * (mask if side else 1 - mask)
        if layer == 0:
            total, first_mask = value, mask
        else:
            total += between_cells(packed + OPACITY * area, rows, columns, row, column) * (
                value - total
            )
    if fades:
        unmoved = tl.load(first + at, real, 0).to(tl.float32)
        unmoved += first_mask * (tl.load(second + at, real, 0).to(tl.float32) - unmoved)
        fade = between_cells(
            packed + (OPACITY + 1 if layers > 1 else LAYER) * area, rows, columns, row, column
        )
        total += fade * (unmoved - total)
    return total


@kernel
def compose(
    first: tl.tensor,
    first_spline: tl.tensor,
    second: tl.tensor,
    second_spline: tl.tensor,
    packed: tl.tensor,
    rows: int,
    columns: int,
    out: tl.tensor,
    height: int,
    width: int,
    layers: tl.constexpr,
    fades: tl.constexpr,
    boundaries: tl.constexpr,
    peak: tl.constexpr,
) -> None:
    _, at, y, x, real = pixels(height, width)
    sources, sizes = (first, first_spline, second, second_spline), (rows, columns, height, width)
    y, x = among_cells(y, rows, height), among_cells(x, columns, width)
    total = blend(sources, packed, sizes, y, x, layers, fades)
    if boundaries:
        spread = tl.zeros([RUN], tl.float32)
        for channel in tl.static_range(FLOW_T0, BLEND_MASK):
            a, b, c, d = four_cells(packed + channel * rows * columns, rows, columns, y, x)
            most = tl.maximum(tl.maximum(a, b), tl.maximum(c, d))
            spread = tl.maximum(spread, most - tl.minimum(tl.minimum(a, b), tl.minimum(c, d)))
        if tl.max(spread, 0) > JUMP:
            remade = tl.zeros([RUN], tl.float32)
            for corner in range(4):
                row, column = tl.floor(y) + corner // 2, tl.floor(x) + corner % 2
                nearness = (1 - tl.abs(y - row)) * (1 - tl.abs(x - column))
                row, column = within(row, rows), within(column, columns)
                remade += nearness * blend(sources, packed, sizes, row, column, layers, fades)
            total = tl.where(spread > JUMP, remade, total)
    if peak > 0:
        total = tl.minimum(tl.maximum(total, 0.0), peak) + 0.5
    tl.store(out + at, total, real)
