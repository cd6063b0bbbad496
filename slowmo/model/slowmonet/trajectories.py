"""Where pixels are between two frames: curved paths, and the flows splatted along them."""

import torch
from torch import Tensor, nn

from slowmo.model.network import Neighbour
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.warp import forward_backward_error, resize, splat, swap, warp
from slowmo.model.slowmonet.blocks import Hourglass, local_mean


def log_length(flow: Tensor) -> Tensor:
    """The lengths of one or more stacked flows, on a scale that suits a network."""
    return 0.25 * torch.log(flow.unflatten(1, (-1, 2)).square().sum(2) + 1e-4) + 0.5


class Curvature(nn.Module):
    """Decides how far to believe the acceleration that the neighbouring pairs suggest.

    It sees only lengths and angles, so it treats all directions alike, and it only weighs
    measured accelerations, so steady motion stays exactly straight.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.gates = Hourglass(25 + 5 + 5, 8, shape)

    def forward(self, flow: Tensor, before: Neighbour | None, after: Neighbour | None) -> Tensor:
        """Each path's acceleration near its own frame and near the other one: 2B x 4 x h x w."""
        grid = flow.shape[-2:]
        size = ((grid[0] + 1) // 2, (grid[1] + 1) // 2)
        flow = resize(flow.detach(), size)
        cell = size[1] / grid[1]
        ends = []
        for side, (own, neighbour) in enumerate(zip(flow.chunk(2), (before, after), strict=True)):
            if neighbour is None or neighbour.flow is None:
                ends.append(torch.zeros_like(own).repeat(1, 2, 1, 1))
                continue
            flows = resize(neighbour.flow.detach(), size)
            away = flows.chunk(2)[1 - side]
            doubt = log_length(forward_backward_error(cell * flows)).chunk(2)[1 - side]
            span = torch.ones_like(doubt) * neighbour.span
            acceleration = (own + away / span.clamp(min=1e-3)) / (1 + span)
            ends.append(torch.cat([acceleration, doubt, torch.ones_like(doubt)], 1) * (span > 0))
        near = torch.cat(ends)
        far = warp(swap(near), cell * flow)
        measured = torch.cat([near[:, :2], far[:, :2]], 1)
        smoothed = local_mean(measured, 7)
        vectors = torch.cat([measured, smoothed, flow], 1)
        pairs = vectors.unflatten(1, (5, 2))
        directions = pairs * torch.rsqrt(pairs.square().sum(2, keepdim=True) + 1e-4)
        cosines = (directions[:, :, None] * directions[:, None]).sum(3).flatten(1, 2)
        doubt = log_length(forward_backward_error(cell * flow))
        gates = self.gates(cosines, log_length(vectors), near[:, 2:], far[:, 2:], doubt)
        gates = (0.5 * gates).tanh().unflatten(1, (2, 4, 1)) + 0.15
        return resize((gates * pairs[:, None, :4]).sum(2).flatten(1, 2), grid)


def forward_splat(
    flow: Tensor, acceleration: Tensor | None, importance: Tensor, t: Tensor
) -> tuple[Tensor, Tensor]:
    """Move both frames' flows along their paths to time `t`. Higher `importance` lands in front.

    Returns the flows from time `t` to both frames (B x 4), and evidence on them (B x 8): how
    the two frames' accounts differ, and how many pixels, of what importance, each one sent.
    """
    elapsed = torch.cat([t, 1 - t])
    moved = elapsed * flow
    if acceleration is not None:
        moved = moved - elapsed * (1 - elapsed) * torch.lerp(
            acceleration[:, :2], acceleration[:, 2:], elapsed
        )
    back, onward = (-moved).chunk(2), (flow - moved).chunk(2)
    ends = torch.cat([torch.cat([back[0], onward[0]], 1), torch.cat([onward[1], back[1]], 1)])
    landed = splat(
        torch.cat([ends * importance, importance, torch.ones_like(importance)], 1), moved
    )
    # Where nothing lands, the flow that started there is the best guess.
    sums, weights = landed[:, :4] + 1e-4 * ends, landed[:, 4:5] + 1e-4
    weighted = ((1 - elapsed) * sums).chunk(2), ((1 - elapsed) * weights).chunk(2)
    merged = (weighted[0][0] + weighted[0][1]) / (weighted[1][0] + weighted[1][1])
    from_first, from_second = (sums / weights).chunk(2)
    arrivals = torch.cat([landed[:, 5:].clamp(max=3) - 1, 0.25 * weights.log()], 1)
    return merged, torch.cat([from_first - from_second, *arrivals.chunk(2)], 1)


def continuation(backward: Tensor, overshoot: float) -> IntermediateFlow:
    """The flow that carries the second frame on, by `overshoot` times the pair's duration."""
    moved = -overshoot * backward
    # With no later frame to say what is in front, the faster thing is the likelier one.
    speed = (moved - moved.mean((2, 3), keepdim=True)).norm(dim=1, keepdim=True)
    importance = speed.clamp(max=4).exp()
    landed = splat(torch.cat([-moved * importance, importance], 1), moved)
    flow = (landed[:, :2] - 0.01 * moved) / (landed[:, 2:] + 0.01)
    return IntermediateFlow.pack(torch.cat([flow, flow], 1), torch.ones_like(flow[:, :1]))
