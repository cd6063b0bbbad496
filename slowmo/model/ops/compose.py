"""Turning an intermediate flow into a picture (eq. 7 of Reda et al.), at the sources' size."""

from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.spline import fit_spline, read_spline
from slowmo.model.ops.warp import resize, resize_flow, warp


class Source(NamedTuple):
    pixels: Tensor
    spline: Tensor | None = None
    detail: Tensor | None = None
    """How much grain each block has, if new frames are to keep it."""


class Sampling(NamedTuple):
    """How a network expects the source frames to be read between their pixels."""

    spline: bool = False
    """Otherwise bilinearly."""
    outside: tuple[float, float, float] | None = None
    """The RGB colour beyond the frame's edge; None repeats the edge."""

    def source(self, pictures: Tensor) -> Source:
        return Source(pictures, fit_spline(pictures) if self.spline else None)


def compose(
    first: Source, second: Source, flow_t: IntermediateFlow, outside: Tensor | None = None
) -> Tensor:
    """`outside` is the value beyond the edge, one per channel; None repeats the edge."""
    size = first.pixels.shape[-2:]

    def read(source: Source, flow: Tensor) -> Tensor:
        flow = resize_flow(flow, size)
        if source.spline is not None:
            return read_spline(source.spline, flow)
        if outside is None:
            return warp(source.pixels, flow)
        return warp(source.pixels - outside, flow, padding="zeros") + outside

    def blend(layer: IntermediateFlow) -> tuple[Tensor, Tensor]:
        mask = resize(layer.blend_mask, size)
        return torch.lerp(read(first, layer.flow_t0), read(second, layer.flow_t1), mask), mask

    frame, mask = blend(flow_t.layer(0))
    if (opacity := flow_t.opacity) is not None:
        frame = torch.lerp(frame, blend(flow_t.layer(1))[0], resize(opacity, size))
    if (fade := flow_t.fade) is not None:
        unmoved = torch.lerp(first.pixels.float(), second.pixels.float(), mask)
        frame = torch.lerp(frame, unmoved, resize(fade, size))
    return frame
