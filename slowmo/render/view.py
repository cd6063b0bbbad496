"""The small, normalised RGB picture in which motion is found. It never reaches the output."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.frame import Frame, Levels, PixelFormat, stretched
from slowmo.model.kernels.cpu import fused

# The red and blue weights in luma, by ITU-T H.273 matrix code.
_LUMA_WEIGHTS = {
    1: (0.2126, 0.0722),
    4: (0.3, 0.11),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}
_BT601_WEIGHTS = (0.299, 0.114)
_BACKDROP = (0.3, 0.55, 0.45)
"""What shows through transparency: a colour that black, white and grey all stand out from."""


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    def scaled(self, old: Box, new: Box, steps: Sequence[int] = (1, 1)) -> Box:
        """On another grid over the same picture, in whole steps across and down."""
        down, across = new.bottom / old.bottom / steps[1], new.right / old.right / steps[0]
        rows = (min(new.bottom, steps[1] * int(edge * down + 0.5)) for edge in self[:2])
        return Box(
            *rows, *(min(new.right, steps[0] * int(edge * across + 0.5)) for edge in self[2:])
        )

    def slices(self, shape: Sequence[int] = (), whole: Box | None = None) -> tuple[slice, slice]:
        """Into an array of `shape` that covers `whole`, or else into one on the box's own grid."""
        box = self if whole is None else self.scaled(whole, Box(0, shape[0], 0, shape[1]))
        return slice(box.top, box.bottom), slice(box.left, box.right)

    def crop(self, frame: Frame) -> Frame:
        whole = Box(0, frame.height, 0, frame.width)
        return frame.with_planes(p[self.slices(p.shape, whole)] for p in frame.planes)

    def paste(self, part: Frame, frame: Frame) -> Frame:
        pasted = frame.with_planes(plane.copy() for plane in frame.planes)
        for target, plane in zip(self.crop(pasted).planes, part.planes, strict=True):
            target[:] = plane
        return pasted


class View(NamedTuple):
    """A frame's picture, as it is warped and as it is analysed."""

    frame: Frame
    box: Box
    """Where it lies in the frame that it was cropped from."""
    planes: list[Tensor]
    rgb: Tensor
    grey: Tensor

    @property
    def scale(self) -> float:
        """The planes' values that span the view's 0 to 1."""
        black, white, _ = self.frame.form.levels
        return (white - black) * self.frame.form.peak if self.frame.form.peak else 1.0


def tensor(plane: np.ndarray) -> Tensor:
    """A plane as a tensor that shares its memory, unless torch can't address that."""
    shareable = plane.flags.writeable and min(plane.strides) >= 0
    return torch.from_numpy(plane if shareable else plane.copy())


def _resampled(plane: Tensor, size: tuple[int, int]) -> Tensor:
    """A plane as float32 at `size`, averaged so that fine detail doesn't alias."""
    ratio, values = plane.shape[0] // size[0], plane.float()[None, None]
    if plane.shape == (ratio * size[0], ratio * size[1]):
        return (F.avg_pool2d(values, ratio) if ratio > 1 else values)[0, 0]
    return F.interpolate(values, size, mode="bilinear", antialias=True)[0, 0]


def shrink(plane: np.ndarray, size: tuple[int, int]) -> Tensor:
    return _resampled(tensor(plane), size)


@functools.lru_cache(16)
def _to_rgb(form: PixelFormat) -> tuple[Tensor, Tensor]:
    """The matrix and offset that take a pixel format's colour planes to RGB from 0 to 1."""
    peak, step = form.peak or 1, 2.0 ** (form.bits - 8)
    if form.family == "rgb":
        return torch.eye(3) / peak, torch.zeros(3)
    black, luma, chroma = (
        (0, peak, peak) if form.full_range else (16 * step, 219 * step, 224 * step)
    )
    if form.family == "grey":
        return torch.ones(3, 1) / luma, torch.full((3,), -black / luma)
    red, blue = _LUMA_WEIGHTS.get(form.matrix, _BT601_WEIGHTS)
    green = 1 - red - blue
    matrix = torch.tensor(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    ) / torch.tensor([luma, chroma, chroma])
    return matrix, -matrix @ torch.tensor([black, 128 * step, 128 * step])


@fused
def _as_rgb(
    planes: list[Tensor], size: tuple[int, int], matrix: Tensor, offset: Tensor, limited: bool
) -> Tensor:
    colours = torch.stack([_resampled(plane, size) for plane in planes])
    view = (matrix * colours).sum(1) + offset
    return view.clamp(0, 1) if limited else view


def rgb_view(frame: Frame, size: tuple[int, int] | None = None) -> Tensor:
    """3 x h x w float32 from 0 to 1, at `size` (height, width) or the frame's own."""
    form, size = frame.form, size or (frame.height, frame.width)
    planes = frame.planes[: form.colours]
    if form.bits == 32:  # Before shrinking, whose float32 could round all the detail away.
        planes, form = tuple(stretched(p, form) for p in planes), replace(form, levels=Levels())
    (matrix, offset), plain = _to_rgb(form), form.levels == Levels()
    view = _as_rgb(
        list(map(tensor, planes)), size, matrix[..., None, None], offset[:, None, None], plain
    )
    if not plain:
        black, white, gamma = form.levels
        view.sub_(black).div_(white - black).clamp_(0, 1).pow_(gamma)
    if form.alpha:
        opacity = (shrink(frame.planes[-1], size) / (form.peak or 1)).nan_to_num_().clamp_(0, 1)
        view = torch.lerp(torch.tensor(_BACKDROP).view(3, 1, 1), view, opacity)
    return view


def fit(height: int, width: int, pixels: int) -> tuple[int, int]:
    """A size smaller by a whole ratio, with about `pixels` pixels."""
    ratio = max(1, round((height * width / pixels) ** 0.5))
    return max(1, height // ratio), max(1, width // ratio)
