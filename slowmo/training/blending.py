"""Choosing how much of a run to keep, when it began from a trained model.

Small batches leave noise in the weights. Going part of the way back to the start removes more of
that than of what was learned.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo import metrics
from slowmo.model import kernels
from slowmo.model.network import Network
from slowmo.training.data.crops import Shot, as_pictures, evenly_spaced, rescaled
from slowmo.training.tasks.cycle import long_step

SHARES = (0.0, 0.4, 0.7, 1.0)
MOST_SHOTS, WINDOW_FRAMES = 48, 9
HIGHEST_PSNR = 50.0
"""So that still shots don't rule a mean."""


class Blend(NamedTuple):
    """Scores in dB on whole held-out frames, with every second one hidden."""

    share: float
    """Of the trained weights; the rest are the starting ones."""
    psnr: float
    action_psnr: float


def _scores(network: Network, window: Tensor) -> list[tuple[float, float]]:
    _, height, width, _ = window.shape
    frames = as_pictures(rescaled(window, network.view_size(height, width, "best")))
    made, truth = long_step(network, frames[:, None])
    faded = (frames[:-2:2] + frames[2::2]) / 2
    triples = torch.stack([made.clamp(0, 1), truth, faded], 1).movedim(2, -1).cpu()
    return [
        (
            min(HIGHEST_PSNR, metrics.psnr(frame, true, peak=1)),
            min(HIGHEST_PSNR, metrics.action_psnr(frame, true, fade, peak=1)),
        )
        for frame, true, fade in triples
    ]


@torch.no_grad()
def choose_blend(network: Network, start: Network, held: Sequence[Shot]) -> list[Blend]:
    """Give `network` the best mix of its weights and `start`'s. Returns all tried, best first."""
    trained = {name: value.clone() for name, value in network.state_dict().items()}
    device = next(network.parameters()).device
    before = start.copy_to(device).state_dict()
    windows = [shot.frames[:WINDOW_FRAMES].to(device) for shot in evenly_spaced(held, MOST_SHOTS)]

    def mix(share: float) -> None:
        network.load_state_dict({name: w.lerp(trained[name], share) for name, w in before.items()})

    blends = []
    with kernels.enabled(device.type == "cpu"):
        for share in SHARES:
            mix(share)
            scores = [each for window in windows for each in _scores(network, window)]
            blends.append(Blend(share, *map(fmean, zip(*scores, strict=True))))
    blends.sort(key=lambda blend: -blend.psnr - blend.action_psnr)
    mix(blends[0].share)
    return blends
