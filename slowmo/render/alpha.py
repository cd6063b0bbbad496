"""Premultiplying and scaling a frame's planes for warping, and undoing that afterwards.

Colour is premultiplied by alpha, so that hidden colours leave no fringe. Samples without a full
scale are brought near 0 to 1, so that float32 keeps their detail.
"""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from slowmo.frame import Frame, PixelFormat, cast, float_type, rescaled
from slowmo.render.view import shrink, tensor

_LEAST_WEIGHT = 1 / 4096
"""Keeps the division safe, and the colours of wholly transparent areas as they were."""


def _offset_and_scale(form: PixelFormat) -> tuple[float, float]:
    """The value nearest 0 in the data's range, and a power of two, so that both round least."""
    black, white, _ = form.levels
    return min(max(0, black), white), 2.0 ** math.floor(math.log2(white - black))


def _colour_count(planes: Sequence[np.ndarray], form: PixelFormat) -> int:
    return form.colours if form.alpha else len(planes)


def warpable(frame: Frame) -> list[Tensor]:
    """The planes to warp. With alpha: weighted colours, then a weight for each size of plane."""
    if frame.form.bits == 32:
        count, scaling = _colour_count(frame.planes, frame.form), _offset_and_scale(frame.form)
        scaled = [rescaled(plane, *scaling) for plane in frame.planes[:count]]
        frame = frame.with_planes([*scaled, *frame.planes[count:]])
    if not frame.form.alpha:
        return [tensor(plane) for plane in frame.planes]
    *colours, alpha = frame.planes
    weights = {
        plane.shape: shrink(alpha, plane.shape) / (frame.form.peak or 1) + _LEAST_WEIGHT
        for plane in colours
    }
    return [*(tensor(plane).float() * weights[plane.shape] for plane in colours), *weights.values()]


def from_warpable(planes: Sequence[Tensor], form: PixelFormat) -> tuple[np.ndarray, ...]:
    """The inverse of `warpable`, which also rounds planes that were averaged."""
    if form.alpha:
        weights = {weight.shape: weight for weight in planes[form.colours :]}
        colours = [p / weights[p.shape].clamp(min=_LEAST_WEIGHT) for p in planes[: form.colours]]
        opacity = (planes[form.colours] - _LEAST_WEIGHT) * (form.peak or 1)
        planes = [*colours, opacity]
    arrays = [plane.numpy() for plane in planes]
    if form.bits == 32:
        count, (offset, scale) = _colour_count(arrays, form), _offset_and_scale(form)
        exact = float_type(form.plane_type)
        arrays[:count] = [array.astype(exact) * scale + offset for array in arrays[:count]]
    return tuple(cast(array, form.plane_type, form.peak) for array in arrays)
