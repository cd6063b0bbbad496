"""Labels for real frames: the network's own flow, chained through the frames that it won't see.

It follows a limb over a short step far better than over a wide gap.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.network import Network
from slowmo.model.ops.warp import resize, resize_flow, valid, warp
from slowmo.training.data.labels import FLOW_STRIDE, UNKNOWN, FlowLabels

TOLERANCE = 1.5
"""In pixels. Nearer than this, the picture's loss knows better than the teacher."""


def chained(links: Sequence[Tensor]) -> Tensor:
    """Each link is N x 3 x h x w: a flow, and doubt about it. Both add up along the path."""
    path = links[0]
    for link in links[1:]:
        path = path + warp(link, path[:, :2])
    return path


@torch.no_grad()
def chained_labels(network: Network, frames: Tensor) -> FlowLabels:
    """For N x K x 3 x S x S frames in order, of which the middle one is at time t."""
    count, middle = len(frames), frames.shape[1] // 2
    flow = network.match_frames(frames.transpose(0, 1).flatten(0, 1), count).flow
    assert flow is not None
    links = torch.cat([flow.float(), 1 - valid(flow).float()], 1)
    onward, back = (each.split(count) for each in links.chunk(2))
    routes = onward, back[::-1], back[:middle][::-1], onward[middle:]
    paths = torch.stack([chained(route) for route in routes], 1).flatten(0, 1)

    size = tuple(side // FLOW_STRIDE for side in frames.shape[-2:])
    small = F.avg_pool2d(frames.flatten(0, 1), FLOW_STRIDE).unflatten(0, (count, -1))
    here, there = (
        torch.stack([small[:, index] for index in indices], 1).flatten(0, 1)
        for indices in ((0, -1, middle, middle), (-1, 0, 0, -1))
    )
    flows = resize_flow(paths[:, :2], size)
    moved, unmoved = (
        F.avg_pool2d((other - here).abs().mean(1, keepdim=True), 3, 1, 1)
        for other in (warp(there, flows), there)
    )
    # It must also explain the pictures, so an untrained network labels only what stands still.
    explains = moved < (0.6 * unmoved + 0.006).clamp(max=0.06)
    tolerance = torch.where(explains & (resize(paths[:, 2:], size) < 0.5), TOLERANCE, UNKNOWN)
    parts = flows, tolerance, torch.zeros_like(tolerance)
    return FlowLabels(*(part.unflatten(0, (count, 4)) for part in parts))
