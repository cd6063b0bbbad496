"""Sixteen floats as one numba value, for the loops that LLVM won't vectorise by itself.

LLVM maps it to whatever registers the CPU has. Arrays are float32, and are indexed as if flat,
with no bounds check.
"""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba import extending

LANES = 16

intrinsic: Any = extending.intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Lanes(numba.types.Type):
    pass


_LANES = Lanes("lanes")


@extending.register_model(Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


def repeated(builder: Any, value: Any, vector: Any) -> Any:
    lanes = vector(ir.Undefined)
    for lane in range(vector.count):
        lanes = builder.insert_element(lanes, value, ir.IntType(32)(lane))
    return lanes


def _widened(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        value
        if kind == _LANES
        else repeated(builder, context.cast(builder, value, kind, numba.float32), _VECTOR)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            address(context, builder, array, arguments[0], arguments[1], _VECTOR), align=4
        )

    return _LANES(array, numba.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = address(context, builder, array, arguments[0], arguments[1], _VECTOR)
        builder.store(arguments[2], place, align=4)

    return numba.void(array, numba.intp, lanes), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """The same number in every lane."""
    return _LANES(value), lambda *call: _widened(*call)[0]


@intrinsic
def where_above(_: Any, one: Any, other: Any, yes: Any, no: Any) -> Any:
    """Lane by lane, `yes if one > other else no`. Any of the four may be a number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one, other, yes, no = _widened(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", one, other), yes, no)

    return _LANES(one, other, yes, no), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, one: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = _widened(context, builder, signature, arguments)
            return getattr(builder, instruction)(*values, flags=["contract", "nsz"])

        return _LANES(one, other), emit

    def choose(one, other):  # type: ignore[no-untyped-def]  # numba compares the annotations.
        return (lambda one, other: apply(one, other)) if _LANES in (one, other) else None

    extending.overload(operation)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
