"""Weighting colour by opacity while it is warped, so that hidden colours leave no fringe."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from slowmo.frame import Form, Frame, cast
from slowmo.render.view import shrink, tensor

_LEAST_WEIGHT = 1 / 4096
"""Keeps the division safe, and the colours of wholly transparent areas as they were."""


def warpable(frame: Frame) -> list[Tensor]:
    """The planes to warp. With alpha: weighted colours, then a weight for each size of plane."""
    if not frame.form.alpha:
        return [tensor(plane) for plane in frame.planes]
    *colours, alpha = frame.planes
    weights = {
        plane.shape: shrink(alpha, plane.shape) / (frame.form.peak or 1) + _LEAST_WEIGHT
        for plane in colours
    }
    return [*(tensor(plane).float() * weights[plane.shape] for plane in colours), *weights.values()]


def restored(planes: Sequence[Tensor], form: Form) -> tuple[np.ndarray, ...]:
    """The inverse of `warpable`, which also rounds planes that were averaged."""
    if form.alpha:
        weights = {weight.shape: weight for weight in planes[form.colours :]}
        colours = [p / weights[p.shape].clamp(min=_LEAST_WEIGHT) for p in planes[: form.colours]]
        opacity = (planes[form.colours] - _LEAST_WEIGHT) * (form.peak or 1)
        planes = [*colours, opacity]
    arrays = (plane.numpy() for plane in planes)
    return tuple(a if a.dtype == form.dtype else cast(a, form.dtype, form.peak) for a in arrays)
