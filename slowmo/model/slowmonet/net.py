"""Our own network: motion once per pair, then a small step for each new frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.network import Features, Motion, Neighbour, Network
from slowmo.model.ops.compose import LAYER, Sampling, layer_count
from slowmo.model.ops.spline import spline_warp
from slowmo.model.ops.warp import resize, resize_flow, warp
from slowmo.model.slowmonet.blocks import CELL, Hourglass, compare, length, local_mean, squash
from slowmo.model.slowmonet.flow import CONTEXT, Encoder, FlowEstimator
from slowmo.model.slowmonet.trajectories import Curvature, carry

SHAPES = {
    "coarse": (64, 1, 112, 4),
    "fine": (32, 1, 64, 3),
    "curvature": (24, 1, 32, 2),
    "refiner": (32, 1, 48, 2),
    "polisher": (64, 2, 96, 4),
}
VIEW_SCALES = ((110_000, 1.5), (450_000, 1.0), (9_000_000, 0.5), (math.inf, 0.25))
"""By a frame's most pixels. In the smallest, a cell would be wider than a limb."""
FADING_REACH = 24
"""Motion of this many cells of the refined field halves the fading."""


@dataclass(frozen=True, kw_only=True)
class Paths(Motion):
    """A pair's motion with all that `field` needs. Batches hold first frames, then second ones."""

    flow: Tensor
    levels: list[Tensor]
    """The flow at each level, coarsest first, for training."""
    grey: Tensor
    context: Tensor
    priority: Tensor
    changed: Tensor
    """B x 1 x 2h x 2w: false at places around which the two frames are the same."""
    bend: Tensor | None = None


class SlowmoNet(Network):
    architecture = "slowmo"
    sampling = Sampling(spline=True)

    def __init__(self, **shapes: Sequence[int]) -> None:
        super().__init__()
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
        return dict(self.shapes)

    def view_size(self, height: int, width: int, quality: str) -> tuple[int, int]:
        scale = next(scale for most, scale in VIEW_SCALES if height * width <= most)
        if quality == "best" and scale < 1:
            scale *= 2
        elif quality == "fast":
            scale *= 0.6
        rows, columns = (max(4, round(side * scale / CELL)) for side in (height, width))
        return CELL * rows, CELL * columns

    def encode(self, view: Tensor) -> Features:
        return self.encoder(view)

    def match(self, first: Features, second: Features) -> Paths:
        levels, context = self.estimator(first, second)
        grey, colour = torch.cat([first[0], second[0]]), torch.cat([first[1], second[1]])
        recoloured = (first[1] - second[1]).abs().amax(1, keepdim=True) / 4
        change = F.avg_pool2d((first[0] - second[0]).abs(), CELL // 2)
        change = torch.maximum(F.max_pool2d(change, 3, 1, 1), F.interpolate(recoloured, None, 2))
        return Paths(
            first if self.training else (),
            second if self.training else (),
            flow=levels[-1],
            levels=levels if self.training else [],
            grey=grey,
            context=torch.cat([context, colour], 1),
            priority=torch.exp(5 * torch.tanh(0.4 * context[:, :1])),
            changed=change > 0.4 / 255,
        )

    def bend(self, motion: Motion, before: Neighbour | None, after: Neighbour | None) -> Motion:
        if before is None and after is None:
            return motion
        paths = cast(Paths, motion)
        return replace(paths, bend=self.curvature(paths.flow, before, after))

    def field(self, motion: Motion, t: Tensor, quality: str = "balanced") -> Tensor:
        paths = cast(Paths, motion)
        field = self.stages(paths, t, polish=quality == "best")[-1]
        return field if self.training else self.steadied(paths, field)

    def steadied(self, motion: Motion, field: Tensor) -> Tensor:
        changed = cast(Paths, motion).changed
        short = min(1, field.shape[-1] / changed.shape[-1])
        changed = F.interpolate(changed.float(), field.shape[-2:])
        # A long flow there is something else passing over, and stays.
        keep = field[:, :4].abs().amax(1, keepdim=True) > short * (1 - 0.99 * changed)
        for layer in range(0, LAYER * layer_count(field), LAYER):
            field[:, layer : layer + 4] *= keep
        return field

    def stages(self, paths: Paths, t: Tensor, polish: bool) -> list[Tensor]:
        """The field as carried to time `t`, as refined and, if asked for, as polished."""
        flows, arrivals = carry(paths.flow, paths.bend, paths.priority, t)
        time = t.expand_as(flows[:, :1])
        carried = torch.cat([flows, time], 1)
        guess = flows.detach()
        evidence = [
            squash(2 * arrivals),
            squash(guess - local_mean(guess, 3)),
            length(squash(guess[:, 2:] - guess[:, :2])) / 2,
            4 * time - 2,
        ]
        refined, share = self._refine(paths, t, flows, arrivals[:, :4], evidence)
        if not polish:
            return [carried, refined]
        return [carried, refined, self._polish(paths, t, refined[:, :4], share, evidence)]

    def _refine(
        self, paths: Paths, t: Tensor, flows: Tensor, disagreement: Tensor, evidence: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The field at half the view's size, and its blend's share as a logit."""
        update = F.pixel_shuffle(self.refiner(*evidence, *aligned(paths, flows.detach(), warp)), 2)
        residual, borrow, lean, stop, share, fade = update.split([4, 2, 1, 1, 1, 1], 1)
        flows, disagreement = warp(2 * torch.cat([flows, disagreement], 1), 2 * borrow).chunk(2, 1)
        flows = flows + 0.5 * lean.tanh() * disagreement + reach(t) * residual
        flows = flows * torch.sigmoid(6 - 2 * stop)
        share = 2 * share + torch.logit(t, 1e-4)
        # Far from where it started, a thing would fade to what lies behind it, and look like glass.
        travel = length((flows[:, 2:] - flows[:, :2]).detach()) / FADING_REACH
        fade = torch.tanh(fade / 2) / (1 + travel.square())
        return torch.cat([flows, share.sigmoid(), fade], 1), share

    def _polish(
        self, paths: Paths, t: Tensor, flows: Tensor, share: Tensor, evidence: list[Tensor]
    ) -> Tensor:
        """A field of two layers, at the view's size."""
        speed = (flows[:, 2:] - flows[:, :2]).detach()
        relief = squash(speed - local_mean(speed, 5))
        detail = F.pixel_unshuffle(torch.cat([relief, 4 * (share.sigmoid() - t)], 1).detach(), 2)
        update = self.polisher(*evidence, *aligned(paths, flows.detach(), spline_warp), detail)
        parts = F.pixel_shuffle(update, CELL).split([4, 2, 1, 4, 1, 1, 1], 1)
        residual, borrow, first_share, apart, second_share, opacity, fade = parts
        flows = warp(2 * flows, 2 * borrow) + reach(t) * residual
        share = resize(share, residual.shape[-2:])
        # Two layers that start a little apart learn to cover two motions, or a doubtful one.
        apart = reach(t) * (apart + 0.05)
        lower = flows - apart, (share + 2 * first_share).sigmoid()
        upper = flows + apart, (share + 2 * second_share).sigmoid()
        return torch.cat([*lower, *upper, 0.5 + opacity.tanh(), torch.tanh(fade / 2)], 1)


def reach(t: Tensor) -> Tensor:
    """Corrections fade out towards the frame they point at, so motion leaves it smoothly."""
    return torch.cat([t, t, 1 - t, 1 - t], 1)


def aligned(paths: Paths, flows: Tensor, read: Callable[..., Tensor]) -> list[Tensor]:
    """Both frames as seen through `flows`: their context, and how well their pixels agree."""
    flows = torch.cat(flows.chunk(2, 1))
    context = warp(paths.context, resize_flow(flows, paths.context.shape[-2:]), padding="zeros")
    return [*context.chunk(2), compare(*read(paths.grey, flows).chunk(2))]
