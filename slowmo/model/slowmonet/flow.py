"""Optical flow in both directions, coarse to fine. Batches hold first frames, then second ones."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slowmo.model.ops.warp import forward_backward_error, resize, resize_flow, swap, warp
from slowmo.model.slowmonet.blocks import (
    CELL,
    Hourglass,
    Projection,
    Residual,
    best_matches,
    correlate,
    cost_volume_stats,
    halving,
    length,
    local_mean,
    photometric_features,
    squash,
)

CONTEXT = 12
"""Channels in which a matcher passes on what it learned: occlusion, edges, doubt."""

FINE_MATCH, COARSE_MATCH = 16, 32
"""Channels of match features. A level has as many again of context features."""
COARSEST_CELLS = 12


def luma(view: Tensor) -> Tensor:
    return 0.3 * view[:, :1] + 0.59 * view[:, 1:2] + 0.11 * view[:, 2:]


def describe(features: Tensor) -> Tensor:
    """Give the first half of the channels, the match features, unit length."""
    match_features, context_features = features.chunk(2, 1)
    return torch.cat(
        [
            match_features * torch.rsqrt(match_features.square().sum(1, keepdim=True) + 1e-6),
            context_features,
        ],
        1,
    )


def stretched(pictures: Tensor, times: int, size: tuple[int, ...]) -> Tensor:
    """Unlike `resize`, it keeps the channels last."""
    size = tuple(times * side for side in size)
    return (
        pictures if pictures.shape[2:] == size else F.interpolate(pictures, size, mode="bilinear")
    )


class Pyramid(NamedTuple):
    """A frame's luma, its colour per cell, and its features, from fine to coarse."""

    grey: Tensor
    colour: Tensor
    fine: Tensor
    coarse: list[Tensor]


class Encoder(nn.Module):
    """The same weights see every level of the image pyramid, so larger frames get more levels."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(halving(3, 16), halving(16, 32), Residual(32))
        self.fine = Projection(32, 2 * FINE_MATCH)
        self.coarse = nn.Sequential(
            halving(32, 64), Residual(64), Residual(64), Projection(64, 2 * COARSE_MATCH)
        )

    def forward(self, view: Tensor) -> Pyramid:
        picture = (4 * view - 2).contiguous(memory_format=torch.channels_last)
        colour = F.avg_pool2d(picture, CELL).contiguous()
        stem = self.stem(picture)
        fine, levels = describe(self.fine(stem)), []
        while True:
            # An odd grid is stretched, not padded, so that every level covers the same picture.
            size = tuple((side + 1) // 2 for side in stem.shape[-2:])
            levels.append(describe(self.coarse(stretched(stem, 2, size))))
            if max(size) <= COARSEST_CELLS:
                return Pyramid(luma(view), colour, fine, levels)
            picture = stretched(picture, CELL, size)
            stem = self.stem(picture)


class Matcher(nn.Module):
    """Improves a flow by searching around where it points.

    With `wide_search` it also weighs each cell's best match in a far wider window. That finds
    small, fast things, which coarser levels can't see and so never point at.
    """

    offsets: Tensor

    def __init__(
        self, channels: int, radius: int, extras: int, shape: tuple[int, ...], wide_search: bool
    ) -> None:
        super().__init__()
        self.radius, self.wide_search = radius, wide_search
        steps = torch.arange(-radius, radius + 1.0)
        offsets = torch.cartesian_prod(steps, steps).flip(1).T.contiguous()
        self.register_buffer("offsets", offsets, persistent=False)
        self.update = Hourglass(
            len(steps) ** 2 + channels + 11 + extras + 8 * wide_search,
            6 + CONTEXT + wide_search,
            shape,
        )

    def forward(self, features: Tensor, flow: Tensor, *extras: Tensor) -> tuple[Tensor, Tensor]:
        match_features, context_features = features.chunk(2, 1)
        other, guess = swap(match_features), flow.detach()
        scores = correlate(match_features, warp(other, guess, padding="zeros"), self.radius).float()
        contrast, typical, peak, best = cost_volume_stats(scores, self.offsets)
        standing = (match_features * other).sum(1, keepdim=True)
        surroundings = local_mean(guess, 5)
        if self.wide_search:
            wide_flow, score = best_matches(match_features.detach(), other.detach())
            error = length(forward_backward_error(wide_flow))
            centre = scores[:, scores.shape[1] // 2, None]
            mutual = torch.exp(-0.5 * error.square())
            extras = (
                *extras,
                squash(wide_flow - guess) / 2,
                squash(length(wide_flow - guess)),
                squash(error),
                2 * score,
                6 * (score - peak),
                6 * (score - centre) * mutual,
                mutual,
            )
        update = self.update(
            contrast,
            context_features,
            typical,
            standing,
            peak,
            best,
            squash(2 * (guess - surroundings)),
            squash(2 * forward_backward_error(guess)),
            squash(guess) / 2,
            *extras,
        )
        residual, borrow, trust, stop, context = update[:, : 6 + CONTEXT].split(
            [2, 2, 1, 1, CONTEXT], 1
        )
        if self.wide_search:
            flow = torch.lerp(flow, wide_flow, torch.sigmoid(2 * update[:, -1:] - 4))
        # Borrowing a neighbour's flow sharpens an edge however large the motion on either side.
        flow = warp(flow, borrow) + trust * best + residual / 2
        return flow * torch.sigmoid(6 - 2 * stop), context


class FlowEstimator(nn.Module):
    """One wide matcher for all coarse levels, then a narrow one that also sees the pixels."""

    def __init__(self, coarse: tuple[int, ...], fine: tuple[int, ...]) -> None:
        super().__init__()
        self.coarse = Matcher(COARSE_MATCH, 4, 4, coarse, wide_search=True)
        self.fine = Matcher(FINE_MATCH, 2, CONTEXT + 2 * CELL**2 + 4, fine, wide_search=False)

    def forward(self, first: Pyramid, second: Pyramid) -> tuple[list[Tensor], Tensor]:
        """Returns every level's flow, coarsest first, and the finest level's context."""
        grey = torch.cat([first.grey, second.grey])
        colour = torch.cat([first.colour, second.colour])
        fine = torch.cat([first.fine, second.fine])
        levels = [torch.cat(both) for both in zip(first.coarse, second.coarse, strict=True)]
        flow = torch.zeros_like(levels[-1][:, :2])
        context = torch.zeros_like(levels[-1][:, :CONTEXT])
        flows = []
        for features in reversed(levels):
            size = features.shape[-2:]
            # Bounded, because large frames pass it down more levels than training had.
            memory = resize(context[:, -4:], size).tanh()
            flow, context = self.coarse(features, resize_flow(flow, size), memory)
            flows.append(flow)
        size = fine.shape[-2:]
        flow = resize_flow(flow, size)
        guess = flow.detach()
        flow, context = self.fine(
            fine,
            flow,
            resize(context, size),
            2 * (colour - warp(swap(colour), guess)),
            photometric_features(grey, warp(swap(grey), guess)),
        )
        return [*flows, flow], context
