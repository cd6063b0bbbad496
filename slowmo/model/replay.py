"""CUDA graphs for inference: a small network's time on a GPU is mostly spent launching kernels."""

from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

PLAIN_CALLS = 3
"""Calls with one set of shapes before they are worth recording."""

MOST_SHAPES = 8


def with_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """`value` with each tensor in its tuples, lists and dataclasses changed."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, tuple | list):
        items = [with_tensors(item, change) for item in value]
        return getattr(value, "_make", type(value))(items)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {
            each.name: with_tensors(getattr(value, each.name), change) for each in fields(value)
        }
        return replace(value, **parts)
    return value


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Any


class Replayed(Generic[Result]):
    """A function of CUDA tensors, recorded once per set of shapes and then replayed."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function = function
        self.known: dict[Hashable, int | Recording] = {}

    def _record(self, arguments: tuple[Any, ...]) -> Recording:
        inputs: list[Tensor] = []
        arguments = with_tensors(arguments, torch.clone)
        with_tensors(arguments, inputs.append)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            result = self.function(*arguments)
        return Recording(graph, inputs, result)

    def __call__(self, *arguments: Any) -> Result:
        tensors: list[Tensor] = []

        def described(tensor: Tensor) -> Hashable:
            tensors.append(tensor)
            return tensor.shape, tensor.dtype

        shapes = repr(with_tensors(arguments, described))
        if shapes not in self.known and len(self.known) >= MOST_SHAPES:
            self.known.clear()
        known = self.known.get(shapes, 0)
        if isinstance(known, int) and known < PLAIN_CALLS:
            self.known[shapes] = known + 1
            return self.function(*arguments)
        with torch.cuda.device(tensors[0].device):
            if isinstance(known, int):
                known = self.known[shapes] = self._record(arguments)
            torch._foreach_copy_(known.inputs, tensors)
            known.graph.replay()
        result: Result = with_tensors(known.result, torch.clone)
        return result
