"""Compiled kernels for the steps at which torch is slow: LLVM on the CPU, Triton on CUDA.

Each backend's `KERNELS` maps a torch function, which defines the result, to its kernel.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

Table = dict[Callable[..., Any], Any]

PIXELS_THAT_REPAY_COMPILING = {"cpu": 0, "cuda": 2e9}
"""Making this many with torch loses about the time that the kernels take to compile."""

_TABLE: ContextVar[Table | None] = ContextVar("kernels", default=None)


@functools.cache
def backend(device_type: str) -> ModuleType | None:
    """The kernels for a kind of device, or None if they can't run here."""
    if device_type not in PIXELS_THAT_REPAY_COMPILING:
        return None
    try:
        return import_module(f"{__name__}.{device_type}")
    except ImportError as error:
        if (error.name or "").startswith("slowmo"):
            raise
        return None


def worth_using(device_type: str, pixels: float) -> bool:
    """Whether work of this size is quicker with the kernels, counting the wait for them."""
    if pixels >= PIXELS_THAT_REPAY_COMPILING.get(device_type, 0):
        return True
    module = backend(device_type)
    return module is not None and module.is_cached()


def active() -> bool:
    return _TABLE.get() is not None


@contextmanager
def using(table: Table | None) -> Iterator[None]:
    token = _TABLE.set(table)
    try:
        yield
    finally:
        _TABLE.reset(token)


def enabled(on: bool = True, device_type: str = "cpu") -> AbstractContextManager[None]:
    module = backend(device_type) if on else None
    return using(module.KERNELS if module else None)


def _learns(argument: object) -> bool:
    if isinstance(argument, nn.Module):
        return any(map(_learns, argument.parameters()))
    if isinstance(argument, tuple):
        return any(map(_learns, argument))
    return isinstance(argument, Tensor) and argument.requires_grad


def has_kernel[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Give way to a kernel while they are enabled, unless a gradient is needed that it lacks.

    A kernel returns NotImplemented for a case that it leaves to torch.
    """

    plain: Callable[..., Result] = function

    @functools.wraps(function)
    def run(*arguments: Any) -> Result:
        kernel: Any = (_TABLE.get() or {}).get(run, function)
        if hasattr(kernel, "backward"):
            kernel = kernel.apply
        elif torch.is_grad_enabled() and any(map(_learns, arguments)):
            kernel = function
        result = kernel(*arguments)
        return plain(*arguments) if result is NotImplemented else result

    return run  # type: ignore[return-value]


def preferring[Result](
    kernel: Callable[..., Result], plain: Callable[..., Result]
) -> Callable[..., Result]:
    """`kernel` while kernels are enabled, unless it returns NotImplemented."""

    def run(*arguments: Any) -> Result:
        result = kernel(*arguments) if active() else NotImplemented
        return plain(*arguments) if result is NotImplemented else result

    return run
