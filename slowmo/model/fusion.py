"""Compiled CPU stand-ins for the steps at which torch is slow. They have no gradients.

The torch functions of the same names define the results, and tests hold these to them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_ACTIVE = ContextVar("fusion", default=False)


def active() -> bool:
    return _ACTIVE.get()


@contextmanager
def enabled(on: bool = True) -> Iterator[None]:
    token = _ACTIVE.set(on)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def compiled() -> bool:
    """Whether an earlier run left this version's kernels on disk."""
    from slowmo.model import kernels

    folder, written = Path(kernels.warp.stats.cache_path), Path(kernels.__file__).stat().st_mtime
    return any(file.stat().st_mtime > written for file in folder.glob("kernels.compose_rows*.nbi"))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.float().contiguous().numpy()


def warp(source: Tensor, flow: Tensor, size: tuple[int, ...], zeros: bool) -> Tensor:
    from slowmo.model import kernels

    out = torch.empty(*source.shape[:2], *size)
    for each in zip(_array(source), _array(flow), out.numpy(), strict=True):
        kernels.warp(*each, zeros)
    return out


def correlate(first: Tensor, second: Tensor, radius: int) -> Tensor:
    from slowmo.model import kernels

    out = torch.empty(len(first), (2 * radius + 1) ** 2, *first.shape[2:])
    for each in zip(_array(first), _array(F.pad(second, [radius] * 4)), out.numpy(), strict=True):
        kernels.correlate(*each)
    return out


def compare(first: Tensor, second: Tensor) -> Tensor:
    from slowmo.model import kernels

    out = torch.empty(len(first), 33, first.shape[2] // 4, first.shape[3] // 4)
    for each in zip(_array(first[:, 0]), _array(second[:, 0]), out.numpy(), strict=True):
        kernels.compare(*each)
    out[:, -1].log_().mul_(0.4).add_(2)
    return out
