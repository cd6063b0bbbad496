"""What a pair's flow says of the camera and the scene before any depth is known.

Batches hold first frames, then second ones. Flows are in pixels of the depth network's picture.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.geometry.camera import (
    along_and_across,
    flow_jacobian,
    least_squares,
    rays,
    rigid_flow,
    rotation,
)
from slowmo.model.ops.warp import forward_backward_error, valid
from slowmo.model.slowmonet.blocks import length

NOISE = 0.1
"""How far off a good flow is."""
STRIDE = 8
ADVANCE = 0.1
"""The share of the vote that goes to a camera moving ahead, which settles near ties."""
PACE = 0.4
"""Something with less than this share of the ground's parallax keeps pace with the camera."""
SMALL_STEP = 0.01
FAINT_DETAIL = 0.004


class EgomotionEstimate(NamedTuple):
    pictures: Tensor
    flow: Tensor
    rough: Tensor
    """The camera's relative pose, at unit length."""
    sure: Tensor
    """From 0 to 1: how far to believe the flow."""
    implied: Tensor
    """The disparity that a pixel has if it stands still, for that pose."""
    alone: Tensor
    """What no depth explains, so that it must move on its own."""
    overtakes: Tensor
    """What moves on its own along the camera's path."""

    def stands_still(self, step: Tensor) -> Tensor:
        """What is likely to, if the camera's moves have these lengths (B x 1 x 1 x 1)."""
        lowness = torch.linspace(-1, 1, self.flow.shape[2], device=step.device)[:, None]
        # What keeps pace looks so far away that it would be under the usual ground.
        keeps_pace = (lowness > 0) & (self.implied < PACE * step * math.e * lowness)
        return ~(self.alone | keeps_pace)


def detail(pictures: Tensor) -> Tensor:
    fine = (pictures - F.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)).abs()
    return F.avg_pool2d(fine.mean(1, keepdim=True), 5, 1, 2)


def _reliability(pictures: Tensor, flow: Tensor) -> Tensor:
    """Flow is sure where there is detail, and the way back agrees with it."""
    amount, error = detail(pictures), length(forward_backward_error(flow))
    return valid(flow) * amount / (amount + FAINT_DETAIL) / (1 + 4 * error.square())


def _sphere(count: int, device: torch.device) -> Tensor:
    """Directions spread evenly, on a Fibonacci spiral."""
    index = torch.arange(count, device=device)
    z, angle = (2 * index + 1) / count - 1, index * math.pi * (3 - 5**0.5)
    return torch.stack([(1 - z * z).sqrt() * angle.cos(), (1 - z * z).sqrt() * angle.sin(), z], 1)


def _best_heading(
    headings: Tensor, jacobian: Tensor, flow: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Of several axes, the one along which most of a flow runs, and its rotation."""
    outward = torch.einsum("nk,kchw->nchw", headings, jacobian[:3])
    rotations = along_and_across(jacobian[None, 3:], outward[:, None])
    seen = along_and_across(flow, outward)
    axis_angle = least_squares(jacobian[None, 3:], flow, weights * (length(flow) + NOISE) ** -2)
    for tolerance in (4, 2, 1, 0.5, 0.5, 0.5):
        along, across = (seen - (rotations * axis_angle[..., None, None, None]).sum(1)).chunk(2, 1)
        slack = tolerance * NOISE + 0.03 * along.abs()
        fits = 1 / (1 + (across / slack).square())
        axis_angle = least_squares(
            rotations[:, :, 1:], seen[:, 1:], weights * (fits / slack).square()
        )
    # Small parallax is the likelier, which counts against a large rotation that depth cancels.
    spread = along.abs() + 3 * NOISE
    likelihood = fits.square() / (slack * spread) + 0.1 / (spread + across.abs()).square()
    best = (weights * likelihood.log()).sum((1, 2, 3)).argmax()
    # Traffic shares the camera's axis but may overtake it, so the majority settles which way.
    ahead = (weights * fits * (along / NOISE).tanh())[best].sum() / weights.sum()
    return headings[best] * (ahead - ADVANCE * headings[best, 2]).sign(), axis_angle[best]


def _rough_pose(flow: Tensor, sure: Tensor, intrinsics: Tensor) -> Tensor:
    """By a vote among headings: descent can settle on an inside-out scene, or follow a lorry."""
    flow, weights = F.avg_pool2d(flow[:1], STRIDE), F.avg_pool2d(sure[:1], STRIDE) + 1e-6
    places = rays(intrinsics, flow.shape[-2:])[None]
    jacobian = STRIDE * flow_jacobian(places[:, :2], places[:, 2:], intrinsics)[0]
    heading, axis_angle = _best_heading(_sphere(200, flow.device)[100:], jacobian, flow, weights)
    for reach in (0.17, 0.05):
        nearby = F.normalize(heading + reach * _sphere(40, flow.device))
        heading, axis_angle = _best_heading(nearby, jacobian, flow, weights)
    there, step = rotation(axis_angle[None])[0], heading[:, None]
    return torch.stack([torch.cat([there, step], 1), torch.cat([there.T, -there.T @ step], 1)])


@torch.no_grad()
def estimate_egomotion(pictures: Tensor, flow: Tensor, intrinsics: Tensor) -> EgomotionEstimate:
    """Of one pair."""
    sure = _reliability(pictures, flow)
    rough = _rough_pose(flow, sure, intrinsics)
    turning, stepping = (
        rigid_flow(0 * sure + near, rough, intrinsics)[0] for near in (0, SMALL_STEP)
    )
    along, across = along_and_across(flow - turning, stepping - turning).chunk(2, 1)
    off_epipolar, backwards = across.abs() > 3 * NOISE + 0.15 * along.abs(), along < -2 * NOISE
    implied = SMALL_STEP * along / (length(stepping - turning) + 1e-3)
    # At a thing's outline its flow is mixed with that of what lies behind.
    within = F.max_pool2d((~backwards).float(), 11, 1, 5) == 0
    return EgomotionEstimate(
        pictures, flow, rough, sure, implied, off_epipolar | backwards, within & ~off_epipolar
    )
