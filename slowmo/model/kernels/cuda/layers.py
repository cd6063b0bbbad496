"""Triton kernels for the network's steps. A program takes a run of pixels of one picture.

Pictures are planar; `*_batch` is the distance from one picture to the next.
"""

from typing import Any

import triton
import triton.language as tl

RUN = tl.constexpr(256)


def kernel(function: Any) -> Any:
    """Compiled once for all sizes; Triton would compile again for each pattern of multiples."""
    hints = function.__annotations__
    sizes, tensors = ([name for name in hints if hints[name] is kind] for kind in (int, tl.tensor))
    return triton.jit(function, do_not_specialize=sizes, do_not_specialize_on_alignment=tensors)


@kernel
def pixels(height: int, width: int) -> tuple[tl.tensor, ...]:
    """This program's picture, its pixels' indices, rows and columns, and which of them exist."""
    at = tl.program_id(0) * RUN + tl.arange(0, RUN)
    return tl.program_id(1).to(tl.int64), at, at // width, at % width, at < height * width


@kernel
def within(place: tl.tensor, size: int) -> tl.tensor:
    """Written so that a NaN ends up inside too."""
    place = tl.where(place > 0, place, 0.0)
    return tl.minimum(place, size - 1.0)


@kernel
def among_cells(at: tl.tensor, cells: int, size: int) -> tl.tensor:
    """Where a pixel lies on a coarser or finer grid."""
    return within((at + 0.5) * (cells / size) - 0.5, cells)


@kernel
def four_cells(
    plane: tl.tensor, rows: int, columns: int, y: tl.tensor, x: tl.tensor
) -> tuple[tl.tensor, ...]:
    top, left = y.to(tl.int32), x.to(tl.int32)
    above, below = plane + top * columns, plane + tl.minimum(top + 1, rows - 1) * columns
    right = tl.minimum(left + 1, columns - 1)
    return (
        tl.load(above + left),
        tl.load(above + right),
        tl.load(below + left),
        tl.load(below + right),
    )


@kernel
def between_cells(
    plane: tl.tensor, rows: int, columns: int, y: tl.tensor, x: tl.tensor
) -> tl.tensor:
    a, b, c, d = four_cells(plane, rows, columns, y, x)
    upper, lower = a + (x - tl.floor(x)) * (b - a), c + (x - tl.floor(x)) * (d - c)
    return upper + (y - tl.floor(y)) * (lower - upper)


@kernel
def resize(
    source: tl.tensor, batch: int, rows: int, columns: int, out: tl.tensor, height: int, width: int
) -> None:
    picture, at, y, x, real = pixels(height, width)
    plane = source + picture * batch + tl.program_id(2) * rows * columns
    out += (picture * tl.num_programs(2) + tl.program_id(2)) * height * width
    y, x = among_cells(y, rows, height), among_cells(x, columns, width)
    tl.store(out + at, between_cells(plane, rows, columns, y, x), real)


@kernel
def bilinear(
    source: tl.tensor,
    source_batch: int,
    rows: int,
    columns: int,
    flow: tl.tensor,
    flow_batch: int,
    out: tl.tensor,
    height: int,
    width: int,
    zeros: tl.constexpr,
) -> None:
    picture, at, y, x, real = pixels(height, width)
    flow += picture * flow_batch + at
    x = (x + 0.5 + tl.load(flow, real, 0.0)) * (columns / width) - 0.5
    y = (y + 0.5 + tl.load(flow + height * width, real, 0.0)) * (rows / height) - 0.5
    if not zeros:
        x, y = within(x, columns), within(y, rows)
    left, top = within(x, columns).to(tl.int32), within(y, rows).to(tl.int32)
    source += picture * source_batch + tl.program_id(2) * rows * columns
    total = tl.zeros([RUN], tl.float32)
    for tap in tl.static_range(4):
        row, column = top + tap // 2, left + tap % 2
        weight = tl.maximum(1 - tl.abs(x - column), 0.0) * tl.maximum(1 - tl.abs(y - row), 0.0)
        total += weight * tl.load(
            source + row * columns + column, (row < rows) & (column < columns), 0.0
        )
    out += (picture * tl.num_programs(2) + tl.program_id(2)) * height * width
    tl.store(out + at, total, real)


@kernel
def splat(
    values: tl.tensor,
    values_batch: int,
    flow: tl.tensor,
    flow_batch: int,
    out: tl.tensor,
    height: int,
    width: int,
) -> None:
    picture, at, y, x, real = pixels(height, width)
    flow += picture * flow_batch + at
    x = within(x + 1 + tl.load(flow, real, 0.0), width + 2) - 1
    y = within(y + 1 + tl.load(flow + height * width, real, 0.0), height + 2) - 1
    value = tl.load(values + picture * values_batch + tl.program_id(2) * height * width + at, real)
    out += (picture * tl.num_programs(2) + tl.program_id(2)) * height * width
    for tap in tl.static_range(4):
        row, column = tl.floor(y).to(tl.int32) + tap // 2, tl.floor(x).to(tl.int32) + tap % 2
        weight = (1 - tl.abs(x - column)) * (1 - tl.abs(y - row))
        lands = real & (row >= 0) & (row < height) & (column >= 0) & (column < width)
        tl.atomic_add(out + row * width + column, weight * value, lands, sem="relaxed")


@kernel
def correlate(
    first: tl.tensor,
    first_batch: int,
    second: tl.tensor,
    second_batch: int,
    out: tl.tensor,
    height: int,
    width: int,
    channels: tl.constexpr,
    radius: tl.constexpr,
) -> None:
    picture, at, y, x, real = pixels(height, width)
    offset = tl.program_id(2)
    y, x = y + offset // (2 * radius + 1) - radius, x + offset % (2 * radius + 1) - radius
    seen = real & (y >= 0) & (y < height) & (x >= 0) & (x < width)
    first, second = first + picture * first_batch + at, second + picture * second_batch
    total = tl.zeros([RUN], tl.float32)
    for channel in tl.static_range(channels):
        plane = channel * height * width
        other = tl.load(second + plane + y * width + x, seen, 0.0)
        total += tl.load(first + plane, real, 0.0) * other
    tl.store(out + (picture * tl.num_programs(2) + offset) * height * width + at, total, real)


@kernel
def correlate_backward(
    grad_output: tl.tensor,
    other: tl.tensor,
    other_batch: int,
    out: tl.tensor,
    height: int,
    width: int,
    radius: tl.constexpr,
    of_second: tl.constexpr,
) -> None:
    picture, at, y, x, real = pixels(height, width)
    window: tl.constexpr = 2 * radius + 1
    grad_output += picture * window * window * height * width
    other += picture * other_batch + tl.program_id(2) * height * width
    total = tl.zeros([RUN], tl.float32)
    for down in range(window):
        for across in tl.static_range(window):
            row = y + (radius - down if of_second else down - radius)
            column = x + (radius - across if of_second else across - radius)
            seen = real & (row >= 0) & (row < height) & (column >= 0) & (column < width)
            there, plane = row * width + column, (down * window + across) * height * width
            grad = tl.load(grad_output + plane + (there if of_second else at), seen, 0.0)
            total += grad * tl.load(other + there, seen, 0.0)
    out += (picture * tl.num_programs(2) + tl.program_id(2)) * height * width
    tl.store(out + at, total, real)


@kernel
def cost_volume_stats(
    scores: tl.tensor,
    offsets: tl.tensor,
    out: tl.tensor,
    area: int,
    count: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """A program takes all the scores of 32 pixels."""
    picture, at = tl.program_id(1).to(tl.int64), tl.program_id(0) * 32 + tl.arange(0, 32)
    index, real = tl.arange(0, block)[:, None], at < area
    listed = index < count
    score = tl.load(scores + (picture * count + index) * area + at, listed & real, 0.0)
    typical, peak = tl.sum(score, 0) / count, tl.max(tl.where(listed, score, -1e9), 0)
    likelihood = tl.where(listed, tl.exp(16 * (score - peak)), 0.0)
    out += picture * (count + 4) * area + at
    tl.store(out + index * area, 3 * (score - typical), listed & real)
    tl.store(out + count * area, typical, real)
    tl.store(out + (count + 1) * area, peak, real)
    for axis in tl.static_range(2):
        moment = tl.sum(likelihood * tl.load(offsets + axis * count + index, listed, 0.0), 0)
        tl.store(out + (count + 2 + axis) * area, moment / tl.sum(likelihood, 0), real)


@kernel
def best_matches(
    first: tl.tensor,
    first_batch: int,
    second: tl.tensor,
    second_batch: int,
    out: tl.tensor,
    height: int,
    width: int,
    channels: tl.constexpr,
    tile: tl.constexpr,
    margin: tl.constexpr,
) -> None:
    """A program takes one tile, and its window a row at a time."""
    picture, area = tl.program_id(2).to(tl.int64), height * width
    left, top, cell = tl.program_id(0) * tile, tl.program_id(1) * tile, tl.arange(0, tile * tile)
    x, y, planes = left + cell % tile, top + cell // tile, tl.arange(0, channels) * area
    real, at = (x < width) & (y < height), y * width + x
    features = tl.load(first + picture * first_batch + at[:, None] + planes, real[:, None], 0.0)
    columns = left - margin + tl.arange(0, tile + 2 * margin)
    second += picture * second_batch + planes[:, None] + columns
    best, best_x, best_y = tl.full([tile * tile], -float("inf"), tl.float32), x, y
    for step in range(tile + 2 * margin):
        row = top - margin + step
        rows = tl.zeros_like(columns) + row
        seen = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        scores = tl.dot(features, tl.load(second + row * width, seen[None, :], 0.0))
        score, column = tl.max(scores, 1, return_indices=True)
        best_x = tl.where(score > best, left - margin + column, best_x)
        best_y = tl.where(score > best, row, best_y)
        best = tl.maximum(score, best)
    out += picture * 3 * area + at
    tl.store(out, best_x - x, real)
    tl.store(out + area, best_y - y, real)
    tl.store(out + 2 * area, best, real)


@kernel
def photometric_features(
    first: tl.tensor, second: tl.tensor, out: tl.tensor, height: int, width: int
) -> None:
    """The sizes count cells of 4 x 4 pixels."""
    picture, at, y, x, real = pixels(height, width)
    area, pixel = height * width, tl.arange(0, 16)[:, None]
    place = picture * 16 * area + (4 * y + pixel // 4) * 4 * width + 4 * x + pixel % 4
    one, other = tl.load(first + place, real, 0.0), tl.load(second + place, real, 0.0)
    detail, difference = one + other - tl.sum(one + other, 0) / 16, 3 * (one - other)
    energy = tl.sum(detail * detail + difference * difference, 0) / 16 + 4e-4
    out += picture * 33 * area + at
    # Triton 3.5 wants a store's mask to have the pointers' rank.
    tl.store(out + pixel * area, detail * tl.rsqrt(energy), real[None, :])
    tl.store(out + (16 + pixel) * area, difference * tl.rsqrt(energy), real[None, :])
    tl.store(out + 32 * area, 0.4 * tl.log(energy) + 2, real)


@kernel
def squash(values: tl.tensor, out: tl.tensor, count: int) -> None:
    at = tl.program_id(0) * RUN + tl.arange(0, RUN)
    value = tl.load(values + at, at < count)
    tl.store(out + at, value * tl.rsqrt(1 + tl.abs(value)), at < count)


@triton.jit
def activate(
    values: tl.tensor,
    bias: tl.tensor,
    skip: tl.tensor,
    count: int,
    channels: tl.constexpr,
    slope: tl.constexpr,
) -> None:
    """In place, and channels-last. Specialised, because aligned loads are twice as fast."""
    at = tl.program_id(0) * 4 * RUN + tl.arange(0, 4 * RUN)
    total = tl.load(values + at, at < count).to(tl.float32) + tl.load(bias + at % channels)
    if skip is not None:
        total += tl.load(skip + at, at < count)
    tl.store(values + at, tl.maximum(total, slope * total), at < count)
