"""Reading a picture between its pixels by the cubic O-MOMS spline of Blu et al. (2001).

It takes sixteen taps, as bicubic sampling does, but keeps more detail and puts it in the right
place. The price is a filter that runs once over each picture.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.kernels import has_kernel
from slowmo.model.ops.warp import positions, resize_flow

MARGIN = 2
"""Coefficients beyond each edge, so that no tap needs a bounds check."""
POLE = (105**0.5 - 13) / 8
SPANS = (1, 2, 4, 8)
"""The filter is one of three taps at each of these spans; the next would change nothing."""
REACH = sum(SPANS)


def side_weight(span: int) -> float:
    return POLE**span / (1 + POLE**span) ** 2


def outer_weight(nearness: Any) -> Any:
    """Of the tap whose distance is 2 - `nearness`."""
    return nearness * (nearness * nearness * (1 / 6) + 1 / 42)


def inner_weight(distance: Any) -> Any:
    return 13 / 21 + distance * (1 / 14 + distance * (0.5 * distance - 1))


@has_kernel
def fit_spline(pictures: Tensor) -> Tensor:
    """The coefficients of the spline through every pixel, with the edges repeated beyond."""
    values = F.pad(pictures.float(), [MARGIN + REACH] * 4, "replicate")
    for axis in (2, 3):
        for span in SPANS:
            count, side = values.shape[axis] - 2 * span, side_weight(span)
            before, own, after = (values.narrow(axis, n * span, count) for n in range(3))
            values = torch.lerp(own, (before + after) / 2, 2 * side)
    return values


@has_kernel
def read_spline(spline: Tensor, flow: Tensor) -> Tensor:
    """The spline's value where each pixel's flow ends. `flow` is at the picture's size."""
    return spline_at(spline, *positions(flow))


def spline_at(spline: Tensor, x: Tensor, y: Tensor) -> Tensor:
    def taps(place: Tensor, size: int) -> tuple[list[Tensor], Tensor]:
        # All four weights are positive, so one bilinear fetch can stand for two taps.
        place = place.nan_to_num().clamp(0, size - 2 * MARGIN - 1)
        whole = place.detach().floor()
        offset = place - whole
        second, last = inner_weight(offset), outer_weight(offset)
        early = outer_weight(1 - offset) + second
        fetches = (second / early - 1, last / (1 - early) + 1)
        scale = 2 / size
        return [(whole + MARGIN + 0.5 + at) * scale - 1 for at in fetches], 1 - early[:, None]

    (columns, across), (rows, down) = taps(x, spline.shape[3]), taps(y, spline.shape[2])
    upper, lower = (
        [F.grid_sample(spline, torch.stack([u, v], -1), align_corners=False) for u in columns]
        for v in rows
    )
    return torch.lerp(upper[0].lerp(upper[1], across), lower[0].lerp(lower[1], across), down)


def spline_warp(source: Tensor, flow: Tensor) -> Tensor:
    return read_spline(fit_spline(source), resize_flow(flow, source.shape[-2:]))
