"""The one affine motion that most of a picture follows, which is usually the camera's."""

from typing import NamedTuple

import torch
from torch import Tensor

_SAMPLES = 1000
_TOLERANCE = 0.15
"""In cells."""


class CameraMotion(NamedTuple):
    flow: Tensor
    """2 x h x w, in cells."""
    share: float
    """How much of the picture follows it."""


def camera_motion(flow: Tensor) -> CameraMotion:
    """Of a 2 x h x w flow, by reweighted least squares from its median."""
    y, x = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in flow.shape[1:]), indexing="ij")
    basis = torch.stack([torch.ones_like(x), x, y])
    step = max(1, round((x.numel() / _SAMPLES) ** 0.5))
    terms, seen = (each[:, ::step, ::step].flatten(1) for each in (basis, flow))
    miss = (seen - seen.median(1, keepdim=True).values).square().sum(0)
    for _ in range(6):
        weighted = terms / (1 + miss / (miss.quantile(0.3) + 1e-4)).square()
        affine = torch.linalg.solve(weighted @ terms.T + 1e-6 * torch.eye(3), weighted @ seen.T).T
        miss = (seen - affine @ terms).square().sum(0)
    fitted = (affine @ basis.flatten(1)).view_as(flow)
    return CameraMotion(fitted, float((miss < _TOLERANCE**2).float().mean()))
