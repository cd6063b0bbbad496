"""CUDA's kernels: tensors to and from Triton's kernels. The classes have gradients too."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
from torch import Tensor

from slowmo.model.kernels.cuda import layers, splines
from slowmo.model.ops import planes, spline, warp
from slowmo.model.ops.boundaries import has_boundaries
from slowmo.model.ops.compose import Source
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.spline import MARGIN
from slowmo.model.ops.warp import resize_flow
from slowmo.model.slowmonet import blocks


def is_cached() -> bool:
    """Whether an earlier run left the kernels on disk."""
    return any(Path(triton.knobs.cache.dir).glob("*/compose.cubin"))


def _planar(pictures: Tensor) -> tuple[Tensor, int]:
    """Float32 planes in order, and how far apart the pictures are. A slice needs no copy."""
    pictures = pictures.float()
    pictures = pictures if pictures[0].is_contiguous() else pictures.contiguous()
    return pictures, pictures.stride(0)


def _empty(like: Tensor, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device=like.device)


def _runs(count: int) -> int:
    return -(-count // layers.RUN.value)


def _launch(kernel: Any, out: Tensor, *inputs: Any, by_plane: bool = True, **more: Any) -> Tensor:
    """Fill `out`, with programs for each of its planes or else for each of its pictures."""
    count, channels, height, width = out.shape
    grid = (_runs(height * width), count, channels if by_plane else 1)
    kernel[grid](*inputs, out, height, width, **more)
    return out


def resize_planes(pictures: Tensor, size: tuple[int, ...]) -> Tensor:
    out = _empty(pictures, *pictures.shape[:2], *size)
    return _launch(layers.resize, out, *_planar(pictures), *pictures.shape[2:])


def bilinear(source: Tensor, flow: Tensor, zeros: bool) -> Tensor:
    size = max(flow.shape[-2:], source.shape[-2:])
    inputs = *_planar(source), *source.shape[2:], *_planar(resize_flow(flow, size))
    return _launch(layers.bilinear, _empty(flow, *source.shape[:2], *size), *inputs, zeros=zeros)


def splat(values: Tensor, flow: Tensor) -> Tensor:
    out = _empty(values, *values.shape).zero_()
    return _launch(layers.splat, out, *_planar(values), *_planar(flow))


class correlate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, first: Tensor, second: Tensor, radius: int) -> Tensor:
        context.save_for_backward(first, second)
        context.radius = radius
        out = _empty(first, len(first), (2 * radius + 1) ** 2, *first.shape[2:])
        inputs = *_planar(first), *_planar(second)
        return _launch(layers.correlate, out, *inputs, channels=first.shape[1], radius=radius)

    @staticmethod
    def backward(context: Any, *grad_output: Tensor) -> tuple[Tensor | None, ...]:
        given = grad_output[0].contiguous()
        by_second, by_first = (
            _launch(
                layers.correlate_backward,
                _empty(other, *other.shape),
                *(given, *_planar(other)),
                radius=context.radius,
                of_second=not index,
            )
            for index, other in enumerate(context.saved_tensors)
        )
        return by_first, by_second, None


def cost_volume_stats(scores: Tensor, offsets: Tensor) -> tuple[Tensor, ...]:
    pictures, count, height, width = scores.shape
    out, area = _empty(scores, pictures, count + 4, height, width), height * width
    layers.cost_volume_stats[-(-area // 32), pictures](
        scores.contiguous(), offsets, out, area, count, triton.next_power_of_2(count)
    )
    return tuple(out.split([count, 1, 1, 2], 1))


def best_matches(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    (count, channels, height, width), tile = first.shape, blocks.TILE
    out = _empty(first, count, 3, height, width)
    layers.best_matches[-(-width // tile), -(-height // tile), count](
        *_planar(first), *_planar(second), out, height, width, channels, tile, blocks.WIDE_RADIUS
    )
    return out[:, :2], out[:, 2:]


def photometric_features(first: Tensor, second: Tensor) -> Tensor:
    out = _empty(first, len(first), 33, first.shape[2] // 4, first.shape[3] // 4)
    return _launch(
        layers.photometric_features, out, first.contiguous(), second.contiguous(), by_plane=False
    )


def squash(flow: Tensor) -> Tensor:
    out = _empty(flow, *flow.shape)
    layers.squash[(_runs(out.numel()),)](flow.float().contiguous(), out, out.numel())
    return out


def activated(layer: torch.nn.Conv2d, input: Tensor, residual: bool) -> Tensor:
    out = layer._conv_forward(input, layer.weight, None)
    out = out.contiguous(memory_format=torch.channels_last)
    skip = input.contiguous(memory_format=torch.channels_last) if residual else None
    layers.activate[(_runs(-(-out.numel() // 4)),)](
        out, layer.bias, skip, out.numel(), out.shape[1], blocks.SLOPE
    )
    return out


def fit_spline(pictures: Tensor) -> Tensor:
    values = pictures.contiguous().flatten(0, 1)[:, None]
    for down in (False, True):
        rows, columns = values.shape[2:]
        out = _empty(
            values, len(values), 1, rows + 2 * MARGIN * down, pictures.shape[3] + 2 * MARGIN
        )
        values = _launch(splines.fit_axis, out, values, rows, columns, down=down)
    return values.view(*pictures.shape[:2], *values.shape[2:])


class read_spline(torch.autograd.Function):
    """Its gradient is by the flow alone."""

    @staticmethod
    def forward(context: Any, spline: Tensor, flow: Tensor) -> Tensor:
        context.save_for_backward(spline, flow)
        return _read(spline, flow, None, spline.shape[1])

    @staticmethod
    def backward(context: Any, *grad_output: Tensor) -> tuple[Tensor | None, ...]:
        assert not context.needs_input_grad[0]
        spline, flow = context.saved_tensors
        return None, _read(spline, flow, grad_output[0].contiguous(), 2)


def _read(spline: Tensor, flow: Tensor, grad_output: Tensor | None, channels: int) -> Tensor:
    out = _empty(flow, len(flow), channels, *flow.shape[2:])
    inputs = spline.contiguous(), *_planar(flow), grad_output
    return _launch(splines.read, out, *inputs, by_plane=False, channels=spline.shape[1])


def compose_plane(first: Source, second: Source, flow_t: IntermediateFlow, peak: float) -> Tensor:
    parts = (
        part.contiguous() for part in (*first[:2], *second[:2], flow_t.packed) if part is not None
    )
    out = first.pixels.new_empty(first.pixels.shape, dtype=None if peak else torch.float32)
    layout: dict[str, Any] = {"layers": flow_t.layers, "fades": flow_t.fades, "peak": peak}
    layout["boundaries"] = has_boundaries(flow_t, first)
    return _launch(splines.compose, out, *parts, *flow_t.packed.shape[2:], **layout)[0, 0]


KERNELS: dict[Callable[..., Any], Any] = {
    blocks.activated: activated,
    blocks.best_matches: best_matches,
    blocks.photometric_features: photometric_features,
    blocks.correlate: correlate,
    blocks.squash: squash,
    blocks.cost_volume_stats: cost_volume_stats,
    planes.compose_plane: compose_plane,
    spline.fit_spline: fit_spline,
    spline.read_spline: read_spline,
    warp.bilinear: bilinear,
    warp.resize_planes: resize_planes,
    warp.splat: splat,
}

try:
    # Triton builds its launchers with a C compiler and Python's headers, which many machines lack.
    if not triton.knobs.runtime.interpret:
        # This starts CUDA, which warns at length of an old GPU. The self-test tells it in a line.
        with warnings.catch_warnings(action="ignore"):
            triton.runtime.driver.active.get_current_target()
except Exception as error:
    raise ImportError("Triton can't run here.") from error
