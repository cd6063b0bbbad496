"""Morphology on masks, and filling in what a mask hides."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.kernels.cpu import fused
from slowmo.model.ops.warp import warp
from slowmo.model.slowmonet.blocks import CELL


def dilate(mask: Tensor, radius: int) -> Tensor:
    """By a square, over the last two axes. NumPy's shifts are many times faster than pooling."""
    grown = mask.numpy().copy()
    for lines in (grown, grown.swapaxes(-1, -2)):
        for _ in range(radius):
            before = lines.copy("K")
            lines[..., 1:] |= before[..., :-1]
            lines[..., :-1] |= before[..., 1:]
    return torch.from_numpy(grown)


def erode(mask: Tensor, radius: int) -> Tensor:
    return ~dilate(~mask, radius)


@fused
def cell_means(values: Tensor) -> Tensor:
    return F.avg_pool2d(values.float()[None], CELL, ceil_mode=True)[0]


@fused
def to_cells(mask: Tensor) -> Tensor:
    return cell_means(mask) > 0


@fused
def warped(maps: Tensor, flow: Tensor) -> Tensor:
    """C x H x W, read where a 2 x h x w flow ends."""
    return warp(maps[None], flow[None])[0]


def gradient(maps: Tensor) -> Tensor:
    """From C x H x W to 2C x H x W."""
    padded = F.pad(maps, (0, 1, 0, 1), "replicate")
    return torch.cat([padded[:, :-1, 1:] - maps, padded[:, 1:, :-1] - maps])


def from_cells(cells: Tensor) -> Tensor:
    return torch.from_numpy(cells.numpy().repeat(CELL, 1).repeat(CELL, 0))


def box_blur(maps: Tensor, radius: int) -> Tensor:
    """Of C x H x W, by running sums. Near an edge it is the mean of what lies inside."""
    for axis in (1, 2):
        count = maps.shape[axis]
        sums = F.pad(maps.cumsum(axis), (0, 0, 1, 0) if axis == 1 else (1, 0))
        stop, start = ((torch.arange(count) + n).clamp(0, count) for n in (radius + 1, -radius))
        maps = sums.index_select(axis, stop) - sums.index_select(axis, start)
        maps /= (stop - start).view([-1, 1][: 3 - axis])
    return maps


def components(mask: Tensor) -> tuple[Tensor, int]:
    """Each pixel's connected component, counted from 1, and how many there are with 0."""
    from scipy import ndimage  # Slow to import, and short jobs may never need it.

    labels, count = ndimage.label(mask.numpy(), [[1] * 3] * 3)
    return torch.from_numpy(labels), count + 1


def bounding_boxes(mask: Tensor, reach: int) -> list[tuple[slice, slice]]:
    """Of the groups of pixels that touch once each is grown by `reach`."""
    from scipy import ndimage

    return ndimage.find_objects((components(dilate(mask, reach))[0] * mask).numpy())


def scaled(mask: Tensor, size: Sequence[int]) -> Tensor:
    """Every pixel of another grid that the mask touches."""
    if mask.shape[1] > size[1]:
        return F.adaptive_max_pool2d(mask[None].float(), (size[0], size[1]))[0] > 0
    grown = mask.numpy()
    for axis in (1, 0):
        cells = (np.arange(size[axis]) + 0.5) * (mask.shape[axis] / size[axis])
        grown = grown.take(cells.astype(int), axis)
    return dilate(torch.from_numpy(grown), int(size[1] > mask.shape[1]))


def inpaint(maps: Tensor, known: Tensor) -> Tensor:
    """C x H x W, each unknown pixel given the mean of the nearest known ones, found by halving."""
    if known.all() or not known.any():
        return maps
    halved = F.avg_pool2d(torch.cat([maps.where(known, 0), known[None]]), 2, ceil_mode=True)
    around = inpaint(halved[:-1] / halved[-1].clamp(min=0.25), halved[-1] > 0)
    return maps.where(known, F.interpolate(around[None], known.shape, mode="bilinear")[0])


def load(plane: Tensor, where: Any) -> Tensor:
    return torch.from_numpy(plane.numpy()[where]).float()  # Torch can't index 16-bit samples.


def store(plane: Tensor, where: Any, values: Tensor) -> None:
    """`plane[where] = values`, rounded if the plane holds whole numbers."""
    if not plane.is_floating_point():
        values = values.round().clamp(0, torch.iinfo(plane.dtype).max)
    plane.numpy()[where] = values.numpy()


def places(mask: Tensor) -> Tensor:
    """2 x N: the x and y of a mask's pixels."""
    y, x = np.divmod(np.flatnonzero(mask.numpy()), mask.shape[1])
    return torch.from_numpy(np.stack([x, y]))


def sample(maps: Tensor, at: Tensor, size: Sequence[int], mode: str = "bilinear") -> Tensor:
    """C x N: `maps` at 2 x N places, given in pixels of a grid of `size` over the same picture."""
    grid = ((at.T + 0.5) * (2 / torch.tensor([size[1], size[0]])) - 1)[None, None]
    return F.grid_sample(maps[None].float(), grid, mode, "border", False)[0, :, 0]


def sample_flow(flow: Tensor, at: Tensor, size: Sequence[int], mode: str = "bilinear") -> Tensor:
    """As `sample`, and in that grid's pixels."""
    scale = torch.tensor([[size[1] / flow.shape[2]], [size[0] / flow.shape[1]]])
    return sample(flow, at, size, mode) * scale


class Donor(NamedTuple):
    """A frame that may show what another one hides."""

    planes: Sequence[Tensor]
    flow: Tensor
    """2 x h x w: the background's, from the frame that hides it."""
    hidden: Tensor
    """Where this frame hides it too."""


def remove(planes: Sequence[Tensor], mask: Tensor, donors: Iterable[Donor]) -> list[Tensor]:
    """Float planes with the background in place of the mask: from a donor, or else inpainted."""
    donors, cleaned = list(donors), []
    for index, plane in enumerate(planes):
        size, unknown = plane.shape, scaled(mask, plane.shape)
        plane, at = plane.to(torch.float32, copy=True), places(unknown)
        for donor in donors:
            there = at + sample_flow(donor.flow, at, size)
            inside = ((there > -0.5) & (there < torch.tensor([[size[1]], [size[0]]]) - 0.5)).all(0)
            shown = inside & (sample(donor.hidden[None], there, size)[0] < 0.2)
            (x, y), at = at[:, shown], at[:, ~shown]
            plane[y, x] = sample(donor.planes[index][None], there[:, shown], size, "bicubic")[0]
            unknown[y, x] = False
        if at.numel():
            (left, top), (right, bottom) = (at.amin(1) - 8).clamp(min=0), at.amax(1) + 9
            box = slice(int(top), int(bottom)), slice(int(left), int(right))
            plane[box] = inpaint(plane[box][None], ~unknown[box])[0]
        cleaned.append(plane)
    return cleaned
