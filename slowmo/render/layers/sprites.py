"""Things that are cut out of both frames, and slid over the background."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.render.layers import masks
from slowmo.render.layers.movers import Matte
from slowmo.render.view import View

_RIM = sorted(product(range(-2, 3), repeat=2), key=lambda step: -math.hypot(*step))
"""Steps to the pixels around one, which comes last."""
_CORNERS = torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]])[:, :, None]


class _Pixels(NamedTuple):
    """One frame's cut-outs in one plane."""

    at: Tensor
    shift: Tensor
    values: Tensor
    """Premultiplied colour, then alpha."""


def _maps(matte: Matte, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Alpha, and the shift, which reaches a little further so that a soft rim moves along."""
    alpha, shift = torch.zeros(*size), torch.zeros(2, *size)
    for across, down in _RIM:
        x, y = (
            (matte.at[0] + across).clamp(0, size[1] - 1),
            (matte.at[1] + down).clamp(0, size[0] - 1),
        )
        shift.numpy()[:, y, x] = matte.shift.numpy()
    alpha.numpy()[y, x] = matte.alpha.numpy()  # NumPy settles a clash the same way every time.
    return alpha, shift


class SpriteLayer:
    def __init__(self, views: Sequence[View], mattes: Sequence[Matte], flows: Tensor) -> None:
        """Each is for both frames. `flows` are the background's."""
        maps = [_maps(matte, views[0].grey.shape) for matte in mattes]
        self.hidden = masks.dilate(torch.stack([alpha > 0 for alpha, _ in maps]), 1)
        self.backgrounds: list[list[Tensor]] = []
        self._sides: list[list[_Pixels]] = [[], []]
        for side, (alphas, shifts) in enumerate(maps):
            planes, hidden = views[side].planes, self.hidden[side]
            donor = masks.Donor(views[1 - side].planes, flows[side], self.hidden[1 - side])
            self.backgrounds.append(masks.remove(planes, hidden, [donor]))
            for shown, behind in zip(planes, self.backgrounds[side], strict=True):
                x, y = at = masks.places(masks.scaled(hidden, shown.shape))
                alpha = masks.sample(alphas[None], at, shown.shape)[0]
                colour = masks.load(shown, (y.numpy(), x.numpy())) - (1 - alpha) * behind[y, x]
                shift = masks.sample_flow(shifts, at, shown.shape, "nearest")
                shift += masks.sample_flow(flows[side], at, shown.shape)
                self._sides[side].append(_Pixels(at, shift, torch.stack([colour, alpha])))

    def draw(self, planes: Sequence[Tensor], t: float) -> None:
        """By bilinear splatting of both frames' cut-outs."""
        for plane, early, late in zip(planes, *self._sides, strict=True):
            at = torch.cat([early.at + t * early.shift, late.at + (1 - t) * late.shift], 1)[:, None]
            values = torch.cat([max(1 - t, 0) * early.values, min(t, 1) * late.values], 1)[:, None]
            x, y = targets = at.floor().long() + _CORNERS
            (height, width), values = plane.shape, values * (1 - (at - targets).abs()).prod(0)
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            offsets, slot = (y * width + x)[inside].unique(return_inverse=True)
            colour, alpha = torch.zeros(2, len(offsets)).index_add_(1, slot, values[:, inside])
            behind = (1 - alpha).clamp(min=0) * masks.load(plane.view(-1), offsets.numpy())
            masks.store(plane.view(-1), offsets.numpy(), colour / alpha.clamp(min=1) + behind)
