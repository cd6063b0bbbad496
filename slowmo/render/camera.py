"""The one affine motion that most of a picture follows, which is usually the camera's."""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_SAMPLES = 1000
_DAMPING = 1e-6 * np.eye(3)
_TOLERANCE = 0.15
"""In cells."""


class CameraMotion(NamedTuple):
    flow: Tensor
    """2 x h x w, in cells."""
    share: float
    """How much of the picture follows it."""


@functools.lru_cache(4)
def _basis(size: tuple[int, ...]) -> Tensor:
    y, x = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in size), indexing="ij")
    return torch.stack([torch.ones_like(x), x, y])


def camera_motion(flow: Tensor) -> CameraMotion:
    """Of a 2 x h x w flow, by reweighted least squares from its median."""
    basis = _basis(flow.shape[1:])
    step = max(1, round((basis[0].numel() / _SAMPLES) ** 0.5))
    # At this size each call's overhead is all that counts, and NumPy's is the smaller.
    terms, seen = (each[:, ::step, ::step].flatten(1).numpy() for each in (basis, flow))
    count = seen.shape[1]
    fitted = np.partition(seen, (count - 1) // 2)[:, (count - 1) // 2, None]
    for _ in range(6):
        miss = np.square(seen - fitted).sum(0)
        usual = np.partition(miss, rank := round(0.3 * (count - 1)))[rank]
        weighted = terms / np.square(1 + miss / (usual + 1e-4))
        affine = np.linalg.solve(weighted @ terms.T + _DAMPING, weighted @ seen.T).T.astype("f4")
        fitted = affine @ terms
    followed = np.count_nonzero(np.square(seen - fitted).sum(0) < _TOLERANCE**2)
    return CameraMotion(
        (torch.from_numpy(affine) @ basis.flatten(1)).view_as(flow), followed / count
    )
