"""Bilinear resizing, warping and splatting."""

from collections.abc import Sequence
from typing import Any

from slowmo.model.jit.arrays import Array, Lanes, Stack, across
from slowmo.model.jit.program import Plane, allocate, scratch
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
    minimum,
    where,
)
from slowmo.model.kernels.cpu.layout import nearest, padded
from slowmo.model.ops.warp import resize_flow


def source_place(pixel: Value, pixels: Value, cells: Value) -> Value:
    """Along one axis of a resized plane: where a pixel lies among the source's cells."""
    return clamp((pixel + 0.5) * (cells / pixels) - 0.5, 0.0, cells - 1)


class Resizer:
    """Some planes at another size, a row at a time. It keeps two source rows, resized across."""

    def __init__(self, planes: Sequence[Array], kept: Array, height: Value, width: Value) -> None:
        self._planes, self._kept, self._height, self._width = planes, kept, height, width
        self._last = Variable(-1)

    def move_to(self, y: Value) -> None:
        """Rows must come in order."""
        rows, columns = self._planes[0].height, self._planes[0].width
        at = source_place(y, self._height, rows)
        self.top = at.to(INT)
        self.down = at - self.top
        for row in loop(maximum(self._last.value + 1, self.top), self.top + 2):
            sources = [plane[minimum(row, rows - 1)] for plane in self._planes]
            for start in loop(0, self._width, LANES):
                place = source_place(Lanes(start).index, self._width, columns)
                left = minimum(place.to(INT), columns - 2)
                starts = left.lanes()
                for channel, source in enumerate(sources):
                    near, far = source.runs(starts, 2)
                    self._kept[2 * channel + (row & 1)][Lanes(start)] = lerp(
                        near, far, place - left
                    )
        self._last.value = self.top + 1

    def at(self, x: Lanes) -> list[Value]:
        upper, lower = (
            [self._kept[2 * n + (row & 1)][Lanes(x.start)] for n in range(len(self._planes))]
            for row in (self.top, self.top + 1)
        )
        return [lerp(a, b, self.down) for a, b in zip(upper, lower, strict=True)]


def resizable(planes: list[Plane]) -> list[Plane]:
    """A `Resizer` reads two columns at a time."""
    return planes if planes[0].width > 1 else padded(planes, (0, 1, 0, 0), None)


def resizer_rows(channels: int, width: int) -> Plane:
    return scratch(2 * channels, width + -width % LANES)


def _resize(source: Stack, kept: Array, out: Stack) -> None:
    for channel in loop(out.count):
        resizer, target = Resizer([source[channel]], kept, out.height, out.width), out[channel]
        for y in loop(out.height):
            resizer.move_to(y)
            for x in across(out.width):
                (target[y][x],) = resizer.at(x)


def resize_planes(pictures: Symbolic, size: Sequence[int]) -> Symbolic:
    planes = resizable(pictures.float().planes())
    out = allocate(len(planes), size)
    launch(_resize, planes, resizer_rows(1, size[1]), out)
    return Symbolic.of(out, *pictures.shape[:-2])


def _tent(pixel: Value, pixels: Value, cells: Value, tap: Value) -> tuple[Value, Value]:
    """One of the cells that a pixel averages, and its weight, as in Pillow's bilinear filter."""
    centre, reach = (pixel + 0.5) * (cells / pixels), maximum(cells / pixels, 1.0)
    cell = maximum(centre - reach + 0.5, 0.0).to(INT) + tap
    weight = maximum(1 - abs(cell + 0.5 - centre) / reach, 0.0)
    return minimum(cell, cells - 1), where(cell < cells, weight, 0.0)


def _antialiased(source: Array, line: Array, out: Array) -> None:
    sides = (source.height, out.height), (source.width, out.width)
    rows, columns = (maximum((2 * cells + pixels - 1) // pixels, 2) for cells, pixels in sides)
    for y in loop(out.height):
        total = Variable(0.0)
        for tap in loop(rows):
            row, weight = _tent(y, out.height, source.height, tap)
            total.value += weight
            for x in across(source.width):
                so_far = where(tap > 0, line.data[Lanes(x.start)], 0.0)
                line.data[Lanes(x.start)] = so_far + weight * source[row][x]
        for x in across(out.width):
            sums, weights = Variable(0.0, wide=True), Variable(0.0, wide=True)
            for tap in loop(columns):
                cells, weight = _tent(x.index, out.width, source.width, tap)
                sums.value += weight * line.data.runs(cells.lanes(), 1)[0]
                weights.value += weight
            out[y][x] = sums.value / (weights.value * total.value)


def interpolate(
    input: Symbolic,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    antialias: bool = False,
    **more: Any,
) -> Symbolic:
    size = size or [scale_factor * side for side in input.size]
    if any(more.values()) or mode not in ("nearest", "bilinear"):
        raise NotImplementedError("this interpolation")
    if not antialias:
        return nearest(input, size) if mode == "nearest" else resize_planes(input, size)
    out = allocate(input.shape[:2].numel(), size)
    for plane, target in zip(input.uncast().planes(), out, strict=True):
        launch(_antialiased, plane, scratch(1, plane.width + LANES), target)
    return Symbolic.of(out, *input.shape[:2])


def _taps(place: Value, size: Value, zeros: bool) -> tuple[Value, Value, Value]:
    """Along one axis: the first of two taps, and both their weights."""
    place = place if zeros else clamp(place, 0.0, size - 1)
    first = clamp(place, 0.0, size - 2).to(INT)
    near, far = (maximum(1 - abs(place - first - n), 0.0) for n in (0, 1))
    return first, near, far


def _warp(source: Stack, flow: Stack, out: Stack, *, zeros: bool) -> None:
    across_scale, down_scale = source.width / out.width, source.height / out.height
    for y in loop(out.height):
        flow_x, flow_y = flow[0][y], flow[1][y]
        for x in across(out.width):
            left, a, b = _taps(
                (x.index + flow_x[x] + 0.5) * across_scale - 0.5, source.width, zeros
            )
            top, c, d = _taps((y + flow_y[x] + 0.5) * down_scale - 0.5, source.height, zeros)

            def mix(
                rows: list[list[Value]], a: Value = a, b: Value = b, c: Value = c, d: Value = d
            ) -> Value:
                upper, lower = (a * near + b * far for near, far in rows)
                return c * upper + d * lower

            corner = top * source.stride + left
            for channel in loop(out.count):
                out[channel][y][x] = source[channel].window(corner, 2, mix)


def bilinear(source: Symbolic, flow: Any, zeros: bool) -> Symbolic:
    if min(source.size) < 2:
        raise NotImplementedError("a single row or column")
    size, (count, channels) = max(flow.size, source.size), source.shape[:2]
    flows: Any = resize_flow(flow, size)
    out = allocate(count * channels, size)
    for n, (planes, own) in enumerate(zip(source.pictures(), flows.pictures(), strict=True)):
        launch(_warp, planes, own, out[n * channels : (n + 1) * channels], zeros=zeros)
    return Symbolic.of(out, count, channels)


def _splat(values: Stack, flow: Stack, sums: Stack) -> None:
    for channel in loop(sums.count):
        for run in across(sums.height * sums.width):
            sums[channel].data[run] = 0.0
    for y in loop(values.height):
        for x in loop(values.width):
            at_x = clamp(x + flow[0][y][x], -1.0, values.width) + 1
            at_y = clamp(y + flow[1][y][x], -1.0, values.height) + 1
            left, top = at_x.to(INT), at_y.to(INT)
            right, lower = at_x - left, at_y - top
            weights = [[b * a for a in (1 - right, right)] for b in (1 - lower, lower)]
            for channel in loop(sums.count):
                given, total = values[channel][y][x], sums[channel]
                for down, row in enumerate(weights):
                    target = total[top + down] + left
                    for n, weight in enumerate(row):
                        target[n] += given * weight


def splat(values: Symbolic, flow: Symbolic) -> Symbolic:
    (count, channels), (height, width) = values.shape[:2], values.size
    sums = allocate(count * channels, (height + 3, width + 3))
    for n, (planes, own) in enumerate(zip(values.pictures(), flow.pictures(), strict=True)):
        launch(_splat, planes, own, sums[n * channels : (n + 1) * channels])
    return Symbolic.of(sums, count, channels)[..., 1 : height + 1, 1 : width + 1]
