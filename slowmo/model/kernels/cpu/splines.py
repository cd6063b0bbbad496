"""Fitting splines to planes, and reading them between their pixels."""

from typing import Any

from slowmo.model.jit.arrays import Array, Lanes, Stack, across
from slowmo.model.jit.program import allocate, scratch
from slowmo.model.jit.symbolic import Symbolic, launch
from slowmo.model.jit.vectors import (
    INT,
    LANES,
    Value,
    Variable,
    clamp,
    lerp,
    loop,
    maximum,
    where,
)
from slowmo.model.ops.spline import (
    MARGIN,
    POLE,
    REACH,
    SPANS,
    inner_weight,
    outer_weight,
    side_weight,
)

_BORDER = MARGIN + REACH


def _fit(source: Array, lines: Array, out: Array) -> None:
    """Across by `spline`'s short filters; down by the recursion that they stand for."""
    height, width = source.height, source.width
    for y in loop(out.height):
        row, line = source[clamp(y - MARGIN, 0, height - 1)], lines[0]
        for edge in range(0, _BORDER, LANES):
            line[Lanes(edge)] = row[0]
        for x in across(width):
            line[Lanes(x.start + _BORDER)] = row[x]
        for edge in range(0, _BORDER, LANES):
            line[Lanes(_BORDER + width + edge)] = row[width - 1]
        for step, span in enumerate(SPANS):
            line, filtered = lines[step], lines[step + 1]
            for start in loop(0, width + 2 * _BORDER, LANES):
                before, own, after = (line[Lanes(start + n * span)] for n in range(3))
                filtered[Lanes(start)] = own + side_weight(span) * (before + after - own - own)
        above = out[maximum(y - 1, 0)]
        for x in across(out.width):
            own = filtered[Lanes(x.start)]
            out[y][x] = lerp(own, where(y > 0, above[x], own), POLE)
    last = out[out.height - 1]
    for x in across(out.width):
        last[x] = lerp(lines[len(SPANS)][x], last[x], 1 / (1 + POLE))
    for n in loop(1, out.height):
        target, below = out[out.height - 1 - n], out[out.height - n]
        for x in across(out.width):
            target[x] = lerp(target[x], below[x], POLE)


def fit_spline(pictures: Symbolic) -> Symbolic:
    planes, (height, width) = pictures.planes(), pictures.size
    out = allocate(len(planes), (height + 2 * MARGIN, width + 2 * MARGIN))
    length = width + 2 * _BORDER + 2 * LANES
    for plane, target in zip(planes, out, strict=True):
        launch(_fit, plane, scratch(len(SPANS) + 1, length + -length % LANES), target)
    return Symbolic.of(out, *pictures.shape[:2])


def _weights(offset: Value) -> list[Value]:
    first, second, last = outer_weight(1 - offset), inner_weight(offset), outer_weight(offset)
    return [first, second, 1 - first - second - last, last]


def _derivatives(offset: Value) -> list[Value]:
    first, last = (0.5 * each * each + 1 / 42 for each in (1 - offset, offset))
    second = 1 / 14 + offset * (1.5 * offset - 2)
    return [-first, second, first - second - last, last]


def _weighted(weights: list[Value], taps: list[Value]) -> Value:
    first, *rest = (weight * tap for weight, tap in zip(weights, taps, strict=True))
    return sum(rest, first)


def _located(spline: Array | Stack, x: Value, y: Value) -> tuple[Value, Value, Value]:
    """The offset of a place's first tap, and how far it lies across and down between pixels."""
    x, y = (
        clamp(x, 0.0, spline.width - 2 * MARGIN - 1),
        clamp(y, 0.0, spline.height - 2 * MARGIN - 1),
    )
    left, top = x.to(INT), y.to(INT)
    return top * spline.stride + left + (MARGIN - 1) * (spline.stride + 1), x - left, y - top


def spline_at(spline: Array, x: Value, y: Value) -> Value:
    corner, right, down = _located(spline, x, y)
    columns, rows = _weights(right), _weights(down)
    return spline.window(
        corner, 4, lambda taps: _weighted(rows, [_weighted(columns, row) for row in taps])
    )


def _read(spline: Stack, flow: Stack, out: Stack) -> None:
    for channel in loop(out.count):
        for y in loop(out.height):
            for x in across(out.width):
                at = x.index + flow[0][y][x], y + flow[1][y][x]
                out[channel][y][x] = spline_at(spline[channel], *at)


def read_spline(spline: Symbolic, flow: Symbolic) -> Symbolic:
    out = []
    for planes, own in zip(spline.pictures(), flow.pictures(), strict=True):
        out += (picture := allocate(len(planes), flow.size))
        launch(_read, planes, own, picture)
    return Symbolic.of(out, len(flow), -1)


def _gradient_by_flow(spline: Stack, flow: Stack, grad_output: Stack, out: Stack) -> None:
    for y in loop(out.height):
        for x in across(out.width):
            free = x.index + flow[0][y][x], y + flow[1][y][x]
            corner, right, down = _located(spline, *free)
            columns, rows = _weights(right), _weights(down)
            slopes = (_derivatives(right), rows), (columns, _derivatives(down))
            for axis, (first, second) in enumerate(slopes):

                def mix(taps: list[list[Value]], first: Any = first, second: Any = second) -> Value:
                    return _weighted(second, [_weighted(first, row) for row in taps])

                total = Variable(0.0, wide=True)
                for channel in loop(spline.count):
                    total.value += grad_output[channel][y][x] * spline[channel].window(
                        corner, 4, mix
                    )
                inside = (free[axis] >= 0) & (free[axis] <= (out.width, out.height)[axis] - 1)
                out[axis][y][x] = where(inside, total.value, 0.0)


def _gradient_by_spline(flow: Stack, grad_output: Stack, out: Stack) -> None:
    for channel in loop(out.count):
        for run in across(out.height * out.width):
            out[channel].data[run] = 0.0
    for y in loop(flow.height):
        for x in loop(flow.width):
            corner, right, down = _located(out, x + flow[0][y][x], y + flow[1][y][x])
            columns, rows = _weights(right), _weights(down)
            for channel in loop(out.count):
                given, sums = grad_output[channel][y][x], out[channel]
                for n, row in enumerate(rows):
                    target = sums[n] + corner
                    for m, column in enumerate(columns):
                        target[m] += given * row * column


def read_spline_backward(
    spline: Symbolic, flow: Symbolic, grad_output: Symbolic, of_spline: bool
) -> tuple[Symbolic | None, Symbolic]:
    count, channels = spline.shape[:2]
    by_spline, by_flow = allocate(count * channels, spline.size), allocate(2 * count, flow.size)
    for n, given in enumerate(
        zip(*(each.pictures() for each in (spline, flow, grad_output)), strict=True)
    ):
        launch(_gradient_by_flow, *given, by_flow[2 * n : 2 * n + 2])
        if of_spline:
            launch(_gradient_by_spline, *given[1:], by_spline[n * channels : (n + 1) * channels])
    return Symbolic.of(by_spline, count, -1) if of_spline else None, Symbolic.of(by_flow, count, 2)
