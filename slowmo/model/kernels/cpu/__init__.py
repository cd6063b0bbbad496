"""The CPU's kernels. They take symbolic tensors, and so run only as parts of traced programs."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor

from slowmo.model import kernels
from slowmo.model.jit.symbolic import TRACE, Symbolic
from slowmo.model.jit.tracing import Traced, Workspaces
from slowmo.model.kernels.cpu import compose, convolution, layout, matching, sampling, splines
from slowmo.model.kernels.cpu import grain as grain_kernels
from slowmo.model.ops import grain, planes, spline, warp
from slowmo.model.slowmonet import blocks

Symbolic.FUNCTIONS.update(
    avg_pool2d=layout.avg_pool2d,
    interpolate=sampling.interpolate,
    max_pool2d=layout.max_pool2d,
    pad=layout.pad,
    pixel_shuffle=layout.pixel_shuffle,
    pixel_unshuffle=layout.pixel_unshuffle,
)
LAYERS: kernels.Table = {
    blocks.activated: convolution.activated,
    blocks.gated: convolution.gated,
    blocks.projected: convolution.projected,
}
STEPS: kernels.Table = {
    blocks.best_matches: matching.best_matches,
    blocks.correlate: matching.correlate,
    blocks.cost_volume_stats: matching.cost_volume_stats,
    grain.fine_detail: grain_kernels.fine_detail,
    grain.sharpened: grain_kernels.sharpened,
    planes.compose_plane: compose.compose_plane,
    spline.fit_spline: splines.fit_spline,
    spline.read_spline: splines.read_spline,
    warp.bilinear: sampling.bilinear,
    warp.splat: sampling.splat,
}
_WORKSPACES = Workspaces()


def traced[Result](
    function: Callable[..., Result], int8: bool = False, workspaces: Workspaces = _WORKSPACES
) -> Traced[Result]:
    """The whole function as one program."""
    layers = {layer: partial(kernel, int8=int8) for layer, kernel in LAYERS.items()}
    return Traced(function, partial(kernels.using, STEPS | layers), workspaces)


def fused[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Run a function of CPU tensors as a program whenever it can be. It gets no gradient.

    Each new set of shapes is traced again, so it must be for planes of a frame's size.
    """
    program: Callable[..., Result] = traced(function)
    plain: Callable[..., Result] = function

    @wraps(function)
    def run(*arguments: Any) -> Result:
        result = NotImplemented if TRACE.get(None) else program(*arguments)
        return plain(*arguments) if result is NotImplemented else result

    return run  # type: ignore[return-value]


_read_spline = traced(spline.read_spline)
_read_spline_backward = traced(splines.read_spline_backward)


class ReadSpline(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, spline: Tensor, flow: Tensor) -> Tensor:
        context.save_for_backward(spline, flow)
        return _read_spline(spline.float(), flow.float())

    @staticmethod
    def backward(context: Any, *grad_output: Tensor) -> Any:
        given = (tensor.float() for tensor in (*context.saved_tensors, *grad_output))
        return _read_spline_backward(*given, context.needs_input_grad[0])


KERNELS: kernels.Table = {
    **{function: traced(function) for function in STEPS},
    blocks.local_mean: traced(blocks.local_mean),
    blocks.photometric_features: traced(blocks.photometric_features),
    spline.read_spline: ReadSpline,
}
"""For steps that run one at a time, as in training. Torch's float layers are as fast as ours."""
