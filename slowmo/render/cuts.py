"""Telling cuts from fast motion, flashes and fades.

A cut is a pair whose detail the flow can't explain, and for which nothing else accounts.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.ops.warp import resize_flow, warp
from slowmo.render.view import fit

_SKETCH_PIXELS = 128 * 72
_PATCH = 7
_UNCHANGED = 0.015
"""Differences below this share of the full scale are noise."""
_LEAST_CHANGE = 0.01
_FAINT_CONTRAST = 0.03
_NOTHING_EXPLAINED, _WELL_EXPLAINED = 0.04, 0.2
_ALIGNED = 20
"""In standard deviations. Unrelated pictures reach about 8 by chance."""
_OTHER_COLOURS = 0.35
_FLASH_BRIGHTNESS = 0.1


class Verdict(Enum):
    MOTION = auto()
    DISSOLVE = auto()
    """The same shot, but the light changes so much that the flow is no use."""
    CUT = auto()


@dataclass(frozen=True)
class Look:
    """A picture in a few numbers."""

    tone: Tensor
    """Mean red, green and blue, then contrast."""
    histogram: Tensor

    @classmethod
    def of(cls, sketch: Tensor) -> "Look":
        red, green, blue = (sketch.flatten(1) * 7.999).long()
        counts = torch.bincount(64 * red + 8 * green + blue, minlength=512)
        contrast = sketch.mean(0).std(correction=0)
        return cls(torch.cat([sketch.mean((1, 2)), contrast[None]]), counts / counts.sum())

    def other_colours(self, other: "Look") -> bool:
        return bool((self.histogram - other.histogram).abs().sum() / 2 > _OTHER_COLOURS)


@dataclass(frozen=True)
class Evidence:
    """On one pair. The default is that of a pair in which nothing changes."""

    explained: float = 1.0
    """The share of the detail that the flow carries onto its like, both ways."""
    aligned: bool = True
    """Whether one shift of the whole picture fits, as in a whip pan. Not tested if explained."""
    looks: tuple[Look, ...] = field(default=(), repr=False)

    @property
    def toning(self) -> Tensor:
        return self.looks[1].tone - self.looks[0].tone if self.looks else torch.zeros(4)


def sketch_of(view: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(view, fit(view.shape[1], view.shape[2], _SKETCH_PIXELS))


def _local_mean(pictures: Tensor) -> Tensor:
    for patch in ((1, _PATCH), (_PATCH, 1)):
        padding = (patch[0] // 2, patch[1] // 2)
        pictures = F.avg_pool2d(pictures, patch, 1, padding, count_include_pad=False)
    return pictures


def _is_aligned(detail: Tensor, has_overlays: bool) -> bool:
    """Phase correlation, which reaches further than the flow and ignores the light."""
    size = [2 * side for side in detail.shape[-2:]]
    first, second = torch.fft.rfft2(detail[:, 0], size)
    cross = first * second.conj()
    likeness = torch.fft.irfft2(cross / (cross.abs() + 1e-6), size)
    if has_overlays:  # What is left of them aligns with no shift, whatever lies behind.
        likeness[0, 0] = 0
    return bool(likeness.max() > _ALIGNED * likeness.std())


def weigh(first: Tensor, second: Tensor, flow: Tensor) -> Evidence:
    """From two sketches, and the forward and backward flow between them."""
    looks = Look.of(first), Look.of(second)
    difference = (first - second).abs().amax(0)[None, None]
    if difference.mean() < _LEAST_CHANGE:
        return Evidence(looks=looks)
    grey = torch.stack([first, second]).mean(1, keepdim=True)
    contrast = torch.stack([look.tone[3] for look in looks]).view(2, 1, 1, 1)
    detail = (grey - _local_mean(grey)) / (contrast + 0.004)
    unchanged = _solid((difference < _UNCHANGED).float())
    has_overlays = 0.01 < float(unchanged.mean()) < 0.75
    if has_overlays:
        # Black bars, logos and captions outlast a cut, so leave out all that is near them.
        detail = detail * (F.max_pool2d(unchanged, _PATCH + 2, 1, _PATCH // 2 + 1) == 0)
    flow = resize_flow(flow.cpu(), first.shape[1:])
    fetched = warp(torch.cat([detail, flow], 1).flip(0), flow)
    other, returned = fetched[:, :1], fetched[:, 1:] + flow
    own_power, other_power, shared = _local_mean(
        torch.cat([detail * detail, other * other, detail * other], 1)
    ).split(1, 1)
    alike = 2 * shared > 0.6 * (own_power + other_power + 1e-3)
    consistent = returned.square().sum(1, keepdim=True) < 1
    weight = own_power / (own_power + 0.005)
    explained = float((weight * (alike & consistent)).sum() / (weight.sum() + 1e-6))
    if explained >= _WELL_EXPLAINED:
        return Evidence(explained, looks=looks)
    return Evidence(
        explained, _is_aligned(detail / (own_power + 0.005).sqrt(), has_overlays), looks
    )


def _solid(mask: Tensor) -> Tensor:
    """Without the lone pixels that match by chance."""
    return (F.avg_pool2d(mask, 3, 1, 1, count_include_pad=False) > 0.6).float()


def _is_flash(into: Evidence | None, out: Evidence | None) -> bool:
    """Whether the picture between two pairs is lit up or blank, and the shot then goes on."""
    if into is None or out is None or not (into.looks and out.looks):
        return False
    before, middle, after = *into.looks, out.looks[1]
    lit = into.toning[:3].mean() > _FLASH_BRIGHTNESS
    return bool(lit or middle.tone[3] < _FAINT_CONTRAST) and not before.other_colours(after)


def _is_fade(own: Evidence, neighbours: list[Evidence]) -> bool:
    """Whether the light changes by a like step next door, and is faint or foils the flow there."""
    faint = min(float(look.tone[3]) for look in own.looks) < _FAINT_CONTRAST
    step = own.toning
    alike = [n for n in neighbours if n.toning @ step > 0.4 * (step @ step)]
    steep = bool(step[:3].abs().min() > _FLASH_BRIGHTNESS)
    return any(faint or (steep and n.explained < _WELL_EXPLAINED) for n in alike)


def judge(before: Evidence | None, own: Evidence, after: Evidence | None) -> Verdict:
    neighbours = [neighbour for neighbour in (before, after) if neighbour is not None]
    usual = min((neighbour.explained for neighbour in neighbours), default=0.0)
    if own.explained >= min(max(_NOTHING_EXPLAINED, 0.3 * usual), _WELL_EXPLAINED):
        return Verdict.MOTION
    if _is_flash(before, own) or _is_flash(own, after) or _is_fade(own, neighbours):
        return Verdict.DISSOLVE
    other_colours = own.looks[0].other_colours(own.looks[1])
    if own.aligned:
        return Verdict.DISSOLVE if other_colours else Verdict.MOTION
    # Wild motion fails for pair after pair and keeps its colours; a cut is one pair's failure.
    wild = bool(neighbours) and usual < 2 * _WELL_EXPLAINED
    return Verdict.MOTION if wild and not other_colours else Verdict.CUT
