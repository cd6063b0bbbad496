"""Reaching the tensors inside tuples, lists and dataclasses."""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from torch import Tensor

_PLAIN = frozenset([type(None), bool, int, float, str])
"""Checked first, since asking whether something is a tensor or a dataclass is slow."""


def map_tensors(value: Any, change: Callable[[Any], Any], kind: type = Tensor) -> Any:
    """`value` with each tensor in its tuples, lists and dataclasses changed."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, (tuple, list)):
        items = [map_tensors(item, change, kind) for item in value]
        return getattr(value, "_make", type(value))(items)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {key: map_tensors(part, change, kind) for key, part in vars(value).items()}
        return type(value)(**parts)
    return value


def layout_of(value: Any, tensors: list[Tensor]) -> Any:
    """A key for all of `value` but its tensors' contents. The tensors are added to the list."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, (tuple, list)):
        return type(value), *[layout_of(part, tensors) for part in value]
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.shape, value.dtype
    return (
        (type(value), layout_of([*vars(value).values()], tensors)) if is_dataclass(value) else value
    )


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found
