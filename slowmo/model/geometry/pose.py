"""The camera's relative pose between two frames. Batches hold first frames, then second ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slowmo.model.geometry.camera import along_and_across, improve_pose, rigid_flow
from slowmo.model.geometry.egomotion import NOISE, EgomotionEstimate
from slowmo.model.slowmonet.blocks import Hourglass, length, squash

STRIDE = 4


class PoseNet(nn.Module):
    """Weighs each part of a pair by how far to trust it, then solves for the camera's pose.

    The paper regresses the six numbers, which takes far longer to learn than a clip allows.
    """

    def __init__(self) -> None:
        super().__init__()
        self.trust = Hourglass(7, 1, (16, 1, 16, 1))

    def forward(self, pair: EgomotionEstimate, disparity: Tensor, intrinsics: Tensor) -> Tensor:
        with torch.no_grad():
            steps = (pair.implied / disparity).where(~pair.alone, 0).clamp(min=0)
            step = _weighted_median(steps, pair.sure * pair.implied.clamp(min=0) * (steps > 0))
            sure = pair.sure * pair.stands_still(step) + 1e-4
            pose = torch.cat([pair.rough[..., :3], step[:, 0] * pair.rough[..., 3:]], 2)
        pictures, disparity, flow, sure = (
            F.avg_pool2d(each, STRIDE) for each in (pair.pictures, disparity, pair.flow, sure)
        )
        with torch.no_grad():
            turning, rigid = (
                STRIDE * rigid_flow(n * disparity, pose, intrinsics)[0] for n in (0, 1)
            )
            expected = rigid - turning
            # Depth is less sure than flow, and only ever errs along the parallax.
            slack = NOISE + torch.cat([0.5 * length(expected), 0.03 * length(expected)], 1)
            misses = along_and_across(flow - rigid, expected) / slack
            weights = sure / (slack * (1 + length(misses).square())).square()
            nearness = (disparity / disparity.mean((2, 3), keepdim=True)).log()
        trust = 1 + 0.9 * self.trust(4 * pictures - 2, sure, squash(misses), nearness).tanh()
        return improve_pose(pose, disparity, intrinsics, flow / STRIDE, weights * trust, expected)


def _weighted_median(values: Tensor, weights: Tensor) -> Tensor:
    """B x 1 x 1 x 1, from every fourth row and column."""
    values, order = values[..., ::STRIDE, ::STRIDE].flatten(1).sort(1)
    running = weights[..., ::STRIDE, ::STRIDE].flatten(1).gather(1, order).cumsum(1)
    middle = (running < running[:, -1:] / 2).sum(1, keepdim=True)
    return values.gather(1, middle).view(-1, 1, 1, 1)
