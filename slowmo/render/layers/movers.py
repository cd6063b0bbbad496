"""Finding balls, flakes and other rigid things that the network lost.

With the background's motion taken out, such a thing shows as a change where it was and another
where it is. It counts only if one shift accounts for all of both.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.kernels.cpu import fused
from slowmo.render.layers import masks
from slowmo.render.matching import Match

CHANGE = 0.08
_MOST_CHANGED = 0.25
"""Of the picture. With more, the background's motion is not known well enough."""
_SMALLEST_BLOB, _LARGEST_BLOB, _SMALLEST_FIGURE = 5, 1500, 500
"""In pixels of the view."""
_MOST_BLOBS, _SWARM = 1000, 12
_REACH = 0.2
"""How far a blob may move, as a share of the view's longer side."""
_LEAST_STEP = 8
"""In pixels of the view. The network loses nothing of a slower figure."""
_RING = torch.tensor([[1, 0.7, 0, -0.7, -1, -0.7, 0, 0.7], [0, 0.7, 1, 0.7, 0, -0.7, -1, -0.7]])


class Matte(NamedTuple):
    """Some pixels of a view, with a column for each."""

    at: Tensor
    alpha: Tensor
    shift: Tensor
    """To the other frame, over and above the background's motion."""


class _Changes(NamedTuple):
    """Where two views differ, once the second is aligned to the first."""

    frames: tuple[Tensor, Tensor]
    difference: Tensor
    at: Tensor
    label: Tensor
    """Of each changed pixel's connected component."""
    area: Tensor
    """By label."""
    flow: Tensor
    """The network's at each changed pixel, over and above the background's."""

    def mean(self, values: Tensor) -> Tensor:
        """From C x N, by pixel, to C x L, by label."""
        totals = values.new_zeros(len(values), len(self.area)).index_add_(1, self.label, values)
        return totals / self.area.clamp(min=1)

    def miss(self, side: int, at: Tensor, shift: Tensor) -> Tensor:
        """How far some pixels of one frame are from those of the other, a shift away."""
        other = masks.sample(self.frames[1 - side], at + shift, self.difference.shape)
        return (self.frames[side][:, at[1], at[0]] - other).abs().amax(0)


class _Blobs(NamedTuple):
    """By label. Where there are two rows, they are for the first frame and the second."""

    centre: Tensor
    radius: Tensor
    contrast: Tensor
    colours: Tensor
    salience: Tensor
    """How far it is from the colours around it."""
    is_thing: Tensor


def _blobs(changes: _Changes) -> _Blobs:
    (x, y), area, size = changes.at, changes.area, changes.difference.shape
    strength = changes.difference[y, x]
    contrast = changes.mean(strength[None])[0].clamp(min=1e-6)
    parts = torch.cat([changes.at, *(frame[:, y, x] for frame in changes.frames)])
    centre, colours = (changes.mean(parts * strength) / contrast).split([2, 6])
    colours = colours.unflatten(0, (2, 3))
    radius = changes.mean((changes.at - centre[:, changes.label]).square().sum(0, True))[0].sqrt()
    ring = (centre[:, :, None] + (1.6 * radius[:, None] + 2) * _RING[:, None]).flatten(1)
    around = masks.sample(changes.frames[0], ring, size).unflatten(1, (-1, 8))
    unrest = masks.sample(changes.difference[None], ring, size).view(-1, 8).kthvalue(6).values
    compact = area > 0.8 * torch.pi * radius.square()
    # Fine detail that only shifts a little changes every pixel, but not their mean.
    replaced = (colours[0] - colours[1]).abs().amax(0) > 0.5 * contrast
    possible = (area >= _SMALLEST_BLOB) & (area <= _LARGEST_BLOB) & compact & replaced
    # In the frame that has it, a thing stands out on all sides. The edge of something larger
    # doesn't, and a glint among leaves does no more than they do from each other.
    apart = (colours[..., None] - around).abs().amax(1)
    least, salience = apart.kthvalue(2).values, apart.median(2).values
    clutter = (around - around.median(2, True).values).abs().amax(0).median(1).values
    plain = (least > (0.4 * contrast).maximum(2 * clutter)) & (least > 1.5 * least.flip(0))
    plain &= (unrest < 0.25 * contrast) & (contrast > 1.6 * CHANGE)
    # With nothing astir around it, less will do.
    alone = (unrest < 0.1 * contrast) & (area >= 12) & (least > 0.15 * contrast)
    alone &= salience > 0.6 * salience.flip(0)
    return _Blobs(centre, radius, contrast, colours, salience, possible & (plain | alone))


def _mutual_best(cost: Tensor) -> tuple[Tensor, Tensor]:
    """Rows and columns that are each other's cheapest, and then the same among the rest."""
    rows, columns = [], []
    for _ in range(3):
        least, column = cost.min(1)
        (row,) = torch.where(least.isfinite() & (cost.argmin(0)[column] == torch.arange(len(cost))))
        rows.append(row)
        columns.append(column[row])
        cost[row], cost[:, column[row]] = torch.inf, torch.inf
    return torch.cat(rows), torch.cat(columns)


def _paired(blobs: _Blobs, starts: Tensor, ends: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    """Of blobs in the first frame and in the second, those that are the same thing."""
    unlike = torch.cdist(blobs.colours[0].T[starts], blobs.colours[1].T[ends], torch.inf)
    unlike /= blobs.contrast[starts, None].minimum(blobs.contrast[ends])
    growth = (blobs.radius[starts, None] / blobs.radius[ends]).log().abs()
    travel = (blobs.centre[:, None, ends] - blobs.centre[:, starts, None]) / reach
    fits = (unlike < 0.5) & (growth < 0.45) & (travel.square().sum(0) < 1)
    # The patches of background that it uncovers and covers would pair up too, the other way round.
    lead = blobs.salience[0] - blobs.salience[1]
    fits &= lead[starts, None] > lead[ends]
    usual = torch.zeros(2, 1, 1)
    for _ in range(2):  # Among look-alikes, such as snow, the likeliest move is the usual one.
        cost = 0.5 * unlike + growth + 3 * (travel - usual).square().sum(0).sqrt()
        rows, columns = _mutual_best(cost.where(fits, torch.inf))
        if len(rows) < _SWARM:
            break
        usual = travel[:, rows, columns].median(1).values[:, None, None]
        astray = (travel - usual).square().sum(0)
        fits &= astray <= 6 * astray[rows, columns].median()
    return starts[rows], ends[columns]


def _small_things(changes: _Changes) -> Iterator[list[Matte]]:
    """Those that have moved clear of where they were."""
    blobs = _blobs(changes)
    starts, ends = (side.nonzero()[:_MOST_BLOBS, 0] for side in blobs.is_thing)
    if not (len(starts) and len(ends)):
        return
    starts, ends = _paired(blobs, starts, ends, _REACH * max(changes.difference.shape))
    # What the network follows is left to it, since its paths can curve.
    error = changes.mean(changes.miss(0, changes.at, changes.flow)[None])[0]
    lost = error[starts] > 0.2 * blobs.contrast[starts]
    if not lost.any():
        return
    mattes = []
    for own, other in ((starts[lost], ends[lost]), (ends[lost], starts[lost])):
        shift = torch.full_like(blobs.centre, torch.nan)
        shift[:, own] = blobs.centre[:, other] - blobs.centre[:, own]
        taken = shift[0, changes.label].isfinite()
        at, label = changes.at[:, taken], changes.label[taken]
        alpha = changes.difference[at[1], at[0]] / blobs.contrast[label]
        mattes.append(Matte(at, alpha.clamp(max=1), shift[:, label]))
    yield mattes


def _refined(changes: _Changes, at: Tensor, shift: Tensor) -> Tensor:
    """By a few robust Lucas-Kanade steps."""
    own = changes.frames[0][:, at[1], at[0]]
    offsets = torch.tensor([[0, 0.5, 0], [0, 0, 0.5]])[:, :, None]
    for _ in range(3):
        there = (at[:, None] + shift[:, None] + offsets).flatten(1)
        sampled = masks.sample(changes.frames[1], there, changes.difference.shape)
        seen, right, below = sampled.unflatten(1, (3, -1)).unbind(1)
        gradient, miss = 2 * torch.stack([right - seen, below - seen]), own - seen
        weighted = (gradient / (1 + (miss / CHANGE).square().sum(0)).square()).flatten(1)
        normal = weighted @ gradient.flatten(1).T + 1e-2 * torch.eye(2)
        shift = shift + torch.linalg.solve(normal, weighted @ miss.flatten()[:, None])
    return shift


def _rigid_shift(changes: _Changes, at: Tensor, flow: Tensor) -> Tensor | None:
    """2 x 1: the one that the network finds in part of a region, if it suits nearly all."""
    followed = (changes.miss(0, at, flow) < CHANGE) & (flow.square().sum(0) > _LEAST_STEP**2)
    if followed.float().mean() < 0.1:
        return None
    shift = flow[:, followed].median(1, keepdim=True).values
    miss = changes.miss(0, at, shift).minimum(changes.miss(1, at, -shift))
    return (
        _refined(changes, at[:, followed], shift) if (miss < CHANGE).float().mean() > 0.8 else None
    )


def _figure(changes: _Changes, label: int) -> Iterator[list[Matte]]:
    """A larger thing, of which the network follows the body and loses the thin parts."""
    size, own = changes.difference.shape, changes.label == label
    region, flow = changes.at[:, own], changes.flow[:, own]
    step = 1 + region.shape[1] // 1000
    if (shift := _rigid_shift(changes, region[:, ::step], flow[:, ::step])) is None:
        return
    margin, cut_out = int(shift.abs().max()) + 2, torch.zeros(2, *size, dtype=torch.bool)
    (left, top), (right, bottom) = (region.amin(1) - margin).clamp(min=0), region.amax(1) + margin
    cut_out[0, top:bottom, left:right] = True
    x, y = near = masks.places(cut_out[0])
    for side, way in enumerate((shift, -shift)):
        miss, here = changes.miss(side, near, way), changes.difference[y, x]
        onward = masks.sample(changes.difference[None], near + way, size)[0]
        matched = (here.minimum(onward) > 1.5 * miss + CHANGE / 4) & (miss < 4 * CHANGE)
        # Where it overlaps itself, one of the two places may show no change.
        cut_out[side, y, x] = matched | ((miss < CHANGE / 4) & (here.maximum(onward) > CHANGE))
    cut_out &= masks.box_blur(cut_out.float(), 1) > 0.3
    covered = masks.dilate(cut_out.any(0), 1)[region[1], region[0]]
    lost = changes.miss(0, region, flow)[cut_out[0, region[1], region[0]]] > 2 * CHANGE
    if covered.float().mean() > 0.9 and lost.float().mean() > 0.08:
        places = map(masks.places, cut_out)
        yield [
            Matte(at, torch.ones(at.shape[1]), way.expand_as(at))
            for at, way in zip(places, (shift, -shift), strict=True)
        ]


def _background_flow(found: Match) -> Tensor:
    """The camera's if most of the picture follows it, or else the flow without small things."""
    if found.camera.share > 0.6:
        return found.camera.flow
    coarse = (
        F.pad(found.flow[:1, :, ::3, ::3], [2] * 4, "replicate").unfold(2, 5, 1).unfold(3, 5, 1)
    )
    median = coarse.flatten(4).median(4).values
    return F.interpolate(median, found.flow.shape[2:], mode="bilinear", align_corners=True)[0]


@fused
def _difference(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    difference = (first - second).abs().amax(0)
    return difference, difference > CHANGE


def find_movers(found: Match) -> tuple[list[Matte], Tensor] | None:
    """Their mattes in both frames, and the background's flows: forward, then backward."""
    background, size = _background_flow(found), found.first.grey.shape
    still = background.abs().max() < 0.025
    aligned = found.second.rgb if still else masks.warped(found.second.rgb, background)
    difference, changed = _difference(found.first.rgb, aligned)
    x, y = at = masks.places(changed)
    if not _SMALLEST_BLOB <= len(x) < _MOST_CHANGED * changed.numel():
        return None
    labels, count = masks.components(changed)
    label = labels[y, x].long()
    area, flow = (
        label.bincount(None, count),
        masks.sample_flow(found.flow[0] - background, at, size),
    )
    changes = _Changes((found.first.rgb, aligned), difference, at, label, area, flow)
    things = list(_small_things(changes))
    for largest in area.topk(min(3, count)).indices if found.camera.share > 0.8 else ():
        things += _figure(changes, int(largest)) if area[largest] > _SMALLEST_FIGURE else ()
    if not things:
        return None
    first, second = (
        Matte(*(torch.cat(part, -1) for part in zip(*side, strict=True)))
        for side in zip(*things, strict=True)
    )
    # Back from the aligned frame to the second one itself.
    second = second._replace(
        at=(second.at + masks.sample_flow(background, second.at, size)).round().long()
    )
    return [first, second], torch.stack([background, -masks.warped(background, -background)])
