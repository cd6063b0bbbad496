"""Choosing pairs of frames between which the camera has moved enough to show depth."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.errors import SlowmoError
from slowmo.model import kernels
from slowmo.model.geometry.camera import least_squares, rays
from slowmo.model.geometry.depth import depth_size
from slowmo.model.geometry.egomotion import FAINT_DETAIL, detail
from slowmo.model.network import Network
from slowmo.model.ops.warp import forward_backward_error, resize_flow, valid
from slowmo.model.slowmonet.blocks import length
from slowmo.model.slowmonet.flow import luma
from slowmo.training.data.crops import Shot, as_pictures, evenly_spaced, rescaled

GAPS = (1, 2, 4, 8)
PROBES = 5
MOST_PAIRS = 48
FAINTEST, AMPLE = 0.1, 0.2
"""Parallax, in pixels of the depth network's picture."""
STILL_FRACTION = 0.4
"""If this much of a picture stays put, whatever else moves is not the camera's doing."""


class NoDepthError(SlowmoError):
    """Says why depth can't be learned. Whoever catches it adds what to do."""


class Baseline(NamedTuple):
    """Two frames, a camera's move apart."""

    frames: Tensor
    """2 x H x W x 3, uint8."""
    small: Tensor
    """2 x 3 x h x w, as the depth network sees them."""
    flow: Tensor
    """2 x 2 x h x w, there and back, as the flow network first found it."""


def pair_flow(network: Network, pictures: Tensor) -> Tensor:
    """The flow both ways between two pictures, at their size."""
    return resize_flow(network.final_flow(network.match_halves(pictures)), pictures.shape[-2:])


@torch.no_grad()
def baseline(network: Network, frames: Tensor) -> Baseline:
    frames = frames.to(next(network.parameters()).device)
    size = depth_size(*frames.shape[1:3])
    ours = network.architecture == "slowmo"
    with kernels.enabled(frames.is_cpu and ours and kernels.worth_using("cpu", 0)):
        flow = pair_flow(network, as_pictures(frames))
    return Baseline(frames, as_pictures(rescaled(frames, size)), resize_flow(flow, size))


def parallax(pair: Baseline) -> float:
    """How far the typical pixel strays from where any turn or zoom of the camera would put it."""
    flow = pair.flow[:1]
    usable = valid(pair.flow)[:1] & (detail(luma(pair.small[:1])) > FAINT_DETAIL)
    if not usable.any() or (length(flow)[usable] < FAINTEST).float().mean() > STILL_FRACTION:
        return 0.0
    x, y, one = rays(flow.new_tensor([1, 1, 0.5, 0.5]), flow.shape[-2:])
    # Turns and zooms give flows that are quadratic in the place, or as good as.
    terms = torch.stack([one, x, y, x * x, x * y, y * y])
    jacobian = torch.cat([torch.stack([terms, 0 * terms], 1), torch.stack([0 * terms, terms], 1)])
    weights = usable.float()
    for _ in range(8):
        step = least_squares(jacobian[None], flow, weights)
        miss = length(flow - torch.einsum("bk,kchw->bchw", step, jacobian))
        typical = miss[usable].median()
        weights = usable / (1 + (miss / (typical + 1e-3)).square())
    # Flow's own errors stray too, about as far as its way back misses.
    noise = length(forward_backward_error(pair.flow))[:1][usable].median()
    return float(typical) if typical > 1.7 * noise else 0.0


def _spread(shots: Sequence[Shot], gap: int, count: int) -> list[Tensor]:
    pairs = [
        frames[start : start + gap + 1 : gap]
        for frames, _ in shots
        for start in range(len(frames) - gap)
    ]
    return evenly_spaced(pairs, count)


def baselines(network: Network, shots: Sequence[Shot], most: int = MOST_PAIRS) -> list[Baseline]:
    """Pairs from all over the shots, at the shortest gap that gives ample parallax."""
    found: dict[int, float] = {}
    for gap in GAPS:
        if probes := _spread(shots, gap, PROBES):
            found[gap] = median(parallax(baseline(network, frames)) for frames in probes)
            if found[gap] > AMPLE:
                break
    if not found:
        raise NoDepthError("No 3 frames in a row differ, so this clip has no depth to learn")
    gap = max(found, key=found.__getitem__)
    if found[gap] < FAINTEST:
        raise NoDepthError(
            "The camera stands still or only turns, so this clip has no depth to learn"
        )
    return [baseline(network, frames) for frames in _spread(shots, gap, most)]
