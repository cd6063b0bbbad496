"""How a kernel reads and writes its planes. Nothing is checked against their bounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from slowmo.model.jit import llvm
from slowmo.model.jit.vectors import (
    BOOL,
    FLOAT,
    INT,
    LANE,
    LANES,
    Value,
    Variable,
    call,
    emit,
    loop,
    maximum,
    shuffled,
    stack_slot,
    statement,
    value,
    when,
)

ELEMENTS = {
    torch.bool: "i8",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.uint16: "i16",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float32: "float",
}


@dataclass(frozen=True)
class Lanes:
    """LANES places in a row, as an index."""

    start: Any
    count: Value | None = None
    """Only this many exist. None if all do."""

    def __add__(self, shift: Any) -> Lanes:
        return Lanes(self.start + shift, self.count)

    @property
    def index(self) -> Value:
        return LANE + self.start

    @property
    def exist(self) -> Value:
        return self.count > LANE if self.count is not None else value(True)


def across(width: Any) -> Iterator[Lanes]:
    for start in loop(0, width, LANES):
        yield Lanes(start, width - start)


@dataclass(frozen=True)
class Pointer:
    """Indexed by a number or by `Lanes`."""

    name: str
    dtype: torch.dtype
    step: int = 1
    """Between the places that `Lanes` load."""

    def __add__(self, offset: Any) -> Pointer:
        moved = f"getelementptr {ELEMENTS[self.dtype]}, ptr {self.name}, i64 {value(offset).name}"
        return Pointer(emit(moved), self.dtype, self.step)

    def viewed(self, dtype: torch.dtype, step: int = 1) -> Pointer:
        return Pointer(self.name, dtype, step)

    def _type(self, count: int) -> str:
        return f"<{count} x {ELEMENTS[self.dtype]}>" if count > 1 else ELEMENTS[self.dtype]

    def _converted(self, name: str, wide: bool) -> Value:
        loaded = Value(name, FLOAT if self.dtype.is_floating_point else INT, wide)
        if (stored := self._type(LANES if wide else 1)) != loaded.type:
            how = "sext" if self.dtype.is_signed else "zext"
            loaded = Value(emit(f"{how} {stored} {name} to {loaded.type}"), INT, wide)
        return loaded.to(BOOL) if self.dtype == torch.bool else loaded

    def _access(self, size: int, count: Value | None, stored: str | None = None) -> str:
        """Load or store `size` elements, of which only the first `count` may exist."""
        vector = self._type(size)
        if count is not None and llvm.has("avx512bw"):
            numbers = f"<{size} x i32>", f"<{', '.join(f'i32 {n}' for n in range(size))}>"
            counts = count.to(INT, wide=True)
            counts_name = shuffled(counts.type, counts.name, counts.name, [0] * size)
            mask = emit(f"icmp slt {' '.join(numbers)}, {counts_name}")
            given = ("ptr", self.name), ("i32", "1"), (f"<{size} x i1>", mask)
            suffix = f"v{size}{ELEMENTS[self.dtype].replace('float', 'f32')}.p0"
            if stored is None:
                return call(vector, f"masked.load.{suffix}", *given, (vector, "zeroinitializer"))
            return call("void", f"masked.store.{suffix}", (vector, stored), *given)
        place = self.name
        if count is not None:  # Without masks, the last lanes of a row pass through the stack.
            slot, short = stack_slot(vector), count < size
            place = emit(f"select i1 {short.name}, ptr {slot}, ptr {place}")
            if stored is None:
                with when(short):
                    statement(f"store {vector} zeroinitializer, ptr {slot}")
                    _copy(slot, self.name, count * self.dtype.itemsize)
        if stored is None:
            return emit(f"load {vector}, ptr {place}, align 1")
        statement(f"store {vector} {stored}, ptr {place}, align 1")
        if count is not None:
            with when(short):
                _copy(self.name, slot, count * self.dtype.itemsize)
        return ""

    def __getitem__(self, at: Any) -> Value:
        if not isinstance(at, Lanes):
            return self._converted((self + at)._access(1, None), False)
        step, size = self.step, self.step * LANES
        count = None if at.count is None else (at.count - 1) * step + 1
        loaded = (self + at.start * step)._access(size, count)
        if step > 1:
            loaded = shuffled(self._type(size), loaded, loaded, range(0, size, step))
        return self._converted(loaded, True)

    def __setitem__(self, at: Any, number: Any) -> None:
        wide = isinstance(at, Lanes)
        new = value(number).to(FLOAT if self.dtype.is_floating_point else INT, wide)
        size, name = LANES if wide else 1, new.name
        if new.type != self._type(size):
            name = emit(f"trunc {new.type} {name} to {self._type(size)}")
        (self + (at.start if wide else at))._access(size, at.count if wide else None, name)

    def runs(self, starts: list[Value], length: int) -> list[Value]:
        """For each lane, the floats from its own start on. `length` is a power of two."""
        # Plain loads beat the processor's gather instructions, the more so for several floats.
        run = f"<{length} x float>"
        parts, size = (
            [emit(f"load {run}, ptr {(self + at).name}, align 4") for at in starts],
            length,
        )
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffled(f"<{size} x float>", *pair, range(2 * size)) for pair in pairs]
            size *= 2
        return [
            Value(
                shuffled(f"<{size} x float>", parts[0], parts[0], range(n, size, length)),
                FLOAT,
                True,
            )
            for n in range(length)
        ]


def _copy(target: str, source: str, size: Value) -> None:
    given = ("ptr", target), ("ptr", source), ("i64", maximum(size, 0).name), ("i1", "false")
    call("void", "memcpy.p0.p0.i64", *given)


@dataclass(frozen=True)
class Array:
    """A plane. Indexing it gives a row."""

    data: Pointer
    height: Value
    width: Value
    stride: Value

    def __getitem__(self, y: Any) -> Pointer:
        return self.data + y * self.stride

    def window(self, corner: Value, side: int, mix: Callable[[list[list[Value]]], Value]) -> Value:
        """`mix` of the square of floats that starts at each lane's own offset, row by row."""
        result, first = Variable(0.0, wide=True), corner[0]
        scattered = corner.differs(LANE + first).any()
        with when(~scattered):  # Smooth motion leaves neighbours side by side.
            rows = [self[y] + first for y in range(side)]
            result.value = mix([[row[Lanes(x)] for x in range(side)] for row in rows])
        with when(scattered):
            starts = corner.lanes()
            result.value = mix([self[y].runs(starts, side) for y in range(side)])
        return result.value


@dataclass(frozen=True)
class Stack:
    """Planes of one layout, each anywhere in memory."""

    table: Pointer
    dtype: torch.dtype
    count: Value
    height: Value
    width: Value
    stride: Value

    def __getitem__(self, channel: Any) -> Array:
        data = Pointer(emit(f"load ptr, ptr {(self.table + channel).name}"), self.dtype)
        return Array(data, self.height, self.width, self.stride)
