"""Applying a field to a frame's own planes, whatever their sizes and types."""

from collections.abc import Sequence

import torch
from torch import Tensor

from slowmo.model.warp import Sampling, compose


def compose_planes(
    first: Sequence[Tensor],
    second: Sequence[Tensor],
    field: Tensor,
    sampling: Sampling,
    peak: float | None,
) -> list[Tensor]:
    """The planes that `field` describes, on the CPU, with the sources' shapes and types."""
    planes = []
    for index, (start, end) in enumerate(zip(first, second, strict=True)):
        limit = 1.0 if start.is_floating_point() else peak or torch.iinfo(start.dtype).max
        outside = None
        if sampling.outside is not None:
            outside = field.new_tensor(limit * sampling.outside[min(index, 2)])
        sources = start[None, None].float(), end[None, None].float()
        plane = compose(*sources, field, sampling.mode, outside)[0, 0]
        if not start.is_floating_point():
            plane = plane.round_().clamp_(0, limit)
        planes.append(plane.to(start.dtype).cpu())
    return planes
