"""Pointwise steps, which wait as a graph until their result is needed and then share one loop."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from slowmo.model.jit.arrays import across
from slowmo.model.jit.program import Plane, Recording, allocate
from slowmo.model.jit.vectors import (
    FLOAT,
    INT,
    Value,
    exp,
    lerp,
    log,
    loop,
    maximum,
    minimum,
    where,
)

OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "gt": operator.gt,
    "lt": operator.lt,
    "ne": Value.differs,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "abs": abs,
    "maximum": maximum,
    "minimum": minimum,
    "lerp": lerp,
    "where": where,
    "exp": exp,
    "log": log,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "float": lambda x: x.to(FLOAT),
}
LOGICAL = {"gt", "lt", "ne", "and", "or", "not"}


class Node:
    """One plane of a tensor: a number, a stored plane, or an operation on other nodes."""

    __slots__ = ("inputs", "number", "operation", "plane")

    def __init__(
        self,
        operation: str = "",
        inputs: Sequence[Node] = (),
        plane: Plane | None = None,
        number: float = 0.0,
    ) -> None:
        self.operation, self.inputs, self.plane, self.number = operation, inputs, plane, number

    @property
    def pending(self) -> bool:
        return self.plane is None and bool(self.operation)


Steps = tuple[tuple[str, tuple[int, ...]], ...]
"""Each is an operation on earlier steps, or reads the next argument: `number`, `one` or `load`."""


def _fused(*arguments: Any, steps: Steps, results: tuple[int, ...]) -> None:
    given, targets = iter(arguments), arguments[-len(results) :]

    def widened(number: Value) -> Value:
        return number.to(FLOAT if number.kind == INT else number.kind, wide=True)

    values: dict[int, Value] = {}
    sources = {n: next(given) for n, (_, inputs) in enumerate(steps) if not inputs}
    for n, (operation, inputs) in enumerate(steps):  # What is the same for all pixels goes first.
        if operation in ("number", "one"):
            values[n] = widened(sources[n] if operation == "number" else sources[n].data[0])
        elif inputs and all(each in values for each in inputs):
            values[n] = OPERATIONS[operation](*map(values.get, inputs))
    for y in loop(targets[0].height):
        rows = {n: source[y] for n, source in sources.items() if n not in values}
        target_rows = [target[y] for target in targets]
        for x in across(targets[0].width):
            for n, (operation, inputs) in enumerate(steps):
                if n in rows:
                    values[n] = widened(rows[n][x])
                elif n not in values:
                    values[n] = OPERATIONS[operation](*map(values.get, inputs))
                for row, result in zip(target_rows, results, strict=True):
                    if result == n:
                        row[x] = values[n]


def _pending(node: Node, found: dict[Node, None]) -> dict[Node, None]:
    if node.pending and node not in found:
        for each in node.inputs:
            _pending(each, found)
        found[node] = None
    return found


def _groups(stores: Iterable[tuple[Node, Plane]]) -> list[list[tuple[Node, Plane]]]:
    """Results that share work share a loop. The others mostly turn out to be the same kernel."""
    groups: list[tuple[set[Node], list[tuple[Node, Plane]]]] = []
    for store in stores:
        work, members = set(_pending(store[0], {})), [store]
        for group in [group for group in groups if not work.isdisjoint(group[0])]:
            groups.remove(group)
            work, members = work | group[0], group[1] + members
        groups.append((work, members))
    return [members for _, members in groups]


def _launch(recording: Recording, stores: Sequence[tuple[Node, Plane]]) -> None:
    steps: list[tuple[str, tuple[int, ...]]] = []
    arguments: list[Any] = []
    places: dict[Node, int] = {}

    def place(node: Node) -> int:
        if node not in places:
            if node.pending:
                step = node.operation, tuple(map(place, node.inputs))
            else:
                arguments.append(node.plane or node.number)
                step = (
                    ("load" if node.plane.size != (1, 1) else "one") if node.plane else "number",
                    (),
                )
            places[node] = len(steps)
            steps.append(step)
        return places[node]

    results = tuple(place(node) for node, _ in stores)
    arguments += [plane for _, plane in stores]
    if all(each.dense for each in arguments if isinstance(each, Plane)):
        arguments = [each.flat() if isinstance(each, Plane) else each for each in arguments]
    recording.add(_fused, *arguments, steps=tuple(steps), results=results)


def store(recording: Recording, nodes: Sequence[Node], planes: Sequence[Plane]) -> None:
    """Compute the nodes into the planes. Later users read them from there."""
    for group in _groups(zip(nodes, planes, strict=True)):
        _launch(recording, group)
    for node, plane in zip(nodes, planes, strict=True):
        if node.pending:
            node.plane = plane


def stored(
    recording: Recording,
    nodes: Sequence[Node],
    size: tuple[int, int],
    dtype: torch.dtype,
    dense: bool = True,
) -> list[Plane]:
    """Each node's plane. Only those that lack one of this size and type are computed."""
    found = {node: node.plane for node in nodes}
    missing = [
        node
        for node, plane in found.items()
        if not (
            plane and plane.size == size and plane.dtype == dtype and (plane.dense or not dense)
        )
    ]
    planes = allocate(len(missing), size, dtype)
    store(recording, missing, planes)
    found.update(zip(missing, planes, strict=True))
    return [plane for node in nodes if (plane := found[node])]
