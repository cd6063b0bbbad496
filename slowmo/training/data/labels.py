"""Flows to learn from: exact ones from generated layers, and a teacher's from real frames."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

FLOW_STRIDE = 2
UNKNOWN = 1e4
"""A tolerance that no flow exceeds."""


class FlowLabels(NamedTuple):
    """Each is N x 4 x C x S/2 x S/2, for four flows: forward, backward, and from t to each end."""

    flows: Tensor
    tolerance: Tensor
    """How far off a flow may be, in pixels of the picture: 0 where the label is exact."""
    thin: Tensor
    """1 on small, fast things."""

    def over(self, other: FlowLabels) -> FlowLabels:
        """These labels where they are known, and the other's elsewhere."""
        known = self.tolerance < UNKNOWN
        return FlowLabels(*(ours.where(known, its) for ours, its in zip(self, other, strict=True)))

    def between_ends(self) -> FlowLabels:
        """As a network stacks them, 2N x C x S/2 x S/2: forward, then backward."""
        return FlowLabels(*(each[:, :2].transpose(0, 1).flatten(0, 1) for each in self))

    def from_t(self) -> FlowLabels:
        """2N x C x S/2 x S/2: to the first frames, then to the second ones."""
        return FlowLabels(*(each[:, 2:].transpose(0, 1).flatten(0, 1) for each in self))

    def widened(self) -> FlowLabels:
        """Stacked labels with thin things 6 pixels wider all round.

        On a coarse grid they would fall between the cells, or be lost when it is enlarged.
        """
        sums = F.avg_pool2d(torch.cat([self.flows * self.thin, self.thin], 1), 7, 1, 3)
        near = sums[:, 2:] > 0.01
        flows = torch.where(near, sums[:, :2] / sums[:, 2:].clamp(min=0.01), self.flows)
        return FlowLabels(flows, self.tolerance * ~near, near.float())


def joined(*parts: FlowLabels) -> FlowLabels:
    return FlowLabels(*map(torch.cat, zip(*parts, strict=True)))
