"""Applying a field to a frame's own planes, whatever their sizes and types."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from slowmo.model.warp import Sampling, compose


class Kind(NamedTuple):
    """What a frame's planes hold."""

    peak: float | None = None
    """Integer planes are kept within this."""
    rgb: bool = False
    """Whether they are just red, green and blue, so that a colour can lie beyond the edge."""


PLAIN = Kind()


def _limit(plane: Tensor, kind: Kind) -> float:
    return 1.0 if plane.is_floating_point() else kind.peak or torch.iinfo(plane.dtype).max


def compose_planes(
    first: Sequence[Tensor],
    second: Sequence[Tensor],
    field: Tensor,
    sampling: Sampling,
    kind: Kind,
) -> list[Tensor]:
    """The planes that `field` describes, with the sources' shapes and types."""
    planes = []
    for index, (start, end) in enumerate(zip(first, second, strict=True)):
        outside = None
        if sampling.outside is not None and kind.rgb:
            outside = field.new_tensor(_limit(start, kind) * sampling.outside[index])
        sources = start[None, None].float(), end[None, None].float()
        plane = compose(*sources, field, sampling.mode, outside)[0, 0]
        if not start.is_floating_point():
            plane = plane.round_().clamp_(0, _limit(start, kind))
        planes.append(plane.to(start.dtype))
    return planes


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="slowmo-warp")


class FusedPlanes:
    """`compose_planes` for bicubic sampling on the CPU, about nine times as fast."""

    def __init__(self, first: Sequence[Tensor], second: Sequence[Tensor], kind: Kind):
        from slowmo.model.kernels import MARGIN

        self.like, self.kind = first, kind
        self.sources = [
            [np.ascontiguousarray(np.pad(plane.numpy(), MARGIN, "edge")) for plane in both]
            for both in zip(first, second, strict=True)
        ]

    def __call__(self, field: Tensor) -> list[Tensor]:
        from slowmo.model.kernels import compose_rows

        values = field[0].contiguous().numpy()
        planes = [torch.empty(plane.shape, dtype=plane.dtype) for plane in self.like]
        bands = torch.get_num_threads()

        def fill(band: int) -> None:
            for sources, plane in zip(self.sources, planes, strict=True):
                peak = 0.0 if plane.is_floating_point() else float(_limit(plane, self.kind))
                start, stop = (len(plane) * edge // bands for edge in (band, band + 1))
                compose_rows(*sources, values, peak, start, stop, plane.numpy())

        others = _threads().map(fill, range(1, bands))
        fill(0)
        list(others)
        return planes
