"""Telling cuts from fast motion, flashes and fades.

A cut is a pair whose detail the flow can't explain, and for which nothing else accounts.
"""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.kernels.cpu import fused
from slowmo.model.ops.warp import resize_flow, swap, warp

_THUMBNAIL_PIXELS = 128 * 72
_PATCH = 7
_UNCHANGED = 0.015
"""Differences below this fraction of the full scale are noise."""
_MOST_LEFT_OUT = 0.9
_LEAST_CHANGE = 0.01
_FAINT_CONTRAST, _USUAL_CONTRAST = 0.03, 0.1
_JUMP_AREA, _JUMP_RATIO = 0.035, 4
_NOTHING_EXPLAINED, _WELL_EXPLAINED = 0.04, 0.2
_ALIGNED = 20
"""In standard deviations. Unrelated pictures reach about 8 by chance."""
_OTHER_COLOURS = 0.35
_FLASH_BRIGHTNESS = 0.1


class Transition(Enum):
    MOTION = auto()
    DISSOLVE = auto()
    """The same shot, but the light changes so much that the flow is no use."""
    CUT = auto()


@dataclass(frozen=True)
class ColourStats:
    """A picture in a few numbers."""

    tone: Tensor
    """Mean red, green and blue, then contrast."""
    histogram: Tensor

    @classmethod
    def of(cls, thumbnail: Tensor) -> ColourStats:
        red, green, blue = (thumbnail.flatten(1) * 7.999).long()
        counts = torch.bincount(64 * red + 8 * green + blue, minlength=512)
        contrast = thumbnail.mean(0).std(correction=0)
        return cls(torch.cat([thumbnail.mean((1, 2)), contrast[None]]), counts / counts.sum())

    def other_colours(self, other: ColourStats) -> bool:
        return bool((self.histogram - other.histogram).abs().sum() / 2 > _OTHER_COLOURS)


@dataclass(frozen=True)
class PairFeatures:
    """What one pair of frames is classified by. The default is a pair with no change."""

    explained: float = 1.0
    """The fraction of the detail that the flow warps onto matching detail, both ways."""
    aligned: bool = True
    """Whether one shift of the whole picture fits, as in a whip pan. Not tested if explained."""
    colours: tuple[ColourStats, ...] = field(default=(), repr=False)
    change: float = 0.0
    """The mean difference between the pictures."""
    localised: bool = False
    """Whether a large thing changes plainly while much of the picture stays as it is."""

    @property
    def tone_change(self) -> Tensor:
        return self.colours[1].tone - self.colours[0].tone if self.colours else torch.zeros(4)


@fused
def thumbnail_of(view: Tensor) -> Tensor:
    ratio = max(1, round((view.shape[1] * view.shape[2] / _THUMBNAIL_PIXELS) ** 0.5))
    return F.avg_pool2d(view, min(*view.shape[1:], ratio))


def _local_mean(pictures: Tensor) -> Tensor:
    return F.avg_pool2d(pictures, _PATCH, 1, _PATCH // 2, count_include_pad=False)


def _is_aligned(detail: Tensor, has_overlays: bool) -> bool:
    """Phase correlation, which reaches further than the flow and ignores the light."""
    size = [2 * side for side in detail.shape[-2:]]
    first, second = torch.fft.rfft2(detail[:, 0], size)
    cross = first * second.conj()
    likeness = torch.fft.irfft2(cross / (cross.abs() + 1e-6), size)
    if has_overlays:  # What is left of them aligns with no shift, whatever lies behind.
        likeness[0, 0] = 0
    return bool(likeness.max() > _ALIGNED * likeness.std())


@fused
def _matched_detail(
    first: Tensor, second: Tensor, flow: Tensor, contrast: Tensor, left_out: Tensor
) -> tuple[Tensor, ...]:
    """Both pictures' detail, its local power, its weight, and that where the flow explains it."""
    grey = torch.stack([first, second]).mean(1, keepdim=True)
    detail = (grey - _local_mean(grey)) / (contrast + 0.004)
    detail = detail * (1 - left_out)
    flow = resize_flow(flow, first.shape[1:])
    fetched = warp(swap(torch.cat([detail, flow], 1)), flow)
    other, returned = fetched[:, :1], fetched[:, 1:] + flow
    own_power, other_power, shared = _local_mean(
        torch.cat([detail * detail, other * other, detail * other], 1)
    ).split(1, 1)
    alike = 2 * shared > 0.6 * (own_power + other_power + 1e-3)
    consistent = returned.square().sum(1, keepdim=True) < 1
    weight = own_power / (own_power + 0.005)
    return detail, own_power, weight, weight * (alike & consistent)


@torch.inference_mode()
def measure_pair(first: Tensor, second: Tensor, flow: Tensor) -> PairFeatures:
    """From two thumbnails, and the forward and backward flow between them."""
    colours = ColourStats.of(first), ColourStats.of(second)
    difference = (first - second).abs().amax(0)[None, None]
    plain, steady = (float(each.float().mean()) for each in (difference > 0.1, difference < 0.03))
    features = PairFeatures(
        colours=colours,
        change=float(difference.mean()),
        localised=plain > _JUMP_AREA and steady > 0.4,
    )
    if features.change < _LEAST_CHANGE:
        return features
    contrast = torch.stack([stats.tone[3] for stats in colours]).view(2, 1, 1, 1)
    noise = _UNCHANGED * min(1, float(contrast.max()) / _USUAL_CONTRAST)
    unchanged = _solid((difference < noise).float())
    # Black bars, logos and captions outlast a cut, so leave out all that is near them. But in
    # slow motion every plain patch is unchanged too, and that would leave nothing to judge by.
    near = _surroundings(unchanged)
    has_overlays = 0.01 < float(unchanged.mean()) < 0.75 and float(near.mean()) < _MOST_LEFT_OUT
    given = first, second, flow.cpu(), contrast, near * has_overlays
    detail, own_power, weight, matched = _matched_detail(*given)
    explained = float(matched.sum() / (weight.sum() + 1e-6))
    if explained >= _WELL_EXPLAINED:
        return replace(features, explained=explained)
    # A plain colour's only detail is its rounding errors, and those always align.
    aligned = float(weight.max()) > 1e-4
    aligned = aligned and _is_aligned(detail / (own_power + 0.005).sqrt(), has_overlays)
    return replace(features, explained=explained, aligned=aligned)


@fused
def _solid(mask: Tensor) -> Tensor:
    """Without the lone pixels that match by chance."""
    return (F.avg_pool2d(mask, 3, 1, 1, count_include_pad=False) > 0.6).float()


@fused
def _surroundings(mask: Tensor) -> Tensor:
    return F.max_pool2d(mask, _PATCH + 2, 1, _PATCH // 2 + 1)


def _is_flash(into: PairFeatures | None, out: PairFeatures | None) -> bool:
    """Whether the picture between two pairs is lit up or blank, and the shot then goes on."""
    if into is None or out is None or not (into.colours and out.colours):
        return False
    before, middle, after = *into.colours, out.colours[1]
    lit = into.tone_change[:3].mean() > _FLASH_BRIGHTNESS
    return bool(lit or middle.tone[3] < _FAINT_CONTRAST) and not before.other_colours(after)


def _is_fade(own: PairFeatures, neighbours: list[PairFeatures]) -> bool:
    """Whether the light changes by a like step next door, and is faint or foils the flow there."""
    contrast, step = min(float(stats.tone[3]) for stats in own.colours), own.tone_change
    # A dark or foggy pan is faint too, but its tone drifts by little of its contrast.
    faint = contrast < min(_FAINT_CONTRAST, 4 * float(step.abs().max()))
    alike = [n for n in neighbours if n.tone_change @ step > 0.4 * (step @ step)]
    steep = bool(step[:3].abs().min() > _FLASH_BRIGHTNESS)
    return any(faint or (steep and n.explained < _WELL_EXPLAINED) for n in alike)


def _is_jump(own: PairFeatures, neighbours: list[PairFeatures]) -> bool:
    """Whether the subject leaps in front of a background that stays, as where a pause was cut."""
    usual = max((neighbour.change for neighbour in neighbours), default=0.0)
    return own.localised and 0 < _JUMP_RATIO * usual < own.change


def classify(
    before: PairFeatures | None, own: PairFeatures, after: PairFeatures | None
) -> Transition:
    neighbours = [neighbour for neighbour in (before, after) if neighbour is not None]
    usual = min((neighbour.explained for neighbour in neighbours), default=0.0)
    if len(neighbours) == 2 and _is_jump(own, neighbours):
        return Transition.CUT
    if own.explained >= min(max(_NOTHING_EXPLAINED, 0.3 * usual), _WELL_EXPLAINED):
        return Transition.MOTION
    if _is_flash(before, own) or _is_flash(own, after) or _is_fade(own, neighbours):
        return Transition.DISSOLVE
    other_colours = own.colours[0].other_colours(own.colours[1])
    if own.aligned:
        return Transition.DISSOLVE if other_colours else Transition.MOTION
    # Wild motion fails for pair after pair and keeps its colours; a cut is one pair's failure.
    wild = bool(neighbours) and usual < 2 * _WELL_EXPLAINED
    return Transition.MOTION if wild and not other_colours else Transition.CUT
