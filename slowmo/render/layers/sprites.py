"""Balls, flakes and other rigid things that the network lost, moved as cut-outs.

With the background's motion taken out, such a thing shows as a change where it was and another
where it is. It is cut out only if one shift accounts for all of both.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.engine import Engine
from slowmo.render.camera import CameraMotion
from slowmo.render.layers import masks
from slowmo.render.matching import Match

CHANGE = 0.08
_MOST_CHANGED = 0.25
_SMALLEST, _LARGEST_BLOB, _MOST_BLOBS = 5, 1500, 1000
"""Areas in pixels of the view, and a count."""
_CONTRAST = 0.13
_REACH = 0.2
"""Of the view's longer side."""
_ISOLATION = 0.25
"""Around a thing, the frames differ by less than this share of what they do within it."""
_LOST = 0.25
"""Or the network's flow leaves less than this share of the difference, and needs no help."""
_COVERED = 0.9
_AROUND = torch.tensor([[1, 0.7, 0, -0.7, -1, -0.7, 0, 0.7], [0, 0.7, 1, 0.7, 0, -0.7, -1, -0.7]])


class _Changes(NamedTuple):
    """The pixels at which two frames differ, with the second one aligned to the first."""

    first: Tensor
    second: Tensor
    difference: Tensor
    error: Tensor
    """What the network's flow leaves of it."""
    at: Tensor
    label: Tensor
    area: Tensor
    """By label."""

    def mean(self, values: Tensor) -> Tensor:
        """From C x N, by pixel, to C x L, by label."""
        totals = values.new_zeros(len(values), len(self.area)).index_add_(1, self.label, values)
        return totals / self.area.clamp(min=1)


class _Mattes(NamedTuple):
    """For both frames, still aligned."""

    alpha: Tensor
    shift: Tensor
    """2 x 2 x H x W: to the other frame."""


def _pair_up(cost: Tensor) -> tuple[Tensor, Tensor]:
    """Rows and columns that are each other's cheapest, and then the same among the rest."""
    rows, columns = [], []
    for _ in range(3):
        least, column = cost.min(1)
        row = (least.isfinite() & (cost.argmin(0)[column] == torch.arange(len(cost)))).nonzero()[
            :, 0
        ]
        rows.append(row)
        columns.append(column[row])
        cost[row], cost[:, column[row]] = torch.inf, torch.inf
    return torch.cat(rows), torch.cat(columns)


def _match_blobs(changes: _Changes, mattes: _Mattes) -> None:
    """Small things, which have moved clear of where they were."""
    (x, y), area, size = changes.at, changes.area, changes.difference.shape
    strength = changes.difference[y, x]
    parts = torch.cat([changes.at, changes.first[:, y, x], changes.second[:, y, x]])
    sums = changes.mean(torch.cat([parts * strength, torch.stack([strength, changes.error[y, x]])]))
    contrast, error = sums[8], sums[9]
    centre, early, late = (sums[:8] / contrast.clamp(min=1e-6)).split([2, 3, 3])
    radius = changes.mean((changes.at - centre[:, changes.label]).square().sum(0, True))[0].sqrt()
    ring = (centre[:, :, None] + (1.6 * radius[:, None] + 2) * _AROUND[:, None]).flatten(1)
    around = masks.sample(changes.first, ring, size).unflatten(1, (-1, 8)).mean(2)
    unrest = masks.sample(changes.difference[None], ring, size).view(-1, 8).median(1).values
    blob = (area >= _SMALLEST) & (area <= _LARGEST_BLOB) & (contrast > _CONTRAST)
    blob &= unrest < _ISOLATION * contrast
    # A thing stands out from its surroundings in the frame that has it.
    was_here = (early - around).abs().sum(0) > (late - around).abs().sum(0)
    starts, ends = ((blob & side).nonzero()[:_MOST_BLOBS, 0] for side in (was_here, ~was_here))
    if not (len(starts) and len(ends)):
        return
    unlike = torch.cdist(early.T[starts], late.T[ends], torch.inf) / contrast[starts, None].minimum(
        contrast[ends]
    )
    growth = (radius[starts, None] / radius[ends]).log().abs()
    distance = torch.cdist(centre.T[starts], centre.T[ends]) / (_REACH * max(size))
    fits = (unlike < UNLIKE) & (growth < GROWTH) & (distance < 1)
    rows, columns = _pair_up((0.5 * unlike + growth + DIST * distance).where(fits, torch.inf))
    starts, ends = starts[rows], ends[columns]
    lost = error[starts] > _LOST * contrast[starts]
    for side, (own, other) in enumerate(((starts[lost], ends[lost]), (ends[lost], starts[lost]))):
        shift = torch.full_like(centre, torch.nan)
        shift[:, own] = centre[:, other] - centre[:, own]
        taken = shift[0, changes.label].isfinite()
        label, row, column = changes.label[taken], y[taken], x[taken]
        mattes.alpha[side, row, column] = (strength[taken] / contrast[label]).clamp(max=1)
        mattes.shift[side][:, row, column] = shift[:, label]


UNLIKE, GROWTH, DIST = 0.4, 0.35, 3


def _refined(changes: _Changes, at: Tensor, shift: Tensor) -> Tensor:
    """A few robust Lucas-Kanade steps."""
    size, own = changes.difference.shape, changes.first[:, at[1], at[0]]
    offsets = torch.tensor([[0, 0.5, 0], [0, 0, 0.5]])[:, :, None]
    for _ in range(3):
        there = (at[:, None] + shift[:, None] + offsets).flatten(1)
        seen, right, below = (
            masks.sample(changes.second, there, size).unflatten(1, (3, -1)).unbind(1)
        )
        slopes, miss = 2 * torch.stack([right - seen, below - seen]), own - seen
        weighted = (slopes / (1 + (miss / CHANGE).square().sum(0)).square()).flatten(1)
        normal = weighted @ slopes.flatten(1).T + 1e-2 * torch.eye(2)
        shift = shift + torch.linalg.solve(normal, weighted @ miss.flatten()[:, None])
    return shift


def _match_figure(changes: _Changes, label: int, relative: Tensor, mattes: _Mattes) -> None:
    """A larger thing, of which the network follows the body and loses the thin parts."""
    size = changes.difference.shape
    x, y = at = changes.at[:, changes.label == label]
    flow = masks.sample_flow(relative, at, size)
    followed = (changes.error[y, x] < CHANGE / 2) & (flow.square().sum(0) > 9)
    if followed.float().mean() < 0.25:
        return
    shift = flow[:, followed].median(1, keepdim=True).values
    if ((flow[:, followed] - shift).square().sum(0) < 1).float().mean() < 0.7:
        return
    shift = _refined(changes, at[:, followed][:, :: 1 + len(x) // 2000], shift)
    alpha = torch.zeros(2, *size)
    margin = int(shift.abs().max()) + 2
    (left, top), (right, bottom) = (at.amin(1) - margin).clamp(min=0), at.amax(1) + margin
    near = torch.zeros(size, dtype=torch.bool)
    near[top:bottom, left:right] = True
    u, v = around = masks.places(near)
    frames = changes.first, changes.second
    for side, way in enumerate((shift, -shift)):
        there = around + way
        miss = (frames[side][:, v, u] - masks.sample(frames[1 - side], there, size)).abs().amax(0)
        here, onward = (
            changes.difference[v, u],
            masks.sample(changes.difference[None], there, size)[0],
        )
        # Where it overlaps itself, one of the two places may show no change.
        matched = (here.minimum(onward) > 1.5 * miss + CHANGE / 4) & (miss < 4 * CHANGE)
        matched |= (miss < CHANGE / 4) & (here.maximum(onward) > CHANGE)
        alpha[side, v, u] = matched.float()
    alpha = masks.box_blur(alpha, 1).gt(0.3).logical_and(alpha > 0)
    covered = masks.dilate(alpha.any(0), 1)[y, x].float().mean()
    lost = (changes.error[alpha[0]] > CHANGE).float().mean()
    DBG(label, len(x), shift.flatten(), covered, lost)
    if covered > _COVERED and lost > LOSTF:
        for side, way in enumerate((shift, -shift)):
            mattes.alpha[side][alpha[side]] = 1
            mattes.shift[side][:, alpha[side]] = way


LOSTF = 0.02
DBG = lambda *a: None


def _background_flow(flow: Tensor, camera: CameraMotion) -> Tensor:
    """The camera's if most of the picture follows it, or else the flow without small things."""
    if camera.share > 0.6:
        return camera.flow
    coarse = F.pad(flow[None, :, ::3, ::3], [2] * 4, "replicate")[0].unfold(1, 5, 1).unfold(2, 5, 1)
    return F.interpolate(
        coarse.flatten(3).median(3).values[None],
        flow.shape[1:],
        mode="bilinear",
        align_corners=True,
    )[0]


class _Pixels(NamedTuple):
    """One frame's cut-outs in one plane."""

    at: Tensor
    shift: Tensor
    values: Tensor
    """Premultiplied colour, then alpha."""


class SpriteLayer:
    def __init__(self, planes: Sequence[Sequence[Tensor]], mattes: _Mattes, flows: Tensor) -> None:
        """Both frames' planes; mattes in each one's own place, and the background's flows."""
        solid = mattes.alpha > 0
        hidden = masks.dilate(solid, 1)
        self.backgrounds = [
            masks.remove(
                planes[n], hidden[n], [masks.Donor(planes[1 - n], flows[n], hidden[1 - n])]
            )
            for n in range(2)
        ]
        self._sides: list[list[_Pixels]] = [[], []]
        for side, pixels in enumerate(self._sides):
            weighted = torch.cat([mattes.shift[side] * solid[side], solid[side, None]])
            spread = F.avg_pool2d(weighted, 5, 1, 2)
            shifts = torch.where(
                solid[side], mattes.shift[side], spread[:2] / spread[2].clamp(min=1e-6)
            )
            for shown, behind in zip(planes[side], self.backgrounds[side], strict=True):
                x, y = at = masks.places(masks.scaled(hidden[side], shown.shape))
                alpha = masks.sample(mattes.alpha[side, None], at, shown.shape)[0]
                colour = shown.float()[y, x] - (1 - alpha) * behind[y, x]
                shift = masks.sample_flow(shifts, at, shown.shape)
                shift += masks.sample_flow(flows[side], at, shown.shape)
                pixels.append(_Pixels(at, shift, torch.stack([colour, alpha])))

    def draw(self, planes: Sequence[Tensor], t: float) -> None:
        corners = torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]])[:, :, None]
        for plane, early, late in zip(planes, *self._sides, strict=True):
            at = torch.cat([early.at + t * early.shift, late.at + (1 - t) * late.shift], 1)[:, None]
            values = torch.cat([max(1 - t, 0) * early.values, min(t, 1) * late.values], 1)[:, None]
            x, y = targets = at.floor().long() + corners
            (height, width), weights = plane.shape, (1 - (at - targets).abs()).prod(0)
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            index, slot = (y * width + x)[inside].unique(return_inverse=True)
            colour, alpha = torch.zeros(2, len(index)).index_add_(
                1, slot, (values * weights)[:, inside]
            )
            pixels = plane.view(-1)
            behind = (1 - alpha).clamp(min=0) * masks.load(pixels, index)
            masks.store(pixels, index, colour / alpha.clamp(min=1) + behind)


def find_sprites(engine: Engine, found: Match) -> SpriteLayer | None:
    first, second, flow, error = found.first, found.second, found.flow[0], found.error
    if error.max() < CHANGE:
        return None
    background = _background_flow(flow, found.camera)
    aligned = engine.warp(second.rgb, background)
    difference = (first.rgb - aligned).abs_().amax(0)
    changed = difference > CHANGE
    x, y = at = masks.places(changed)
    if not _SMALLEST <= len(x) < _MOST_CHANGED * changed.numel():
        return None
    labels, count = masks.components(changed)
    label = labels[y, x].long()
    changes = _Changes(
        first.rgb, aligned, difference, error, at, label, torch.bincount(label, None, count)
    )
    mattes = _Mattes(torch.zeros(2, *changed.shape), torch.zeros(2, 2, *changed.shape))
    _match_blobs(changes, mattes)
    for area, largest in zip(*changes.area.topk(min(3, count)), strict=True):
        if area > _LARGEST_BLOB / 3:
            _match_figure(changes, int(largest), flow - background, mattes)
    if not mattes.alpha.any():
        return None
    # Back from the aligned frame to the second one itself, by whole pixels to keep shifts apart.
    x, y = at = masks.places(mattes.alpha[1] > 0)
    limits = torch.tensor([[changed.shape[1] - 1], [changed.shape[0] - 1]])
    u, v = (
        (at + masks.sample_flow(background, at, changed.shape))
        .round()
        .long()
        .clamp(min=0)
        .minimum(limits)
    )
    alpha, shift = mattes.alpha[1, y, x], mattes.shift[1][:, y, x]
    mattes.alpha[1] = 0
    mattes.alpha[1, v, u], mattes.shift[1][:, v, u] = alpha, shift
    backward = -engine.warp(background, -background)
    return SpriteLayer([first.planes, second.planes], mattes, torch.stack([background, backward]))
