"""What a network predicts for a new frame, and how that is packed for the kernels."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

FLOW_T0, FLOW_T1, BLEND_MASK, LAYER = 0, 2, 4, 5
"""Where each part of a layer starts among the channels, and how many channels a layer has."""
OPACITY = 2 * LAYER
"""The second layer's follows both layers. A fade comes last of all."""


class IntermediateFlow(NamedTuple):
    """Where each pixel of a new frame lies in the two source frames, and how to mix them."""

    packed: Tensor
    """B x C x h x w. The parts are views of it, so the kernels read it without a copy."""
    layers: int = 1
    fades: bool = False

    @classmethod
    def pack(
        cls, flows: Tensor, blend_mask: Tensor, *upper: Tensor, fade: Tensor | None = None
    ) -> Self:
        """`upper` is a second layer: its flows, blend mask and opacity."""
        parts = [flows, blend_mask, *upper, *([] if fade is None else [fade])]
        return cls(torch.cat(parts, 1), 2 if upper else 1, fade is not None)

    def layer(self, index: int) -> IntermediateFlow:
        return IntermediateFlow(self.packed[:, index * LAYER : (index + 1) * LAYER])

    @property
    def flows(self) -> Tensor:
        """`flow_t0`, to the first frame, stacked on `flow_t1`, to the second."""
        return self.packed[:, FLOW_T0:BLEND_MASK]

    @property
    def flow_t0(self) -> Tensor:
        return self.packed[:, FLOW_T0:FLOW_T1]

    @property
    def flow_t1(self) -> Tensor:
        return self.packed[:, FLOW_T1:BLEND_MASK]

    @property
    def blend_mask(self) -> Tensor:
        """The second frame's weight."""
        return self.packed[:, BLEND_MASK:LAYER]

    @property
    def opacity(self) -> Tensor | None:
        return self.packed[:, OPACITY : OPACITY + 1] if self.layers > 1 else None

    @property
    def fade(self) -> Tensor | None:
        """How far to fade to a blend of the frames as they are, unmoved."""
        return self.packed[:, -1:] if self.fades else None
