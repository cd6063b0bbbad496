"""Comparing two frames' features."""

import torch

from slowmo.model.jit import llvm
from slowmo.model.jit.arrays import Array, Lanes, Stack, across
from slowmo.model.jit.program import allocate, scratch
from slowmo.model.jit.symbolic import Symbolic, launch, symbolic
from slowmo.model.jit.vectors import (
    LANES,
    Variable,
    exp,
    loop,
    maximum,
    minimum,
    where,
)
from slowmo.model.kernels.cpu.layout import padded
from slowmo.model.slowmonet.blocks import TILE, WIDE_RADIUS

_WINDOW = TILE + 2 * WIDE_RADIUS
_RIVALS = 4
"""Compared at once."""


def _correlate(first: Stack, second: Stack, out: Stack, *, window: int) -> None:
    for y in loop(out.height):
        for down in loop(window):
            for x in across(out.width):
                sums = [Variable(0.0, wide=True) for _ in range(window)]
                for channel in loop(first.count):
                    feature, row = first[channel][y][x], second[channel][y + down] + x.start
                    for shift, total in enumerate(sums):
                        total.value += feature * row[Lanes(shift)]
                for shift, total in enumerate(sums):
                    out[down * window + shift][y][x] = total.value


def correlate(first: Symbolic, second: Symbolic, radius: int) -> Symbolic:
    window, out = 2 * radius + 1, []
    for own, other in zip(first.pictures(), second.pictures(), strict=True):
        out += (scores := allocate(window**2, first.size))
        launch(_correlate, own, padded(other, [radius] * 4), scores, window=window)
    return Symbolic.of(out, len(first), -1)


def _cost_volume_stats(scores: Stack, offsets: Array, out: Stack) -> None:
    count = scores.count
    for x in across(out.height * out.width):
        total, peak = Variable(0.0, wide=True), Variable(-torch.inf, wide=True)
        for n in loop(count):
            score = scores[n].data[x]
            total.value, peak.value = total.value + score, maximum(score, peak.value)
        typical = total.value / count
        weight, right, below = (Variable(0.0, wide=True) for _ in range(3))
        for n in loop(count):
            score = scores[n].data[x]
            out[n].data[x], likelihood = 3 * (score - typical), exp(16 * (score - peak.value))
            weight.value += likelihood
            right.value += likelihood * offsets[0][n]
            below.value += likelihood * offsets[1][n]
        stats = typical, peak.value, right.value / weight.value, below.value / weight.value
        for place, stat in enumerate(stats):
            out[count + place].data[x] = stat


def cost_volume_stats(scores: Symbolic, offsets: object) -> tuple[Symbolic, ...]:
    count, out = scores.shape[1], []
    for planes in scores.pictures():
        out += (stats := allocate(count + 4, scores.size))
        launch(_cost_volume_stats, planes, symbolic(offsets).plane(), stats)
    return Symbolic.of(out, len(scores), -1).split([count, 1, 1, 2], 1)


def _best_matches(first: Stack, second: Stack, tile: Array, out: Stack) -> None:
    """Lanes are a tile's cells. Of equal matches the leftmost wins, and then the highest."""
    (height, width), vectors = (out.height, out.width), 4 if llvm.has("avx512f") else 1
    results = first.count
    for top in loop(0, height, TILE):
        for left in loop(0, width, TILE):
            count, rows = minimum(width - left, TILE), minimum(height - top, TILE)
            for channel in loop(first.count):
                for y in loop(TILE):
                    row = first[channel][minimum(top + y, height - 1)]
                    tile[channel][Lanes(y * TILE)] = row[Lanes(left, count)]
            for start in loop(0, rows * TILE, vectors * LANES):
                cells = [Lanes(start + n * LANES) for n in range(vectors)]
                best = [(Variable(-torch.inf, True), Variable(0, True)) for _ in cells]
                for x in loop(left, left + _WINDOW):
                    for y in loop(top, top + _WINDOW, _RIVALS):
                        sums = [[Variable(0.0, True) for _ in cells] for _ in range(_RIVALS)]
                        inside = (x >= WIDE_RADIUS) & (x < width + WIDE_RADIUS)
                        inside &= (y + _RIVALS > WIDE_RADIUS) & (y < height + WIDE_RADIUS)
                        for channel in loop(where(inside, first.count, 0)):
                            features, column = (
                                [tile[channel][at] for at in cells],
                                second[channel][y] + x,
                            )
                            for n, totals in enumerate(sums):
                                rival = column[n * second.stride]
                                for feature, total in zip(features, totals, strict=True):
                                    total.value += feature * rival
                        for n, totals in enumerate(sums):
                            place = (y + n - top) * _WINDOW + x - left
                            for total, (score, found) in zip(totals, best, strict=True):
                                found.value = where(total.value > score.value, place, found.value)
                                score.value = maximum(total.value, score.value)
                for at, (score, found) in zip(cells, best, strict=True):
                    tile[results][at] = found.value % _WINDOW - at.index % TILE - WIDE_RADIUS
                    tile[results + 1][at] = found.value // _WINDOW - at.index // TILE - WIDE_RADIUS
                    tile[results + 2][at] = score.value
            for channel in loop(out.count):
                for y in loop(rows):
                    out[channel][top + y][Lanes(left, count)] = tile[results + channel][
                        Lanes(y * TILE)
                    ]


def best_matches(first: Symbolic, second: Symbolic) -> tuple[Symbolic, ...]:
    below, beside = (WIDE_RADIUS + -side % TILE for side in first.size)
    out = []
    for own, other in zip(first.pictures(), second.pictures(), strict=True):
        out += (found := allocate(3, first.size))
        rivals = padded(other, (WIDE_RADIUS, beside, WIDE_RADIUS, below))
        launch(_best_matches, own, rivals, scratch(len(own) + 3, TILE**2 + LANES), found)
    return Symbolic.of(out, len(first), 3).split([2, 1], 1)
