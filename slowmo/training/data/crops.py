"""Real frames kept on the training device, and random crops from them."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.errors import UsageError

CROP_MULTIPLE = 32
"""A crop must halve evenly at each level of a network's pyramid."""

CHAIN_FRAMES = 5
"""Frames in a row: the fewest that give every stage a neighbouring pair to curve by."""

CANDIDATES = 3
"""Crops looked at for each one kept, to favour those in which something moves."""


class Shot(NamedTuple):
    """Evenly spaced frames with no cut or repeat among them."""

    frames: Tensor
    """T x H x W x 3, uint8."""
    weight: float = 1.0
    """How often it is drawn, relative to other shots."""


def check_crop(crop: int) -> None:
    if crop <= 0 or crop % CROP_MULTIPLE:
        raise UsageError(f"--crop must be a multiple of {CROP_MULTIPLE}, such as 128, not {crop}.")


def fitting_crop(crop: int, side: int) -> int:
    """At most `crop`, and within frames whose shorter side is `side` if any crop is."""
    return min(crop, max(1, side // CROP_MULTIPLE) * CROP_MULTIPLE)


def evenly_spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]


def pick(weights: Tensor, count: int) -> Tensor:
    """`count` distinct indices along the last axis, drawn in proportion to `weights`."""
    return (weights / -torch.rand_like(weights).clamp(min=1e-9).log()).topk(count).indices


def coin(chance: float, *shape: int, device: torch.device) -> Tensor:
    return torch.rand(shape, device=device) < chance


def as_pictures(frames: Tensor) -> Tensor:
    """From bytes with the colours last to what a network takes."""
    return frames.movedim(-1, -3).float().contiguous() / 255


def rescaled(frames: Tensor, size: tuple[int, int]) -> Tensor:
    if frames.shape[1:3] == size:
        return frames
    pictures = frames.permute(0, 3, 1, 2).float()
    pictures = F.interpolate(pictures, size, mode="bicubic", antialias=True)
    return pictures.round_().clamp_(0, 255).byte().permute(0, 2, 3, 1)


class CropSampler:
    """All shots in one flat array, so that a batch is one gather and never waits for the host."""

    def __init__(
        self,
        shots: Sequence[Shot],
        crop: int,
        device: torch.device,
        scales: Sequence[float] = (1.0,),
    ) -> None:
        """Each shot is kept at each of `scales` that holds a crop, or else just large enough."""
        self.crop, self.device = crop, device
        reels, weights, firsts = [], [], []
        for frames, weight in shots:
            _, height, width, _ = frames.shape
            least = crop / min(height, width)
            usable = [scale for scale in scales if scale >= least] or [least]
            for scale in usable:
                reels.append((frames, (round(height * scale), round(width * scale))))
                weights.append(weight / len(usable))
                firsts.append(weight * float(scale == usable[0]))
        total = sum(len(frames) * height * width for frames, (height, width) in reels)
        self.pixels = torch.empty(total, 3, dtype=torch.uint8, device=device)
        table, end = [], 0
        for frames, size in reels:
            table.append((end, len(frames), *size))
            for chunk in frames.split(16):
                start, end = end, end + len(chunk) * size[0] * size[1]
                self.pixels[start:end] = rescaled(chunk.to(device), size).reshape(-1, 3)
        self.table = torch.tensor(table, device=device)
        self.weights = torch.tensor(weights, device=device)
        self.longest = max(len(frames) for frames, _ in shots)
        self._first_weights = torch.tensor(firsts, device=device)

    def at_first_scale(self) -> CropSampler:
        """A sampler that shares these pixels, and draws only from the first of the scales."""
        other = copy.copy(self)
        other.weights = self._first_weights
        return other

    def sample(
        self, steps: Tensor, pan: float = 0.0, stride: int = 1, candidates: int = CANDIDATES
    ) -> Tensor:
        """Crops of the frames `steps` (N x K, rising from 0) after a random one: N x K x 3 x S x S.

        They are mirrored, transposed and reversed in time at random. A fraction `pan` of them get
        an even camera move added. The first frame's number in its shot is a multiple of `stride`.
        """
        count, device, crop = len(steps), self.device, self.crop
        span = steps[:, -1:]
        fits = self.weights * (self.table[:, 1] > span)
        reel = pick(fits[:, None].expand(-1, candidates, -1), 1)[..., 0]
        base, length, height, width = self.table[reel].unbind(2)
        steps = torch.where(coin(0.5, count, 1, device=device), span - steps, steps)[:, None]

        def below(limit: Tensor) -> Tensor:
            return (torch.rand(limit.shape, device=device) * limit).long().minimum(limit - 1)

        def track(room: Tensor, moving: Tensor) -> Tensor:
            # Whole pixels per frame, so that the added move needs no resampling.
            most = (room // span.clamp(min=1)).clamp(max=crop // 24)
            speed = (below(2 * most + 1) - most) * moving
            start = below(room - speed.abs() * span + 1) + (-speed * span).clamp(min=0)
            return start[..., None] + speed[..., None] * steps

        moving = coin(pan, count, 1, device=device)
        frame = stride * below((length - span + stride - 1) // stride)[..., None] + steps
        row = frame * height[..., None] + track(height - crop, moving)
        corner = base[..., None] + row * width[..., None] + track(width - crop, moving)

        probe = torch.arange(crop // 16, crop, crop // 8, device=device)
        probes = (probe[:, None] * width[..., None, None] + probe).flatten(2)
        ends = self.pixels[corner[..., :1] + probes], self.pixels[corner[..., -1:] + probes]
        change = (ends[0].float() - ends[1].float()).abs().mean((2, 3))
        chosen = pick(change.clamp(0.05, 12), 1)
        corner = corner.gather(1, chosen[..., None].expand(-1, -1, corner.shape[2]))[:, 0]

        along = torch.arange(crop, device=device)
        x, y = torch.where(coin(0.5, 2, count, 1, device=device), along, crop - 1 - along)
        y = y * width.gather(1, chosen)
        transposed = coin(0.3, count, 1, device=device)
        across, down = torch.where(transposed, y, x), torch.where(transposed, x, y)
        index = corner[..., None, None] + (down[:, :, None] + across[:, None])[:, None]
        return as_pictures(self.pixels[index])


def recolour(crops: Tensor) -> Tensor:
    """Give some of N x K x 3 x S x S crops other colours, contrast and brightness."""
    count, device = len(crops), crops.device
    crops = torch.where(coin(0.3, count, 1, 1, 1, 1, device=device), crops.flip(2), crops)
    strength = coin(0.6, count, 1, 1, 1, 1, device=device)
    gain = torch.randn(count, 1, 1, 1, 1, device=device) * 0.3
    gain = gain + torch.randn(count, 1, 3, 1, 1, device=device) * 0.1
    lift = torch.randn(count, 1, 1, 1, 1, device=device) * 0.05
    return (crops * (gain * strength).exp() + lift * strength).clamp(0, 1)
