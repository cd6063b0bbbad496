"""Measuring a plane's fine detail, and raising it."""

from collections.abc import Callable

from slowmo.model.jit.arrays import Array, Lanes, Pointer, Stack, across
from slowmo.model.jit.program import Plane, allocate, scratch
from slowmo.model.jit.symbolic import Symbolic, launch
from slowmo.model.jit.vectors import FLOAT, LANES, Value, clamp, loop, minimum, when, where
from slowmo.model.kernels.cpu.compose import store_sample
from slowmo.model.kernels.cpu.sampling import Resizer, resizable, resizer_rows
from slowmo.model.ops.grain import BLOCK

assert BLOCK == LANES


def _each_row(
    plane: Array,
    lines: Array,
    rounded: bool,
    use: Callable[[Value, Callable[[Lanes], Value]], None],
) -> None:
    """Call `use` with a row's number and its Laplacian. Three padded rows are kept in `lines`."""
    for y in loop(-2, plane.height):
        row, line = plane[clamp(y + 1, 0, plane.height - 1)], lines[(y + 3) % 3] + LANES
        for x in across(plane.width):
            line[Lanes(x.start)] = (row[x] + 0.5).intrinsic("floor") if rounded else row[x]
        line[-1], line[plane.width] = line[0], line[plane.width - 1]
        with when(y >= 0):
            above, own = (lines[(y + n) % 3] + LANES for n in (1, 2))

            def laplacian(x: Lanes, rows: tuple[Pointer, ...] = (above, own, line)) -> Value:
                (above, own, below), x = rows, Lanes(x.start)
                return own[x + -1] + own[x + 1] + above[x] + below[x] - 4 * own[x]

            use(y, laplacian)


def _lines(width: int) -> Plane:
    return scratch(4, width + -width % LANES + 2 * LANES)


def _fine_detail(plane: Array, lines: Array, out: Array, *, rounded: bool) -> None:
    totals = lines[3]

    def add(y: Value, laplacian: Callable[[Lanes], Value]) -> None:
        for x in across(plane.width):
            so_far = where(y % BLOCK > 0, totals[Lanes(x.start)], 0.0)
            totals[Lanes(x.start)] = so_far + abs(laplacian(x))
        with when((y % BLOCK).equals(BLOCK - 1) | y.equals(plane.height - 1)):
            for x in across(plane.width):
                area = minimum(x.count, BLOCK) * (y % BLOCK + 1)
                out[y // BLOCK][x.start // BLOCK] = totals[x].across_lanes(Value.__add__) / area

    _each_row(plane, lines, rounded, add)


def fine_detail(plane: Symbolic, rounded: bool) -> Symbolic:
    out = allocate(1, [-(-side // BLOCK) for side in plane.size])
    launch(_fine_detail, plane.plane(), _lines(plane.size[1]), *out, rounded=rounded)
    return Symbolic.of(out, 1, 1)


def _sharpened(
    plane: Array, sources: Stack, gains: Stack, lines: Array, kept: Array, peak: Value, out: Array
) -> None:
    resizer = Resizer([gains[0], gains[1]], kept, out.height, out.width)
    rounding = where(peak > 0, 0.25, 0.0)

    def sharpen(y: Value, laplacian: Callable[[Lanes], Value]) -> None:
        resizer.move_to(y)
        rows = plane[y], sources[0][y], sources[1][y]
        for x in across(out.width):
            (own, first, second), (gain, limit) = (row[x].to(FLOAT) for row in rows), resizer.at(x)
            moved = first.differs(second) | (abs(own - first) > rounding)
            change = gain * clamp(laplacian(x), -limit, limit)
            store_sample(out[y], x, where(moved, own - change, own), peak)

    _each_row(plane, lines, False, sharpen)


def sharpened(
    plane: Symbolic, first: Symbolic, second: Symbolic, gains: Symbolic, peak: float
) -> Symbolic:
    out, width = allocate(1, plane.size, first.dtype), plane.size[1]
    given = plane.plane(), [first.plane(), second.plane()], resizable(gains.planes())
    launch(_sharpened, *given, _lines(width), resizer_rows(2, width), float(peak), *out)
    return Symbolic.of(out)
