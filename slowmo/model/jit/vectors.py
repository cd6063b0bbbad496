"""The numbers and loops that kernels are written in.

A kernel is a Python function that runs once, and each operation in it adds a line of LLVM IR. So
Python's own loops and conditions act while compiling, and `loop` and `when` act at run time.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from slowmo.model.jit import llvm

LANES = 16
"""In a vector. LLVM maps it to whatever registers the processor has."""
BOOL, INT, FLOAT = range(3)
_TYPES = (("i1", "<16 x i1>"), ("i64", "<16 x i32>"), ("float", "<16 x float>"))
_SUFFIXES = (("i1", "v16i1"), ("i64", "v16i32"), ("f32", "v16f32"))

_lines: list[str] = []
_slots: list[str] = []
_declarations: dict[str, str] = {}
_numbers = itertools.count()


def function_of(body: Callable[[], None]) -> str:
    """The IR of a function whose one argument is the pointer `%words`. One at a time."""
    global _numbers
    _numbers = itertools.count()
    for collected in (_lines, _slots, _declarations):
        collected.clear()
    body()
    opening = f"define void @{llvm.NAME}(ptr %words) nounwind {{"
    return "\n".join([*_declarations.values(), opening, *_slots, *_lines, "ret void", "}"])


def statement(text: str) -> None:
    _lines.append(text)


def emit(text: str) -> str:
    """Add an instruction, and name its result."""
    name = f"%v{next(_numbers)}"
    _lines.append(f"{name} = {text}")
    return name


def call(result: str, intrinsic: str, *arguments: tuple[str, str]) -> str:
    """Each argument is a type and a name."""
    types = ", ".join(kind for kind, _ in arguments)
    _declarations[intrinsic] = f"declare {result} @llvm.{intrinsic}({types})"
    text = f"call {result} @llvm.{intrinsic}({', '.join(map(' '.join, arguments))})"
    return (statement(text) or "") if result == "void" else emit(text)  # type: ignore[func-returns-value]


def stack_slot(kind: str) -> str:
    _slots.append(f"%s{len(_slots)} = alloca {kind}")
    return f"%s{len(_slots) - 1}"


def _operator(
    on_ints: str, on_floats: str = "", reflected: bool = False
) -> Callable[[Any, Any], Value]:
    def apply(one: Any, other: Any) -> Value:
        least = INT if on_floats else BOOL
        a, b = alike(
            *((other, one) if reflected else (one, other)), least=least if on_ints else FLOAT
        )
        instruction = on_floats if a.kind == FLOAT else on_ints
        name = emit(f"{instruction} {a.type} {a.name}, {b.name}")
        return Value(name, BOOL if "cmp" in instruction else a.kind, a.wide)

    return apply


class Value:
    """A bool, integer or float32: one, or if it is `wide` a vector of LANES."""

    def __init__(self, name: str, kind: int, wide: bool) -> None:
        self.name, self.kind, self.wide, self.type = name, kind, wide, _TYPES[kind][wide]

    __add__ = __radd__ = _operator("add", "fadd contract")
    __mul__ = __rmul__ = _operator("mul", "fmul contract")
    __sub__, __rsub__ = _operator("sub", "fsub contract"), _operator("sub", "fsub contract", True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", True)
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")
    __lt__, __le__ = _operator("icmp slt", "fcmp olt"), _operator("icmp sle", "fcmp ole")
    __gt__, __ge__ = _operator("icmp sgt", "fcmp ogt"), _operator("icmp sge", "fcmp oge")
    equals, differs = _operator("icmp eq", "fcmp oeq"), _operator("icmp ne", "fcmp une")

    def __bool__(self) -> bool:
        raise TypeError("A kernel's values are not known while it is compiled: use `when`.")

    def __invert__(self) -> Value:
        return self ^ True

    def __neg__(self) -> Value:
        return self * -1

    def __abs__(self) -> Value:
        return self.intrinsic("fabs")

    def __getitem__(self, lane: Any) -> Value:
        name = emit(f"extractelement {self.type} {self.name}, i64 {value(lane).name}")
        return Value(
            emit(f"sext i32 {name} to i64") if self.kind == INT else name, self.kind, False
        )

    def lanes(self) -> list[Value]:
        """Of integers that are not negative. Loads are cheaper than extracting each lane."""
        slot = stack_slot(self.type)
        statement(f"store volatile {self.type} {self.name}, ptr {slot}")
        places = [emit(f"getelementptr i32, ptr {slot}, i64 {lane}") for lane in range(LANES)]
        loaded = [emit(f"load volatile i32, ptr {place}") for place in places]
        return [Value(emit(f"zext i32 {each} to i64"), INT, False) for each in loaded]

    def intrinsic(self, name: str) -> Value:
        result = call(
            self.type, f"{name}.{_SUFFIXES[self.kind][self.wide]}", (self.type, self.name)
        )
        return Value(result, self.kind, self.wide)

    def to(self, kind: int, wide: bool = False) -> Value:
        """Floats are cut towards zero."""
        if kind == BOOL != self.kind:
            return self.differs(0).to(kind, wide)
        name = self.name
        if kind != self.kind:
            how = (
                ("uitofp", "sitofp")[self.kind]
                if kind == FLOAT
                else ("zext", "", "fptosi")[self.kind]
            )
            name = emit(f"{how} {self.type} {name} to {_TYPES[kind][self.wide]}")
        if wide and not self.wide:
            lane, vector = "i32" if kind == INT else _TYPES[kind][0], _TYPES[kind][1]
            name = emit(f"trunc i64 {name} to i32") if kind == INT else name
            first = emit(f"insertelement {vector} poison, {lane} {name}, i64 0")
            name = shuffled(vector, first, first, [0] * LANES)
        return Value(name, kind, wide or self.wide)

    def bits_as(self, kind: int) -> Value:
        own = self.to(self.kind, True)
        return Value(emit(f"bitcast {own.type} {own.name} to {_TYPES[kind][1]}"), kind, True)

    def any(self) -> Value:
        return Value(call("i1", "vector.reduce.or.v16i1", (self.type, self.name)), BOOL, False)

    def swapped(self, step: int) -> Value:
        """Each lane trades places with the one `step` away, a power of two."""
        order = [n ^ step for n in range(LANES)]
        return Value(shuffled(self.type, self.name, self.name, order), self.kind, True)

    def across_lanes(self, combine: Callable[[Value, Value], Value]) -> Value:
        total = self
        for step in (8, 4, 2, 1):
            total = combine(total, total.swapped(step))
        return total[0]


def value(number: Any) -> Value:
    if isinstance(number, Value):
        return number
    if isinstance(number, bool):
        return Value(str(number).lower(), BOOL, False)
    if isinstance(number, int):
        return Value(str(number), INT, False)
    return Value(f"0x{np.float64(np.float32(number)).view(np.uint64):016X}", FLOAT, False)


def alike(*numbers: Any, least: int = BOOL, wide: bool = False) -> list[Value]:
    values = list(map(value, numbers))
    kind, wide = max(least, *(each.kind for each in values)), wide or any(v.wide for v in values)
    return [each.to(kind, wide) for each in values]


def shuffled(vector: str, first: str, second: str, lanes: Sequence[int]) -> str:
    order = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
    return emit(f"shufflevector {vector} {first}, {vector} {second}, {order}")


LANE = Value(f"<{', '.join(f'i32 {lane}' for lane in range(LANES))}>", INT, True)
"""Each lane's number."""


def where(condition: Value, yes: Any, no: Any) -> Value:
    a, b = alike(yes, no, wide=condition.wide)
    choice = f"{condition.type} {condition.name}, {a.type} {a.name}, {b.type} {b.name}"
    return Value(emit(f"select {choice}"), a.kind, a.wide)


def maximum(one: Any, other: Any) -> Value:
    """`other`, if either is not a number."""
    one, other = alike(one, other)
    return where(one > other, one, other)


def minimum(one: Any, other: Any) -> Value:
    one, other = alike(one, other)
    return where(one < other, one, other)


def clamp(number: Any, least: Any, most: Any) -> Value:
    """What is not a number ends up inside too."""
    return minimum(maximum(number, least), most)


def lerp(start: Any, end: Any, weight: Any) -> Value:
    return value(start + weight * (end - start))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return value(total)


def exp(x: Value) -> Value:
    """As a power of two times a series: LLVM's own calls the C library for each lane."""
    x = clamp(x, -80.0, 80.0)
    power = (x * (1 / math.log(2))).intrinsic("rint")
    series = _polynomial(x - power * math.log(2), [1 / math.factorial(n) for n in range(7)])
    return series * ((power.to(INT) + 127) << 23).bits_as(FLOAT)


def log(x: Value) -> Value:
    """Of a positive number: its exponent, and the series of atanh for the rest."""
    power = (x.bits_as(INT) - value(0.5**0.5).bits_as(INT)) >> 23
    rest = (x.bits_as(INT) - (power << 23)).bits_as(FLOAT)
    ratio = (rest - 1) / (rest + 1)
    return power * math.log(2) + ratio * _polynomial(ratio * ratio, [2, 2 / 3, 2 / 5, 2 / 7])


class Variable:
    """A value that loops and conditions may change. It keeps its first kind."""

    def __init__(self, first: Any, wide: bool = False) -> None:
        (self._like,) = alike(first, wide=wide)
        self._slot = stack_slot(self._like.type)
        self.value = self._like

    @property
    def value(self) -> Value:
        like = self._like
        return Value(emit(f"load {like.type}, ptr {self._slot}"), like.kind, like.wide)

    @value.setter
    def value(self, number: Any) -> None:
        new = value(number).to(self._like.kind, self._like.wide)
        statement(f"store {self._like.type} {new.name}, ptr {self._slot}")


@contextmanager
def when(condition: Value, again: str = "") -> Iterator[None]:
    """Afterwards, go on below, or else at the label `again`."""
    inside, after = f"b{next(_numbers)}", f"b{next(_numbers)}"
    statement(f"br i1 {condition.name}, label %{inside}, label %{after}\n{inside}:")
    yield
    statement(f"br label %{again or after}\n{after}:")


def loop(start: Any, stop: Any = None, step: Any = 1) -> Iterator[Value]:
    """As `range`. Python goes through the body once."""
    start, stop = (0, start) if stop is None else (start, stop)
    counter, top = Variable(start), f"b{next(_numbers)}"
    statement(f"br label %{top}\n{top}:")
    index = counter.value
    with when(index < stop, top):
        yield index
        counter.value = index + step
