"""Reaching the tensors inside tuples, lists and dataclasses."""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from torch import Tensor


def map_tensors(value: Any, change: Callable[[Any], Any], kind: type = Tensor) -> Any:
    """`value` with each tensor in its tuples, lists and dataclasses changed."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, tuple | list):
        items = [map_tensors(item, change, kind) for item in value]
        return getattr(value, "_make", type(value))(items)
    if is_dataclass(value) and not isinstance(value, type):
        return type(value)(
            **{key: map_tensors(part, change, kind) for key, part in vars(value).items()}
        )
    return value


def layout_of(value: Any, tensors: list[Tensor]) -> Any:
    """A key for all of `value` but its tensors' contents. The tensors are added to the list."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.shape, value.dtype
    if isinstance(value, tuple | list) or is_dataclass(value):
        parts = value if isinstance(value, tuple | list) else vars(value).values()
        return type(value), *[layout_of(part, tensors) for part in parts]
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found
