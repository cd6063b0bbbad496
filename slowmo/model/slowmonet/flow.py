"""Optical flow in both directions, coarse to fine. Batches hold first frames, then second ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slowmo.model.network import Features
from slowmo.model.ops.warp import forward_backward_error, resize, resize_flow, swap, warp
from slowmo.model.slowmonet.blocks import (
    CELL,
    Hourglass,
    Planar,
    Residual,
    best_matches,
    compare,
    correlate,
    halving,
    length,
    local_mean,
    squash,
    summarise,
)

CONTEXT = 12
"""Channels in which a matcher passes on what it learned: occlusion, edges, doubt."""

FINE_KEYS, COARSE_KEYS = 16, 32
COARSEST_CELLS = 12


def luma(view: Tensor) -> Tensor:
    return 0.3 * view[:, :1] + 0.59 * view[:, 1:2] + 0.11 * view[:, 2:]


def describe(features: Tensor) -> Tensor:
    """Give the first half of the channels, the keys that are matched, unit length."""
    keys, hints = features.chunk(2, 1)
    return torch.cat([keys * torch.rsqrt(keys.square().sum(1, keepdim=True) + 1e-6), hints], 1)


def stretched(pictures: Tensor, times: int, size: tuple[int, ...]) -> Tensor:
    """Unlike `resize`, it keeps the channels last."""
    size = tuple(times * side for side in size)
    return (
        pictures if pictures.shape[2:] == size else F.interpolate(pictures, size, mode="bilinear")
    )


class Encoder(nn.Module):
    """Gives a frame's luma, its colour per cell, and features from fine to coarse.

    The same weights see every level of the image pyramid, so larger frames just get more levels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(halving(3, 16), halving(16, 32), Residual(32))
        self.fine = Planar(32, 2 * FINE_KEYS)
        self.coarse = nn.Sequential(
            halving(32, 64), Residual(64), Residual(64), Planar(64, 2 * COARSE_KEYS)
        )

    def forward(self, view: Tensor) -> Features:
        picture = (4 * view - 2).contiguous(memory_format=torch.channels_last)
        colour = F.avg_pool2d(picture, CELL).contiguous()
        stem = self.stem(picture)
        levels = [describe(self.fine(stem))]
        while True:
            # An odd grid is stretched, not padded, so that every level covers the same picture.
            size = tuple((side + 1) // 2 for side in stem.shape[-2:])
            levels.append(describe(self.coarse(stretched(stem, 2, size))))
            if max(size) <= COARSEST_CELLS:
                return luma(view), colour, *levels
            picture = stretched(picture, CELL, size)
            stem = self.stem(picture)


class Matcher(nn.Module):
    """Improves a flow by searching around where it points.

    With `leaps` it also weighs each cell's best match in a far wider window. That finds small,
    fast things, which coarser levels can't see and so never point at.
    """

    offsets: Tensor

    def __init__(
        self, keys: int, radius: int, extras: int, shape: tuple[int, ...], leaps: bool
    ) -> None:
        super().__init__()
        self.radius, self.leaps = radius, leaps
        steps = torch.arange(-radius, radius + 1.0)
        offsets = torch.cartesian_prod(steps, steps).flip(1).T.contiguous()
        self.register_buffer("offsets", offsets, persistent=False)
        self.update = Hourglass(
            len(steps) ** 2 + keys + 11 + extras + 8 * leaps, 6 + CONTEXT + leaps, shape
        )

    def forward(self, features: Tensor, flow: Tensor, *extras: Tensor) -> tuple[Tensor, Tensor]:
        keys, hints = features.chunk(2, 1)
        other, guess = swap(keys), flow.detach()
        scores = correlate(keys, warp(other, guess, padding="zeros"), self.radius).float()
        contrast, typical, peak, best = summarise(scores, self.offsets)
        standing = (keys * other).sum(1, keepdim=True)
        surroundings = local_mean(guess, 5)
        if self.leaps:
            leap, score = best_matches(keys.detach(), other.detach())
            astray = length(forward_backward_error(leap))
            centre = scores[:, scores.shape[1] // 2, None]
            mutual = torch.exp(-0.5 * astray.square())
            extras = (
                *extras,
                squash(leap - guess) / 2,
                squash(length(leap - guess)),
                squash(astray),
                2 * score,
                6 * (score - peak),
                6 * (score - centre) * mutual,
                mutual,
            )
        update = self.update(
            contrast,
            hints,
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
        if self.leaps:
            flow = torch.lerp(flow, leap, torch.sigmoid(2 * update[:, -1:] - 4))
        # Borrowing a neighbour's flow sharpens an edge however large the motion on either side.
        flow = warp(flow, borrow) + trust * best + residual / 2
        return flow * torch.sigmoid(6 - 2 * stop), context


class FlowEstimator(nn.Module):
    """One wide matcher for all coarse levels, then a narrow one that also sees the pixels."""

    def __init__(self, coarse: tuple[int, ...], fine: tuple[int, ...]) -> None:
        super().__init__()
        self.coarse = Matcher(COARSE_KEYS, 4, 4, coarse, leaps=True)
        self.fine = Matcher(FINE_KEYS, 2, CONTEXT + 2 * CELL**2 + 4, fine, leaps=False)

    def forward(self, first: Features, second: Features) -> tuple[list[Tensor], Tensor]:
        """Returns every level's flow, coarsest first, and the finest level's context."""
        grey, colour, fine, *levels = (torch.cat(both) for both in zip(first, second, strict=True))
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
            compare(grey, warp(swap(grey), guess)),
        )
        return [*flows, flow], context
