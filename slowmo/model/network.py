"""The interface that every interpolation network offers.

Pictures are B x 3 x H x W, RGB, from 0 to 1. A flow holds x then y, in pixels of the grid it is
stored on; every grid covers exactly the picture, so any padding stays inside the network.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from slowmo.model.nested import map_tensors
from slowmo.model.ops.compose import Sampling
from slowmo.model.ops.intermediate_flow import IntermediateFlow

Features = Any
"""What a network keeps of one frame: a named tuple of its own. Each tensor has the batch first."""

NEAR_END = 0.03
"""The time nearest to a frame that networks are trained on."""


@dataclass(frozen=True)
class Motion:
    """What a network keeps of one pair of frames."""

    first: Features
    second: Features
    flow: Tensor | None = None
    """2B x 2 x h x w: first to second, then second to first. None if the network finds none."""
    state: tuple[Tensor, ...] = ()
    """Anything else that the network wants back in `intermediate_flow`."""


class Neighbour(NamedTuple):
    """The pair just before or after another, in the same shot."""

    flow: Tensor | None
    span: float | Tensor = 1.0
    """Its duration over that of the pair it adjoins. In a batch, 0 marks a missing neighbour."""


class Network(nn.Module, ABC):
    """Finds where each pixel of an in-between frame lies in the two frames around it."""

    architecture: ClassVar[str]
    sampling: ClassVar[Sampling]

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as stored in a model file."""
        return {}

    def copy_to(self, device: torch.device) -> Self:
        return copy.deepcopy(self).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def view_size(self, height: int, width: int, quality: str) -> tuple[int, int]:
        """The size at which a frame should be shown to `encode`."""
        return height, width

    @abstractmethod
    def encode(self, view: Tensor) -> Features:
        """The work done once per frame."""

    @abstractmethod
    def match(self, first: Features, second: Features) -> Motion:
        """The work done once per pair."""

    def match_frames(self, views: Tensor, gap: int) -> Motion:
        """From each view of a batch to the one `gap` places later."""
        features = self.encode(views)
        first = map_tensors(features, lambda each: each[:-gap])
        return self.match(first, map_tensors(features, lambda each: each[gap:]))

    def match_halves(self, views: Tensor) -> Motion:
        """Of a batch that holds first frames, then second ones."""
        return self.match_frames(views, len(views) // 2)

    def with_acceleration(
        self, motion: Motion, before: Neighbour | None, after: Neighbour | None
    ) -> Motion:
        """Curve the pair's paths to fit its neighbours, if the network can."""
        return motion

    @abstractmethod
    def intermediate_flow(
        self, motion: Motion, t: Tensor, quality: str = "balanced"
    ) -> IntermediateFlow:
        """The work done once per new frame, at times `t` (B x 1 x 1 x 1, between 0 and 1)."""

    def steadied(self, motion: Motion, flow_t: IntermediateFlow) -> IntermediateFlow:
        """A network's flow is never exactly zero, but what did not change must not shimmer."""
        return flow_t

    def final_flow(self, motion: Motion, quality: str = "balanced") -> Tensor:
        """The flows both ways (2B x 2) as new frames use them: truer than `Motion.flow`."""
        like = motion.first.view if motion.flow is None else motion.flow.chunk(2)[0]
        flows = []
        for time, sign in ((NEAR_END, 1), (1 - NEAR_END, -1)):
            t = like.new_full((len(like), 1, 1, 1), time).float()
            flow_t = self.intermediate_flow(motion, t, quality)
            layers = map(flow_t.layer, range(flow_t.layers))
            across = [layer.flow_t1.float() - layer.flow_t0.float() for layer in layers]
            flows.append(sign * torch.stack(across, 1).mean(1))
        return torch.cat(flows)
