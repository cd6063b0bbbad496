"""Applying an intermediate flow to a frame's own planes, whatever their sizes and types."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.model.kernels import has_kernel
from slowmo.model.ops.boundaries import has_boundaries, with_boundaries
from slowmo.model.ops.compose import Sampling, Source, compose
from slowmo.model.ops.grain import fine_detail, with_grain
from slowmo.model.ops.intermediate_flow import IntermediateFlow


class SampleRange(NamedTuple):
    """What a frame's planes hold."""

    peak: float | None = None
    """Integer planes are kept within this."""
    rgb: bool = False
    """Whether they are just red, green and blue, so that a colour can lie beyond the edge."""
    grainy: int = 0
    """How many of the first planes hold luma or colour whose grain should be kept."""


PLAIN = SampleRange()


def as_sources(
    planes: Sequence[Tensor], sampling: Sampling, sample_range: SampleRange = PLAIN
) -> list[Source]:
    # The spline's filter would spread one value that is no number far and wide.
    planes = [p.nan_to_num(0, 1, 0) if p.is_floating_point() else p for p in planes]
    sources = [sampling.source(plane[None, None]) for plane in planes]
    for index in range(sample_range.grainy if sampling.spline else 0):
        sources[index] = sources[index]._replace(detail=fine_detail(planes[index], False))
    return sources


@has_kernel
def compose_plane(
    first: Source,
    second: Source,
    flow_t: IntermediateFlow,
    peak: float,
    outside: Tensor | None = None,
) -> Tensor:
    """A `peak` of 0 means floats, which are neither rounded nor limited."""
    plane = compose(first, second, flow_t, outside)[0, 0]
    if has_boundaries(flow_t, first):
        plane = with_boundaries(plane, first, second, flow_t)
    return plane.round_().clamp_(0, peak).to(first.pixels.dtype) if peak else plane


def compose_planes(
    first: Sequence[Source],
    second: Sequence[Source],
    flow_t: IntermediateFlow,
    sampling: Sampling,
    sample_range: SampleRange,
) -> list[Tensor]:
    """The planes that `flow_t` describes, with the sources' shapes and types."""
    planes = []
    for index, (start, end) in enumerate(zip(first, second, strict=True)):
        dtype = start.pixels.dtype
        peak = (
            0.0 if dtype.is_floating_point else float(sample_range.peak or torch.iinfo(dtype).max)
        )
        if sampling.outside is not None and sample_range.rgb and index < len(sampling.outside):
            outside = flow_t.packed.new_tensor((peak or 1) * sampling.outside[index])
            planes.append(compose_plane(start, end, flow_t, peak, outside))
        elif start.detail is not None and end.detail is not None:
            plane, pixels = (
                compose_plane(start, end, flow_t, 0.0),
                (start.pixels[0, 0], end.pixels[0, 0]),
            )
            details = torch.cat([start.detail, end.detail])
            # Two layers leave a softer picture, which one pass doesn't make up for.
            for _ in range(flow_t.layers):
                plane = with_grain(plane.float(), pixels, details, flow_t, peak)
            planes.append(plane)
        else:
            planes.append(compose_plane(start, end, flow_t, peak))
    return planes
