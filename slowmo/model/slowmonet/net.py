"""Our own network: motion once per pair, then a small step for each new frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.network import Motion, Neighbour, Network
from slowmo.model.ops.compose import Sampling
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.spline import spline_warp
from slowmo.model.ops.warp import resize, resize_flow, warp
from slowmo.model.slowmonet.blocks import (
    CELL,
    Hourglass,
    length,
    local_mean,
    photometric_features,
    squash,
)
from slowmo.model.slowmonet.flow import CONTEXT, Encoder, FlowEstimator, Pyramid
from slowmo.model.slowmonet.trajectories import Curvature, forward_splat

SHAPES = {
    "coarse": (64, 1, 112, 4),
    "fine": (32, 1, 64, 3),
    "curvature": (24, 1, 32, 2),
    "refiner": (32, 1, 48, 2),
    "polisher": (64, 2, 96, 4),
}
VIEW_SCALES = ((450_000, 1.0), (9_000_000, 0.5), (math.inf, 0.25))
"""By a frame's most pixels."""
FADING_REACH = 24
"""Motion of this many cells of the refined flow halves the fading."""


@dataclass(frozen=True, kw_only=True)
class Paths(Motion):
    """A pair's motion, ready for any time `t`. Batches hold first frames, then second ones."""

    flow: Tensor
    levels: list[Tensor]
    """The flow at each level, coarsest first, for training."""
    grey: Tensor
    context: Tensor
    importance: Tensor
    changed: Tensor
    """B x 1 x 2h x 2w: false at places around which the two frames are the same."""
    acceleration: Tensor | None = None


class SlowmoNet(Network):
    architecture = "slowmo"
    sampling = Sampling(spline=True)

    def __init__(self, view_scale: float = 1.0, **shapes: Sequence[int]) -> None:
        """`view_scale` multiplies the usual size of the view, for footage that suits another."""
        super().__init__()
        self.view_scale = view_scale
        self.shapes = {name: tuple(shapes.get(name, shape)) for name, shape in SHAPES.items()}
        self.encoder = Encoder()
        self.estimator = FlowEstimator(self.shapes["coarse"], self.shapes["fine"])
        self.curvature = Curvature(self.shapes["curvature"])
        evidence = 2 * (CONTEXT + 3) + 8 + 4 + 2
        self.refiner = Hourglass(evidence + 2 * CELL**2 + 1, 10 * 4, self.shapes["refiner"])
        self.polisher = Hourglass(
            evidence + 2 * CELL**2 + 1 + 4 * 3, 14 * CELL**2, self.shapes["polisher"]
        )

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.shapes, "view_scale": self.view_scale}

    def view_size(self, height: int, width: int, quality: str) -> tuple[int, int]:
        scale = next(scale for most, scale in VIEW_SCALES if height * width <= most)
        if quality == "best" and scale < 1:
            scale *= 2
        elif quality == "fast":
            scale *= 0.6
        scale *= self.view_scale
        rows, columns = (max(4, round(side * scale / CELL)) for side in (height, width))
        return CELL * rows, CELL * columns

    def encode(self, view: Tensor) -> Pyramid:
        return self.encoder(view)

    def match(self, first: Pyramid, second: Pyramid) -> Paths:
        levels, context = self.estimator(first, second)
        grey = torch.cat([first.grey, second.grey])
        colour = torch.cat([first.colour, second.colour])
        recoloured = (first.colour - second.colour).abs().amax(1, keepdim=True) / 4
        change = F.avg_pool2d((first.grey - second.grey).abs(), CELL // 2)
        change = torch.maximum(F.max_pool2d(change, 3, 1, 1), F.interpolate(recoloured, None, 2))
        return Paths(
            first if self.training else (),
            second if self.training else (),
            flow=levels[-1],
            levels=levels if self.training else [],
            grey=grey,
            context=torch.cat([context, colour], 1),
            importance=torch.exp(5 * torch.tanh(0.4 * context[:, :1])),
            changed=change > 0.4 / 255,
        )

    def with_acceleration(
        self, motion: Motion, before: Neighbour | None, after: Neighbour | None
    ) -> Motion:
        if before is None and after is None:
            return motion
        paths = cast(Paths, motion)
        return replace(paths, acceleration=self.curvature(paths.flow, before, after))

    def intermediate_flow(
        self, motion: Motion, t: Tensor, quality: str = "balanced"
    ) -> IntermediateFlow:
        paths = cast(Paths, motion)
        flow_t = self.stages(paths, t, polish=quality == "best")[-1]
        return flow_t if self.training else self.steadied(paths, flow_t)

    def steadied(self, motion: Motion, flow_t: IntermediateFlow) -> IntermediateFlow:
        changed = cast(Paths, motion).changed
        short = min(1, flow_t.packed.shape[-1] / changed.shape[-1])
        changed = F.interpolate(changed.float(), flow_t.packed.shape[-2:])
        # A long flow there is something else passing over, and stays.
        keep = flow_t.flows.abs().amax(1, keepdim=True) > short * (1 - 0.99 * changed)
        for index in range(flow_t.layers):
            flow_t.layer(index).flows.mul_(keep)
        return flow_t

    def stages(self, paths: Paths, t: Tensor, polish: bool) -> list[IntermediateFlow]:
        """The flow as splatted to time `t`, as refined and, if asked for, as polished."""
        flows, arrivals = forward_splat(paths.flow, paths.acceleration, paths.importance, t)
        time = t.expand_as(flows[:, :1])
        splatted = IntermediateFlow.pack(flows, time)
        guess = flows.detach()
        evidence = [
            squash(2 * arrivals),
            squash(guess - local_mean(guess, 3)),
            length(squash(guess[:, 2:] - guess[:, :2])) / 2,
            4 * time - 2,
        ]
        refined, logit = self._refine(paths, t, flows, arrivals[:, :4], evidence)
        if not polish:
            return [splatted, refined]
        return [splatted, refined, self._polish(paths, t, refined.flows, logit, evidence)]

    def _refine(
        self, paths: Paths, t: Tensor, flows: Tensor, disagreement: Tensor, evidence: list[Tensor]
    ) -> tuple[IntermediateFlow, Tensor]:
        """The flow at half the view's size, and its blend mask as a logit."""
        update = F.pixel_shuffle(self.refiner(*evidence, *aligned(paths, flows.detach(), warp)), 2)
        residual, borrow, lean, stop, logit, fade = update.split([4, 2, 1, 1, 1, 1], 1)
        flows, disagreement = warp(2 * torch.cat([flows, disagreement], 1), 2 * borrow).chunk(2, 1)
        flows = flows + 0.5 * lean.tanh() * disagreement + reach(t) * residual
        flows = flows * torch.sigmoid(6 - 2 * stop)
        logit = 2 * logit + torch.logit(t, 1e-4)
        # Far from where it started, a thing would fade to what lies behind it, and look like glass.
        travel = length((flows[:, 2:] - flows[:, :2]).detach()) / FADING_REACH
        fade = torch.tanh(fade / 2) / (1 + travel.square())
        return IntermediateFlow.pack(flows, logit.sigmoid(), fade=fade), logit

    def _polish(
        self, paths: Paths, t: Tensor, flows: Tensor, logit: Tensor, evidence: list[Tensor]
    ) -> IntermediateFlow:
        """Two layers, at the view's size."""
        speed = (flows[:, 2:] - flows[:, :2]).detach()
        relief = squash(speed - local_mean(speed, 5))
        detail = F.pixel_unshuffle(torch.cat([relief, 4 * (logit.sigmoid() - t)], 1).detach(), 2)
        update = self.polisher(*evidence, *aligned(paths, flows.detach(), spline_warp), detail)
        parts = F.pixel_shuffle(update, CELL).split([4, 2, 1, 4, 1, 1, 1], 1)
        residual, borrow, lower_logit, apart, upper_logit, opacity, fade = parts
        flows = warp(2 * flows, 2 * borrow) + reach(t) * residual
        logit = resize(logit, residual.shape[-2:])
        # Two layers that start a little apart learn to cover two motions, or a doubtful one.
        apart = reach(t) * (apart + 0.05)
        lower = flows - apart, (logit + 2 * lower_logit).sigmoid()
        upper = flows + apart, (logit + 2 * upper_logit).sigmoid()
        opacity, fade = 0.5 + opacity.tanh(), torch.tanh(fade / 2)
        return IntermediateFlow.pack(*lower, *upper, opacity, fade=fade)


def reach(t: Tensor) -> Tensor:
    """Corrections fade out towards the frame they point at, so motion leaves it smoothly."""
    return torch.cat([t, t, 1 - t, 1 - t], 1)


def aligned(paths: Paths, flows: Tensor, read: Callable[..., Tensor]) -> list[Tensor]:
    """Both frames as seen through `flows`: their context, and how well their pixels agree."""
    flows = torch.cat(flows.chunk(2, 1))
    context = warp(paths.context, resize_flow(flows, paths.context.shape[-2:]), padding="zeros")
    return [*context.chunk(2), photometric_features(*read(paths.grey, flows).chunk(2))]
