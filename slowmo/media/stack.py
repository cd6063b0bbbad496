"""TIFF stacks, whose frames may each be many images: slices in depth, and channels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from typing import Any, Literal

import numpy as np

from slowmo.frame import Frame, cast, measure_levels, stretched

SCALE, INTERVAL = "the scale (pixel size)", "the frame interval (--input-fps sets the rate)"


@dataclass(frozen=True)
class Stack:
    """With several images to a frame, its planes are their projection's, and then each one's."""

    kind: Literal["imagej", "ome", "plain"]
    rate: Fraction
    """That at which the frames are taken to play."""
    axes: str = "T"
    """The axis that frames follow, and then those within a frame, without Y and X."""
    shape: tuple[int, ...] = ()
    """Of the axes within a frame."""
    interval: float | None = None
    """From one frame to the next, in the file's own unit."""
    resolution: tuple[tuple[float, float], int] | None = None
    """TIFF's pixels to the unit, and its code for the unit."""
    metadata: dict[str, Any] = field(default_factory=dict, compare=False)
    """Scale, names and colours, as tifffile takes them for this kind."""

    @property
    def images(self) -> int:
        return math.prod(self.shape)

    @property
    def interval_key(self) -> str:
        keys = {"imagej": ("finterval", "spacing"), "ome": ("TimeIncrement", "PhysicalSizeZ")}
        return keys.get(self.kind, keys["imagej"])[self.axes[0] == "Z"]


class Projection:
    """The one picture in which motion is found: the brightest slice, with channels levelled."""

    def __init__(self, stack: Stack, samples: Iterable[Sequence[Frame]]) -> None:
        """`samples` are the images of a few frames, which set each channel's levels."""
        numbers = np.arange(stack.images).reshape(stack.shape)
        if "C" in stack.axes[1:]:
            numbers = np.moveaxis(numbers, stack.axes.index("C") - 1, 0)
        self._channels = numbers.reshape(len(numbers) if "C" in stack.axes[1:] else 1, -1).tolist()
        by_channel = zip(*map(self._brightest, samples), strict=True)
        self._forms = [replace(each[0].form, levels=measure_levels(each)) for each in by_channel]

    def _brightest(self, images: Sequence[Frame]) -> list[Frame]:
        return [
            images[0].with_planes(
                reduce(np.fmax, slices)
                for slices in zip(*(images[n].planes for n in channel), strict=True)
            )
            for channel in self._channels
        ]

    def of(self, images: Sequence[Frame]) -> Frame:
        channels, form = self._brightest(images), self._forms[0]
        if len(channels) == 1:
            return channels[0]
        # Floats are scaled by the projection's levels for warping, so it keeps the data's units.
        black, white = (0, form.peak) if form.peak else form.levels[:2]
        planes = []
        for alike in zip(*(channel.planes for channel in channels), strict=True):
            total = reduce(np.add, map(stretched, alike, self._forms, strict=True))
            total = total.astype(np.result_type(total, form.plane_type), copy=False)
            planes.append(cast(black + total * ((white - black) / len(alike)), form.plane_type))
        return channels[0].with_planes(planes)
