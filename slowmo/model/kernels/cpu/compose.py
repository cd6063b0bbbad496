"""Composing a plane from two splines, with its motion boundaries."""

from typing import Any

import torch

from slowmo.model.jit.arrays import Array, Lanes, Pointer, Stack, across
from slowmo.model.jit.program import allocate
from slowmo.model.jit.symbolic import TRACE, Symbolic, launch, symbolic
from slowmo.model.jit.vectors import (
    FLOAT,
    INT,
    LANES,
    Value,
    Variable,
    clamp,
    lerp,
    loop,
    minimum,
    when,
    where,
)
from slowmo.model.kernels.cpu.sampling import Resizer, resizable, resizer_rows, source_place
from slowmo.model.kernels.cpu.splines import spline_at
from slowmo.model.ops.boundaries import boundary_cells, has_boundaries
from slowmo.model.ops.intermediate_flow import BLEND_MASK, FLOW_T0, FLOW_T1, LAYER, OPACITY


def store_sample(row: Pointer, x: Lanes, sample: Value, peak: Value) -> None:
    row[x] = sample if row.dtype.is_floating_point else clamp(sample, 0.0, peak) + 0.5


def _compose(
    pixels: Stack,
    splines: Stack,
    packed: Stack,
    boundaries: Array,
    kept: Array,
    peak: Value,
    out: Array,
    *,
    layers: int,
    fades: bool,
    remade: bool,
) -> None:
    parts = [packed[channel] for channel in range(LAYER * layers + (layers - 1) + fades)]
    resizer, sources = Resizer(parts, kept, out.height, out.width), (splines[0], splines[1])
    scale_x, scale_y = out.width / boundaries.width, out.height / boundaries.height

    def sample(x: Lanes, y: Value, flow_t: list[Value]) -> Value:
        blends = []
        for layer in range(0, LAYER * layers, LAYER):
            early, late = (
                spline_at(spline, x.index + scale_x * flow_t[n], y + scale_y * flow_t[n + 1])
                for spline, n in zip(sources, (layer + FLOW_T0, layer + FLOW_T1), strict=True)
            )
            blends.append(lerp(early, late, flow_t[layer + BLEND_MASK]))
        result = lerp(blends[0], blends[1], flow_t[OPACITY]) if layers > 1 else blends[0]
        if fades:
            start, end = (pixels[n][y][x].to(FLOAT) for n in (0, 1))
            result = lerp(result, lerp(start, end, flow_t[BLEND_MASK]), flow_t[-1])
        return result

    marks = kept[2 * len(parts)]
    marked = Variable(-1)
    for y in loop(out.height):
        resizer.move_to(y)
        if remade:
            with when(marked.value.differs(resizer.top)):
                marked.value = resizer.top
                for start in loop(0, out.width, LANES):
                    left = source_place(Lanes(start).index, out.width, boundaries.width).to(INT)
                    (marks[Lanes(start)],) = boundaries[resizer.top].runs(left.lanes(), 1)
        for x in across(out.width):
            result = Variable(sample(x, y, resizer.at(x)))
            if remade:
                on_boundary = marks[Lanes(x.start)] > 0
                with when(on_boundary.any()):
                    place = source_place(x.index, out.width, boundaries.width)
                    left, total = place.to(INT), Variable(0.0, wide=True)
                    for corner in loop(4):
                        right, lower = corner & 1, corner >> 1
                        row = minimum(resizer.top + lower, packed.height - 1)
                        cells = minimum(left + right, packed.width - 1)
                        starts = cells.lanes()
                        cell = [part[row].runs(starts, 1)[0] for part in parts]
                        weight = abs(1 - right - (place - left)) * abs(1 - lower - resizer.down)
                        total.value += weight * sample(x, y, cell)
                    result.value = where(on_boundary, total.value, result.value)
            store_sample(out[y], x, result.value, peak)


def compose_plane(first: Any, second: Any, flow_t: Any, peak: float) -> Symbolic:
    if first.spline is None:
        raise NotImplementedError("bilinear sources")
    parts, remade = flow_t.packed.planes(), has_boundaries(flow_t, first)
    boundaries, remembered = parts[0], TRACE.get().remembered
    if remade:
        if tuple(parts) not in remembered:  # The planes of a frame share them.
            remembered[tuple(parts)] = symbolic(boundary_cells(flow_t)).float().plane()
        boundaries = remembered[tuple(parts)]
    size, dtype = first.pixels.size, first.pixels.dtype if peak else torch.float32
    pixels, splines = ([source[n].plane() for source in (first, second)] for n in (0, 1))
    (out,), kept = allocate(1, size, dtype), resizer_rows(len(parts) + 1, size[1])
    given = pixels, splines, resizable(parts), boundaries, kept, float(peak), out
    launch(_compose, *given, layers=flow_t.layers, fades=flow_t.fades, remade=remade)
    return Symbolic.of([out])
