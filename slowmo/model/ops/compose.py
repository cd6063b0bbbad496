"""Turning a field into a picture (eq. 7 of Reda et al.), at the sources' size."""

from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.model.ops.spline import fit_spline, read_spline
from slowmo.model.ops.warp import resize, resize_flow, warp

LAYER = 5
"""A layer's channels: the flows to both frames, and the second frame's share of the blend."""


class Source(NamedTuple):
    pixels: Tensor
    spline: Tensor | None = None


class Sampling(NamedTuple):
    """How a network expects the source frames to be read between their pixels."""

    spline: bool = False
    """Otherwise bilinearly."""
    outside: tuple[float, float, float] | None = None
    """The RGB colour beyond the frame's edge; None repeats the edge."""

    def source(self, pictures: Tensor) -> Source:
        return Source(pictures, fit_spline(pictures) if self.spline else None)


def layer_count(field: Tensor) -> int:
    return field.shape[1] // LAYER


def fades(field: Tensor) -> bool:
    return field.shape[1] == (LAYER + 1) * layer_count(field)


def compose(first: Source, second: Source, field: Tensor, outside: Tensor | None = None) -> Tensor:
    """`outside` is the value beyond the edge, one per channel; None repeats the edge."""
    size = first.pixels.shape[-2:]

    def read(source: Source, flow: Tensor) -> Tensor:
        flow = resize_flow(flow, size)
        if source.spline is not None:
            return read_spline(source.spline, flow)
        if outside is None:
            return warp(source.pixels, flow)
        return warp(source.pixels - outside, flow, padding="zeros") + outside

    def blend(layer: Tensor) -> tuple[Tensor, Tensor]:
        back, onward, share = layer.split([2, 2, 1], 1)
        share = resize(share, size)
        return torch.lerp(read(first, back), read(second, onward), share), share

    frame, share = blend(field[:, :LAYER])
    if layer_count(field) > 1:
        upper, opacity = field[:, LAYER : 2 * LAYER + 1].split(LAYER, 1)
        frame = torch.lerp(frame, blend(upper)[0], resize(opacity, size))
    if fades(field):
        unmoved = torch.lerp(first.pixels.float(), second.pixels.float(), share)
        frame = torch.lerp(frame, unmoved, resize(field[:, -1:], size))
    return frame
