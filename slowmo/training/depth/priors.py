"""Guesses at depth where a still scene's parallax can't give it: ours, not the paper's.

Without them, traffic that moves with the camera comes out infinitely far away.
"""

import torch
from torch import Tensor

from slowmo.model.geometry.depth import usual_disparity
from slowmo.model.geometry.egomotion import EgomotionEstimate
from slowmo.training.losses.geometry import masked_mean

STANDING, SHAPE = 1.0, 10.0
USUAL, USUAL_IN_TRAFFIC = 0.03, 8.0


def _floating(nearness: Tensor, alone: Tensor) -> Tensor:
    """What moves on its own stands on the first thing below it that doesn't."""
    last = nearness.shape[2] - 1
    rows = torch.arange(last + 1, device=nearness.device)[:, None].where(~alone, last)
    footing = nearness.detach().gather(2, rows.flip(2).cummin(2).values.flip(2))
    return (nearness - footing).abs().mean()


def _misshapen(nearness: Tensor, egomotion: EgomotionEstimate) -> Tensor:
    """What overtakes the camera has its parallax reversed, which gives its depth up to a scale."""
    weights = egomotion.sure * egomotion.overtakes
    apart = nearness - (egomotion.implied.abs() + 1e-6).log()
    scale = (apart * weights).sum((2, 3), True) / (weights.sum((2, 3), True) + 1e-6)
    return (weights * (apart - scale).abs()).mean()


def prior_loss(disparity: Tensor, egomotion: EgomotionEstimate, trusted: Tensor) -> Tensor:
    nearness, usual = disparity.log(), usual_disparity(disparity)
    apart = nearness - usual.log()
    scale = masked_mean(apart, (trusted * egomotion.sure + 0.01) * (usual > 1.3))
    unusual = ((apart - scale).square() * (~egomotion.alone | (usual > 2))).mean()
    # Slow traffic passes for distant scenery, so the more traffic shows, the less parallax counts.
    weight = USUAL + USUAL_IN_TRAFFIC * egomotion.overtakes.float().mean()
    loss = STANDING * _floating(nearness, egomotion.alone) + SHAPE * _misshapen(nearness, egomotion)
    # Nothing else fixes the scale, which would drift out of the network's range.
    return loss + weight * unusual + scale.square()
