"""The CPU's kernels: tensors to and from numba's loops. The class has a gradient too."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slowmo.model.kernels.cpu import grain as grain_loops
from slowmo.model.kernels.cpu import layers, matching, sampling, splines
from slowmo.model.kernels.cpu.simd import LANES
from slowmo.model.ops import grain, planes, spline, warp
from slowmo.model.ops.boundaries import has_boundaries
from slowmo.model.ops.compose import Source
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.spline import MARGIN
from slowmo.model.slowmonet import blocks
from slowmo.model.slowmonet.blocks import TILE, WIDE_RADIUS

_THREADS = ThreadPoolExecutor(thread_name_prefix="slowmo-kernel")
_PACKED: WeakKeyDictionary[nn.Module, tuple[object, list[np.ndarray]]] = WeakKeyDictionary()
_NOTHING = np.empty((0, 0), np.float32)
_MOST_PARTS = 20
"""Evidence is made up to this many parts, or numba would compile again for each number."""


def is_cached() -> bool:
    """Whether numba's cache holds the loops. Files older than the source are of another version."""
    if sampling.warp.stats.cache_path is None:
        return False
    folder, written = Path(sampling.warp.stats.cache_path), Path(splines.__file__).stat().st_mtime
    return any(file.stat().st_mtime > written for file in folder.glob("*.compose_rows*.nbi"))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().contiguous().numpy()


def _in_bands(count: int, fill: Callable[[int, int], None], least: int = 1) -> None:
    """Share a range among torch's number of threads, giving each at least `least` of it."""
    bands = max(1, min(torch.get_num_threads(), count // least))
    edges = [count * band // bands for band in range(bands + 1)]
    others = _THREADS.map(fill, edges[1:-1], edges[2:])
    fill(0, edges[1])
    list(others)


def _by_picture(kernel: Callable[..., None], *arguments: Any) -> None:
    """Call a loop for each picture of some batches. Those that it fills are float32, in order."""

    def fill(start: int, stop: int) -> None:
        for n in range(start, stop):
            kernel(*(_array(each[n]) if isinstance(each, Tensor) else each for each in arguments))

    _in_bands(len(arguments[0]), fill, 1 + 50_000 // arguments[0][0].numel())


def bilinear(source: Tensor, flow: Tensor, zeros: bool) -> Tensor:
    out = torch.empty(*source.shape[:2], *max(flow.shape[-2:], source.shape[-2:]))
    _by_picture(sampling.warp, source, flow, out, zeros)
    return out


def correlate(first: Tensor, second: Tensor, radius: int) -> Tensor:
    count, _, height, width = first.shape
    spare = max(0, LANES - width)
    out = torch.empty(count, (2 * radius + 1) ** 2, height, width + spare)
    padded = F.pad(second, (radius, radius + spare, radius, radius))
    _by_picture(matching.correlate, F.pad(first, (0, spare)) if spare else first, padded, out)
    return out[..., :width]


def cost_volume_stats(scores: Tensor, offsets: Tensor) -> tuple[Tensor, ...]:
    out = torch.empty(len(scores), scores.shape[1] + 4, *scores.shape[2:])
    _by_picture(matching.cost_volume_stats, scores, _array(offsets), out)
    return tuple(out.split([scores.shape[1], 1, 1, 2], 1))


def local_mean(flow: Tensor, side: int) -> Tensor:
    out = torch.empty(flow.shape)
    _by_picture(sampling.local_mean, flow, side, out)
    return out


def photometric_features(first: Tensor, second: Tensor) -> Tensor:
    out = torch.empty(len(first), 33, first.shape[2] // 4, first.shape[3] // 4)
    _by_picture(matching.photometric_features, first[:, 0], second[:, 0], out)
    out[:, -1].log_().mul_(0.4).add_(2)
    return out


def best_matches(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    count, _, height, width = first.shape
    out = torch.empty(count, 3, height, width)
    padded = F.pad(
        second,
        (WIDE_RADIUS, WIDE_RADIUS + -width % TILE, WIDE_RADIUS, WIDE_RADIUS + -height % TILE),
    )
    for each in zip(first, padded, out, strict=True):
        _in_bands(
            -(-height // TILE), functools.partial(matching.best_matches, *map(_array, each)), 2
        )
    return out[:, :2], out[:, 2:]


def _suits(width: int) -> bool:
    return width % LANES == 0 and not torch.is_autocast_enabled("cpu")


def _packed(pack: Callable[..., list[Tensor]], *owners: nn.Module) -> list[np.ndarray]:
    """Some layers' weights and biases as a loop reads them, kept until they change."""
    weights = [weight for owner in owners for weight in owner.parameters()]
    state = [(each.data_ptr(), each.is_inference() or each._version) for each in weights]
    if _PACKED.get(owners[0], (None,))[0] != state:
        _PACKED[owners[0]] = state, [_array(each) for each in pack(*weights)]
    return _PACKED[owners[0]][1]


def _panels(weight: Tensor) -> Tensor:
    """Outputs x inputs x places, as groups of outputs x places x inputs x LANES."""
    return weight.flatten(2).unflatten(0, (-1, LANES)).permute(0, 3, 2, 1)


def _pack_residual(weight: Tensor, bias: Tensor) -> list[Tensor]:
    change = torch.tensor(layers.KERNEL_TO_PLACES)
    return [torch.kron(change, change) @ _panels(weight).flatten(2), bias]


def _pack_gated(read: Tensor, read_bias: Tensor, gate: Tensor, gate_bias: Tensor) -> list[Tensor]:
    return [_panels(torch.cat([read, gate]))[:, 0], torch.cat([read_bias, gate_bias])]


@functools.lru_cache(64)
def _corners(count: int, height: int, width: int, dilation: int) -> np.ndarray:
    """Patches that cover every pixel once. Dilated ones interleave."""
    rows, columns = (
        np.flatnonzero(np.arange(side) % (layers.PATCH * dilation) < dilation)
        for side in (height, width)
    )
    return np.stack(np.meshgrid(range(count), rows, columns, indexing="ij"), -1).reshape(-1, 3)


def activated(layer: nn.Conv2d, input: Tensor, residual: bool) -> Tensor:
    count, depth, height, width = input.shape
    if not (residual and _suits(depth)):
        return NotImplemented
    source, out = _array(input.permute(0, 2, 3, 1)), torch.empty(count, height, width, depth)
    weights, dilation = _packed(_pack_residual, layer), layer.dilation[0]
    corners = _corners(count, height, width, dilation)

    def fill(start: int, stop: int) -> None:
        layers.residual(source, *weights, dilation, corners[start:stop], out.numpy())

    _in_bands(len(corners), fill, 48)
    return out.permute(0, 3, 1, 2)


def gated(read: nn.Conv2d, gate: nn.Conv2d, *evidence: Tensor) -> Tensor:
    if not _suits(read.out_channels):
        return NotImplemented
    count, _, height, width = evidence[0].shape
    out = torch.empty(count, height * width, read.out_channels)
    weights = _packed(_pack_gated, read, gate)
    for n, target in enumerate(out.numpy()):
        parts = [_array(each[n]).reshape(-1, len(target)) for each in evidence]
        parts += [_NOTHING] * (_MOST_PARTS - len(parts))
        _in_bands(
            len(target), functools.partial(layers.gated, tuple(parts), *weights, target), 2000
        )
    return out.view(count, height, width, -1).permute(0, 3, 1, 2)


def add_enlarged(hidden: Tensor, small: Tensor) -> Tensor:
    if not _suits(hidden.shape[1]):
        return NotImplemented
    out = hidden.permute(0, 2, 3, 1).contiguous()
    _by_picture(layers.add_enlarged, small.permute(0, 2, 3, 1), out)
    return out.permute(0, 3, 1, 2)


def fit_spline(pictures: Tensor) -> Tensor:
    out = torch.empty(*pictures.shape[:2], *(side + 2 * MARGIN for side in pictures.shape[2:]))
    for each in zip(pictures.flatten(0, 1), out.flatten(0, 1), strict=True):
        splines.fit_spline(*(plane.contiguous().numpy() for plane in each))
    return out


class read_spline(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, spline: Tensor, flow: Tensor) -> Tensor:
        context.save_for_backward(spline, flow)
        out = torch.empty(*spline.shape[:2], *flow.shape[2:])
        _by_picture(splines.read_spline, spline, flow, out)
        return out

    @staticmethod
    def backward(context: Any, *grad_output: Tensor) -> tuple[Tensor | None, ...]:
        (spline, flow), wanted = context.saved_tensors, context.needs_input_grad[0]
        by_flow = torch.empty(flow.shape)
        by_spline = torch.zeros(spline.shape if wanted else (len(spline), 0, 0, 0))
        _by_picture(splines.read_spline_backward, spline, flow, grad_output[0], by_flow, by_spline)
        return by_spline if wanted else None, by_flow


def compose_plane(first: Source, second: Source, flow_t: IntermediateFlow, peak: float) -> Tensor:
    plane = torch.empty(first.pixels.shape[2:], dtype=first.pixels.dtype if peak else torch.float32)
    arrays = [
        part[0, 0].contiguous().numpy() for part in (*first[:2], *second[:2]) if part is not None
    ]
    layout = flow_t.layers, flow_t.fades, has_boundaries(flow_t, first)
    given = *arrays, _array(flow_t.packed[0]), *layout, peak, plane.numpy()
    _in_bands(len(plane), functools.partial(splines.compose_rows, *given))
    return plane


def fine_detail(plane: Tensor, rounded: bool) -> Tensor:
    out = torch.empty(1, 1, *(-(-side // grain.BLOCK) for side in plane.shape))
    grain_loops.fine_detail(_array(plane), rounded, out[0, 0].numpy())
    return out


def sharpened(plane: Tensor, first: Tensor, second: Tensor, gains: Tensor, peak: float) -> Tensor:
    out = torch.empty(plane.shape, dtype=first.dtype)
    sources = (source.contiguous().numpy() for source in (first, second))
    given = _array(plane), *sources, _array(gains[0]), peak, out.numpy()
    _in_bands(len(out), functools.partial(grain_loops.sharpened, *given))
    return out


KERNELS: dict[Callable[..., Any], Any] = {
    blocks.activated: activated,
    blocks.add_enlarged: add_enlarged,
    blocks.best_matches: best_matches,
    blocks.photometric_features: photometric_features,
    blocks.correlate: correlate,
    blocks.gated: gated,
    blocks.local_mean: local_mean,
    blocks.cost_volume_stats: cost_volume_stats,
    grain.fine_detail: fine_detail,
    grain.sharpened: sharpened,
    planes.compose_plane: compose_plane,
    spline.fit_spline: fit_spline,
    spline.read_spline: read_spline,
    warp.bilinear: bilinear,
}
