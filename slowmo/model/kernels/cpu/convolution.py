"""Convolutions, in 8-bit integers where the processor has dot products for them.

Nothing is calibrated beforehand, so any model and any footage will do: each call measures the range
of every input plane, and folds it into the weights before it rounds those.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from slowmo.model.jit import llvm
from slowmo.model.jit.arrays import Array, Lanes, Pointer, Stack, across
from slowmo.model.jit.program import Plane, allocate, scratch
from slowmo.model.jit.symbolic import Symbolic, constant, launch
from slowmo.model.jit.vectors import (
    FLOAT,
    INT,
    LANES,
    Value,
    Variable,
    call,
    emit,
    loop,
    maximum,
    minimum,
    shuffled,
    value,
    when,
    where,
)
from slowmo.model.slowmonet.blocks import SLOPE

BYTES = 4
"""In a word, which holds one pixel of that many 8-bit planes, or of one float plane."""
_LEVELS = 254
"""One short of a byte's, since the level of zero is rounded too."""
_CHUNK = 24 * LANES
"""Pixels whose inputs stay in the cache while all the weights pass by."""


def has_int8() -> bool:
    return llvm.has("avx2")


def _has_vnni() -> bool:
    return llvm.has("avx512vnni") or llvm.has("avxvnni")


def _dot(total: Value, pixels: Value, weights: Value) -> Value:
    """Add, lane by lane, the products of four unsigned bytes with four signed ones."""
    lanes = LANES if llvm.has("avx512bw") else LANES // 2
    words, shorts, octets = (f"<{n * lanes} x i{32 // n}>" for n in (1, 2, 4))
    halves = []
    for start in range(0, LANES, lanes):
        sums, a, b = (
            shuffled(each.type, each.name, each.name, range(start, start + lanes))
            for each in (total, pixels, weights)
        )
        if _has_vnni():
            name = f"x86.avx512.vpdpbusd.{32 * lanes}"
            halves.append(call(words, name, (words, sums), (words, a), (words, b)))
            continue
        names = ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        names = ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if lanes == LANES else names
        a, b = (emit(f"bitcast {words} {each} to {octets}") for each in (a, b))
        pairs = call(shorts, f"x86.{names[0]}", (octets, a), (octets, b))
        products = call(words, f"x86.{names[1]}", (shorts, pairs), (shorts, "splat (i16 1)"))
        halves.append(emit(f"add {words} {sums}, {products}"))
    return Value(shuffled(words, halves[0], halves[-1], range(LANES)), INT, True)


def _measure(plane: Array, ranges: Array, channel: Value) -> None:
    """The rows of `ranges` get the step between the plane's levels, and the level of zero."""
    lows, highs = ([Variable(0.0, wide=True) for _ in range(2)] for _ in range(2))
    area = plane.height * plane.width
    for start in loop(0, area, 2 * LANES):
        for n, (low, high) in enumerate(zip(lows, highs, strict=True)):
            values = plane.data[Lanes(start + n * LANES, area - start - n * LANES)]
            low.value, high.value = minimum(values, low.value), maximum(values, high.value)
    least = minimum(lows[0].value, lows[1].value).across_lanes(minimum)
    most = maximum(highs[0].value, highs[1].value).across_lanes(maximum)
    ranges[0][channel] = step = (most - least) / _LEVELS + 1e-12
    ranges[1][channel] = (0.5 - least / step).to(INT)


def _pack_inputs(
    planes: Stack,
    words: Array,
    ranges: Array,
    line: Array,
    side: Value,
    dilation: Value,
    padding: Value,
    rows: Value,
    columns: Value,
    *,
    stride: int,
    int8: bool,
) -> None:
    """A row of `words` is a padded picture as one column of the filter sees it.

    Its rows are sorted by their remainder under the stride, so that any tap of any output lies a
    fixed distance from that output's own place.
    """
    depth, groups = BYTES if int8 else 1, words.height // side
    for group in loop(groups):
        channels = [minimum(depth * group + n, planes.count - 1) for n in range(depth)]
        sources, zero = [planes[channel] for channel in channels], value(0)
        if int8:
            for channel in loop(channels[0], channels[-1] + 1):
                _measure(planes[channel], ranges, channel)
            gains, zeros = [1 / ranges[0][c] for c in channels], [ranges[1][c] for c in channels]
            zero = functools.reduce(operator.or_, (z.to(INT) << 8 * n for n, z in enumerate(zeros)))
        for x in across(line.width):
            line.data[x] = zero
        for row in loop(stride * rows):
            y, place = row - padding, ((row % stride) * rows + row // stride) * columns
            inside = (y >= 0) & (y < planes.height)
            with when(inside):
                # A filter of one pixel needs no copies.
                target = (
                    line.data + padding
                    if stride > 1
                    else _choose(side, words[group] + place, line.data + padding)
                )
                for x in across(planes.width):
                    word = sources[0][y][x].bits_as(INT)
                    if int8:
                        levels = (
                            (source[y][x] * gain + (level + 0.5)).to(INT) << 8 * n
                            for n, (source, gain, level) in enumerate(
                                zip(sources, gains, zeros, strict=True)
                            )
                        )
                        word = functools.reduce(operator.or_, levels)
                    target[x] = word
            with when(side > 1):
                for tap in loop(side):
                    source = (line.data + tap * dilation).viewed(torch.int32, stride)
                    target = words[tap * groups + group] + place
                    for start in loop(0, columns, LANES):
                        x = Lanes(start, columns - start)
                        target[x] = where(inside, source[Lanes(start)], zero)


def _choose(side: Value, one: Pointer, other: Pointer) -> Pointer:
    return Pointer(
        emit(f"select i1 {side.equals(1).name}, ptr {one.name}, ptr {other.name}"), one.dtype
    )


def _round_weights(
    weights: Array, bias: Array, ranges: Array, channels: Value, rounded: Array, scales: Array
) -> None:
    """The rows of `scales` get what turns each output's sum into its value: a factor and a term."""
    taps = weights.width // channels
    padded = BYTES * rounded.width // taps
    for output in loop(weights.height):
        largest, offset = Variable(1e-30, wide=True), Variable(0.0, wide=True)
        for x in across(channels):
            step = ranges[0][x]
            for tap in loop(taps):
                own = weights[output][x + tap * channels] * step
                largest.value = maximum(abs(own), largest.value)
                if not _has_vnni():  # Neighbouring products are added in 16 bits, and must fit.
                    largest.value = maximum(abs(own + own.swapped(1)), largest.value)
        scale = largest.value.across_lanes(maximum) / 127
        for x in across(channels):
            gain, total = ranges[0][x] / scale, Variable(0.0, wide=True)
            for tap in loop(taps):
                level = (weights[output][x + tap * channels] * gain).intrinsic("rint")
                rounded[output].viewed(torch.int8)[
                    Lanes(x.start + tap * padded, padded - x.start)
                ] = level
                total.value += level
            offset.value += total.value * ranges[1][x]
        scales[0][output] = scale
        scales[1][output] = bias.data[output] - scale * offset.value.across_lanes(Value.__add__)


def _multiply(
    words: Array,
    offsets: Array,
    weights: Array,
    terms: Array,
    factors: Array,
    slope: Value,
    other: Stack,
    out: Stack,
    *,
    int8: bool,
    join: str,
) -> None:
    """Lanes are pixels, and as many outputs are summed at once as the registers hold."""
    vectors, outputs = (3, 8) if llvm.has("avx512bw") else (1, 4)
    area, pixels = out.height * out.width, words.data.viewed(weights.data.dtype)
    for chunk in loop(0, area, _CHUNK):
        for first in loop(0, out.count, outputs):
            channels = [minimum(first + n, out.count - 1) for n in range(outputs)]
            rows = [weights[channel] for channel in channels]
            for start in loop(chunk, minimum(chunk + _CHUNK, area), vectors * LANES):
                places = [start + n * LANES for n in range(vectors)]
                sums = [[Variable(0 if int8 else 0.0, wide=True) for _ in places] for _ in rows]
                for k in loop(offsets.width):
                    tap = pixels + start + offsets.data[k]
                    inputs = [tap[Lanes(n * LANES)] for n in range(vectors)]
                    for row, totals in zip(rows, sums, strict=True):
                        weight = row[k].to(inputs[0].kind, wide=True)
                        for given, total in zip(inputs, totals, strict=True):
                            so_far = total.value
                            total.value = (
                                _dot(so_far, given, weight) if int8 else so_far + given * weight
                            )
                spots = [Lanes(place, area - place) for place in places]
                for channel, totals in zip(channels, sums, strict=True):
                    factor, term = factors.data[channel] if int8 else 1, terms.data[channel]
                    extra, target = other[channel].data, out[channel].data
                    for x, total in zip(spots, totals, strict=True):
                        result = total.value.to(FLOAT) * factor + term
                        if join:
                            result += extra[x] if join == "add" else extra[x] * result
                        target[x] = maximum(result, slope * result)


class Packed(NamedTuple):
    """One picture, ready for any layer of the shape that it was packed for."""

    words: Plane
    offsets: Plane
    ranges: Plane
    size: tuple[int, int]
    int8: bool


@functools.lru_cache(256)
def _offsets(side: int, stride: int, dilation: int, groups: int, layout: Sequence[int]) -> Tensor:
    """From an output's place to each of its inputs, in the order of the weights."""
    rows, columns, length = layout
    down, tap, group = torch.cartesian_prod(*map(torch.arange, (side, side, groups))).T
    row = down * dilation % stride * rows + down * dilation // stride
    return ((tap * groups + group) * length + row * columns).int()


def pack(layer: nn.Conv2d, planes: list[Plane], int8: bool) -> Packed:
    side, stride, dilation = layer.kernel_size[0], layer.stride[0], layer.dilation[0]
    padding, reach = int(layer.padding[0]), (side - 1) * dilation
    height, width = ((each + 2 * padding - reach - 1) // stride + 1 for each in planes[0].size)
    rows, groups = height + reach // stride, -(-len(planes) // (BYTES if int8 else 1))
    # An odd number of cache lines, or all rows would fall in the same few sets of the cache.
    length = (-(-stride * rows * width // LANES) | 1) * LANES
    words, ranges = scratch(side * groups, length, torch.int32), scratch(2, len(planes))
    line = scratch(1, planes[0].width + 2 * padding, torch.int32)
    shape = side, dilation, padding, rows, width
    launch(_pack_inputs, planes, words, ranges, line, *shape, stride=stride, int8=int8)
    offsets = constant(_offsets(side, stride, dilation, groups, (rows, width, length)))
    return Packed(words, offsets, ranges, (height, width), int8)


def apply(
    layer: nn.Conv2d,
    packed: Packed,
    slope: float = 1.0,
    join: str = "",
    other: list[Plane] | None = None,
) -> list[Plane]:
    """Before the leaky ReLU, `other` is added, or with `join="gate"` scales it by 1 + `other`."""
    assert layer.bias is not None
    if not layer.weight.is_contiguous(memory_format=torch.channels_last):
        raise NotImplementedError("weights that are not channels-last")
    count = layer.out_channels
    weights, terms = constant(layer.weight, count), constant(layer.bias)
    factors, out = terms, allocate(count, packed.size)
    if packed.int8:
        rounded, scales = scratch(count, packed.offsets.width, torch.int32), scratch(2, count)
        launch(_round_weights, weights, terms, packed.ranges, layer.in_channels, rounded, scales)
        weights, factors, terms = rounded, scales, scales.sliced(slice(1, 2), slice(None))
    given = packed.words, packed.offsets, weights, terms, factors, slope, other or out, out
    launch(_multiply, *given, int8=packed.int8, join=join)
    return out


def _batch(pictures: list[list[Plane]]) -> Symbolic:
    return Symbolic.of([plane for planes in pictures for plane in planes], len(pictures), -1)


def activated(
    layer: nn.Conv2d, input: Symbolic, residual: bool, *, int8: bool, slope: float = SLOPE
) -> Symbolic:
    return _batch(
        [
            apply(layer, pack(layer, planes, int8), slope, *(("add", planes) if residual else ()))
            for planes in input.pictures()
        ]
    )


def projected(layer: nn.Conv2d, input: Symbolic, planar: bool, *, int8: bool) -> Symbolic:
    return activated(layer, input, False, int8=int8, slope=1.0)


def gated(read: nn.Conv2d, gate: nn.Conv2d, *evidence: Any, int8: bool) -> Symbolic:
    pictures = []
    for planes in cast(Symbolic, torch.cat(evidence, 1)).pictures():
        packed = pack(read, planes, int8)
        pictures.append(apply(read, packed, 1.0, "gate", apply(gate, packed)))
    return _batch(pictures)
