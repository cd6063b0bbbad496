"""The CPU's stand-ins: tensors to and from numba's loops."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.compose import Source
from slowmo.model.fusion import cpu_kernels as kernels
from slowmo.model.fusion import cpu_splines as splines
from slowmo.model.seams import has_seams
from slowmo.model.spline import MARGIN

_THREADS = ThreadPoolExecutor(thread_name_prefix="slowmo-warp")


def compiled() -> bool:
    """Whether an earlier run left this version's loops on disk."""
    folder, written = Path(kernels.warp.stats.cache_path), Path(splines.__file__).stat().st_mtime
    return any(file.stat().st_mtime > written for file in folder.glob("*.compose_rows*.nbi"))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.float().contiguous().numpy()


def bilinear(source: Tensor, flow: Tensor, zeros: bool) -> Tensor:
    out = torch.empty(*source.shape[:2], *max(flow.shape[-2:], source.shape[-2:]))
    for each in zip(_array(source), _array(flow), out.numpy(), strict=True):
        kernels.warp(*each, zeros)
    return out


def correlate(first: Tensor, second: Tensor, radius: int) -> Tensor:
    out = torch.empty(len(first), (2 * radius + 1) ** 2, *first.shape[2:])
    for each in zip(_array(first), _array(F.pad(second, [radius] * 4)), out.numpy(), strict=True):
        kernels.correlate(*each)
    return out


def compare(first: Tensor, second: Tensor) -> Tensor:
    out = torch.empty(len(first), 33, first.shape[2] // 4, first.shape[3] // 4)
    for each in zip(_array(first[:, 0]), _array(second[:, 0]), out.numpy(), strict=True):
        kernels.compare(*each)
    out[:, -1].log_().mul_(0.4).add_(2)
    return out


def fit_spline(pictures: Tensor) -> Tensor:
    out = torch.empty(*pictures.shape[:2], *(side + 2 * MARGIN for side in pictures.shape[2:]))
    for each in zip(pictures.flatten(0, 1), out.flatten(0, 1), strict=True):
        splines.fit_spline(*(plane.contiguous().numpy() for plane in each))
    return out


def read_spline(spline: Tensor, flow: Tensor) -> Tensor:
    out = torch.empty(*spline.shape[:2], *flow.shape[2:])
    for each in zip(_array(spline), _array(flow), out.numpy(), strict=True):
        splines.read_spline(*each)
    return out


def compose_plane(first: Source, second: Source, field: Tensor, peak: float) -> Tensor:
    plane = torch.empty(first.pixels.shape[2:], dtype=first.pixels.dtype)
    arrays = [part[0, 0].contiguous().numpy() for part in (*first, *second) if part is not None]
    values, bands = _array(field[0]), torch.get_num_threads()

    def fill(band: int) -> None:
        start, stop = (len(plane) * edge // bands for edge in (band, band + 1))
        splines.compose_rows(
            *arrays, values, has_seams(field, first), peak, start, stop, plane.numpy()
        )

    others = _THREADS.map(fill, range(1, bands))
    fill(0)
    list(others)
    return plane
