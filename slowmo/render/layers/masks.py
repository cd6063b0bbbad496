"""Morphology on masks, and filling in what a mask hides."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.ops.warp import resize


def dilate(mask: Tensor, radius: int) -> Tensor:
    """By a square, over the last two axes. Shifting is many times faster than `max_pool2d`."""
    for axis in (-2, -1):
        for _ in range(radius):
            grown, inner = mask.clone(), mask.shape[axis] - 1
            grown.narrow(axis, 1, inner).logical_or_(mask.narrow(axis, 0, inner))
            grown.narrow(axis, 0, inner).logical_or_(mask.narrow(axis, 1, inner))
            mask = grown
    return mask


def erode(mask: Tensor, radius: int) -> Tensor:
    return ~dilate(~mask, radius)


def box_blur(maps: Tensor, radius: int) -> Tensor:
    """Of C x H x W."""
    for size in ((1, 2 * radius + 1), (2 * radius + 1, 1)):
        maps = F.avg_pool2d(maps, size, 1, (size[0] // 2, size[1] // 2), count_include_pad=False)
    return maps


def components(mask: Tensor) -> tuple[Tensor, int]:
    """Each pixel's connected component, counted from 1, and how many there are with 0."""
    from scipy import ndimage  # Slow to import, and short jobs may never need it.

    labels, count = ndimage.label(mask.numpy(), [[1] * 3] * 3)
    return torch.from_numpy(labels), count + 1


def scaled(mask: Tensor, size: Sequence[int]) -> Tensor:
    """Every pixel of another grid that the mask touches."""
    if mask.shape[1] > size[1]:
        return F.adaptive_max_pool2d(mask[None].float(), (size[0], size[1]))[0] > 0
    return resize(mask[None, None].float(), tuple(size))[0, 0] > 0.2


def inpaint(maps: Tensor, known: Tensor) -> Tensor:
    """C x H x W, each unknown pixel given the mean of the nearest known ones, found by halving."""
    if known.all() or not known.any():
        return maps
    halved = F.avg_pool2d(torch.cat([maps.where(known, 0), known[None]]), 2, ceil_mode=True)
    around = inpaint(halved[:-1] / halved[-1].clamp(min=0.25), halved[-1] > 0)
    return maps.where(known, F.interpolate(around[None], known.shape, mode="bilinear")[0])


def load(plane: Tensor, where: Tensor) -> Tensor:
    return torch.from_numpy(
        plane.numpy()[where.numpy()]
    ).float()  # Torch can't index 16-bit samples.


def store(plane: Tensor, where: Any, values: Tensor) -> None:
    """`plane[where] = values`, rounded if the plane holds whole numbers."""
    if not plane.is_floating_point():
        values = values.round().clamp(0, torch.iinfo(plane.dtype).max)
    plane.numpy()[where.numpy() if isinstance(where, Tensor) else where] = values.numpy()


def places(mask: Tensor) -> Tensor:
    """2 x N: the x and y of a mask's pixels."""
    return mask.nonzero().T.flip(0)


def sample(maps: Tensor, at: Tensor, size: Sequence[int], mode: str = "bilinear") -> Tensor:
    """C x N: `maps` at 2 x N places, given in pixels of a grid of `size` over the same picture."""
    grid = ((at.T + 0.5) * (2 / torch.tensor([size[1], size[0]])) - 1)[None, None]
    return F.grid_sample(maps[None].float(), grid, mode, "border", False)[0, :, 0]


def sample_flow(flow: Tensor, at: Tensor, size: Sequence[int]) -> Tensor:
    """As `sample`, and in that grid's pixels."""
    scale = torch.tensor([[size[1] / flow.shape[2]], [size[0] / flow.shape[1]]])
    return sample(flow, at, size) * scale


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
