"""Reaching the tensors inside tuples, lists and dataclasses."""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from torch import Tensor


def map_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """`value` with each tensor in its tuples, lists and dataclasses changed."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, tuple | list):
        items = [map_tensors(item, change) for item in value]
        return getattr(value, "_make", type(value))(items)
    if is_dataclass(value) and not isinstance(value, type):
        return type(value)(**{key: map_tensors(part, change) for key, part in vars(value).items()})
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found
