"""The pieces that the stages of our network share."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slowmo.model.kernels import has_kernel

CELL = 4
"""Pixels of the view along one side of a cell of the finest flow grid."""

SLOPE = 0.1
TILE, WIDE_RADIUS = 8, 12
"""Each tile of cells shares one search window, reaching at least WIDE_RADIUS cells each way."""


@has_kernel
def activated(layer: nn.Conv2d, input: Tensor, residual: bool) -> Tensor:
    hidden = layer._conv_forward(input, layer.weight, layer.bias)
    return F.leaky_relu_(hidden.add_(input) if residual else hidden, SLOPE)


class Activated(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return activated(self, input, False)


class Residual(nn.Conv2d):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, input: Tensor) -> Tensor:
        return activated(self, input, True)


def halving(inputs: int, outputs: int, kernel: int = 4) -> nn.Sequential:
    return nn.Sequential(Activated(inputs, outputs, kernel, 2, 1))


@has_kernel
def gated(read: nn.Conv2d, gate: nn.Conv2d, *evidence: Tensor) -> Tensor:
    """Two 1 x 1 convolutions, multiplied: that gives "gradient times difference", a sub-pixel cue.

    They run as one matrix product, which turns planes channels-last for free.
    """
    weight = torch.cat([read.weight, gate.weight]).flatten(1)
    bias = torch.cat([cast(Tensor, read.bias), cast(Tensor, gate.bias)])
    count, _, *size = evidence[0].shape
    mixed = torch.baddbmm(
        bias, torch.cat(evidence, 1).flatten(2).mT, weight.T.expand(count, -1, -1)
    )
    value, gain = mixed.unflatten(1, size).permute(0, 3, 1, 2).chunk(2, 1)
    return torch.addcmul(value, value, gain)


def add_enlarged(hidden: Tensor, small: Tensor) -> Tensor:
    with torch.autocast(hidden.device.type, enabled=False):  # It would widen this to float32.
        return hidden + F.interpolate(small, hidden.shape[-2:], mode="bilinear")


@has_kernel
def projected(layer: nn.Conv2d, input: Tensor, planar: bool) -> Tensor:
    if not planar:
        return layer._conv_forward(input, layer.weight, layer.bias)
    weight = layer.weight.flatten(1).expand(len(input), -1, -1)
    mixed = torch.baddbmm(cast(Tensor, layer.bias)[:, None], weight, input.flatten(2))
    return mixed.unflatten(2, input.shape[2:]).float()


class Projection(nn.Conv2d):
    """A 1 x 1 convolution. It may turn channels-last into planes, which suit all other steps."""

    def __init__(self, inputs: int, outputs: int, planar: bool = True) -> None:
        super().__init__(inputs, outputs, 1)
        self.planar = planar

    def forward(self, input: Tensor) -> Tensor:
        return projected(self, input, self.planar)


class Hourglass(nn.Module):
    """A two-level U-Net. Most weights sit at half size, where they cost a quarter as much."""

    def __init__(self, inputs: int, outputs: int, shape: tuple[int, ...]) -> None:
        """`shape` is the outer width and depth (on each side), then the inner width and depth."""
        super().__init__()
        width, depth, inner_width, inner_depth = shape
        self.read = nn.Conv2d(inputs, width, 1)
        self.gate = nn.Conv2d(inputs, width, 1)
        self.before = nn.Sequential(*(Residual(width) for _ in range(depth)))
        self.inner = nn.Sequential(
            halving(width, inner_width, 3),
            *(Residual(inner_width, 1 + index % 2) for index in range(inner_depth)),
            Projection(inner_width, width, planar=False),
        )
        self.after = nn.Sequential(*(Residual(width) for _ in range(depth)))
        self.head = Projection(width, outputs)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, *evidence: Tensor) -> Tensor:
        hidden = self.before(gated(self.read, self.gate, *evidence))
        hidden = add_enlarged(hidden, self.inner(hidden))
        return self.head(self.after(hidden))


def length(flow: Tensor) -> Tensor:
    """Of a flow that needs no gradient; torch's own `norm` is slow across planes."""
    return flow.square().sum(1, keepdim=True).sqrt()


@has_kernel
def local_mean(flow: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(flow, side, 1, side // 2, count_include_pad=False)


@has_kernel
def squash(flow: Tensor) -> Tensor:
    """Keep small values as they are and tame large ones, for use as a network's input."""
    return flow * torch.rsqrt(1 + flow.abs())


@has_kernel
def photometric_features(first: Tensor, second: Tensor) -> Tensor:
    """Two aligned grey pictures as per-cell evidence, freed of brightness and contrast.

    Gives 2 CELL² + 1 channels.
    """
    first, second = F.pixel_unshuffle(first, CELL), F.pixel_unshuffle(second, CELL)
    total, difference = first + second, 3 * (first - second)
    detail = total - total.mean(1, keepdim=True)
    energy = (detail.square() + difference.square()).mean(1, keepdim=True) + 4e-4
    gain = energy.rsqrt()
    return torch.cat([detail * gain, difference * gain, 0.4 * energy.log() + 2], 1)


@has_kernel
def correlate(first: Tensor, second: Tensor, radius: int) -> Tensor:
    """Dot each feature of `first` with those of `second` within `radius`, row by row of offsets.

    Short runs of pixels share one matrix product, which beats shifting and multiplying.
    """
    batch, channels, height, width = first.shape
    run = 16 if width > 8 else 8
    window, reach, spare = 2 * radius + 1, run + 2 * radius, -width % run
    first = F.pad(first.permute(0, 2, 3, 1), (0, 0, 0, spare))
    second = F.pad(second.permute(0, 2, 3, 1), (0, 0, radius, radius + spare, radius, radius))
    nearby = second.unfold(1, window, 1).unfold(2, reach, run).permute(0, 1, 2, 4, 5, 3)
    products = first.reshape(-1, run, channels) @ nearby.reshape(-1, window * reach, channels).mT
    offset = torch.arange(window, device=first.device)
    pixel = torch.arange(run, device=first.device).view(-1, 1, 1)
    wanted = (pixel + offset[:, None] * reach + offset).flatten(1)
    scores = products.gather(2, wanted.expand(len(products), -1, -1))
    return scores.view(batch, height, -1, window**2)[:, :, :width].permute(0, 3, 1, 2)


@has_kernel
def cost_volume_stats(scores: Tensor, offsets: Tensor) -> tuple[Tensor, ...]:
    """The scores less their mean, that mean, their peak, and the offset that they favour."""
    typical, likelihood = scores.mean(1, keepdim=True), (16 * scores).softmax(1)
    best = (offsets @ likelihood.flatten(2)).unflatten(2, scores.shape[2:]).float()
    return 3 * (scores - typical), typical, scores.amax(1, keepdim=True), best


@has_kernel
def best_matches(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """For each feature of `first`, the flow to its best match in `second`, and its score."""
    batch, channels, height, width = first.shape
    tile, margin = TILE, WIDE_RADIUS
    window, below, beside = tile + 2 * margin, -height % tile, -width % tile
    first = F.pad(first.permute(0, 2, 3, 1), (0, 0, 0, beside, 0, below))
    second = F.pad(
        second.permute(0, 2, 3, 1), (0, 0, margin, margin + beside, margin, margin + below)
    )
    tiles = first.unfold(1, tile, tile).unfold(2, tile, tile).permute(0, 1, 2, 4, 5, 3)
    windows = second.unfold(1, window, tile).unfold(2, window, tile).permute(0, 1, 2, 4, 5, 3)

    def search(tiles: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
        scores = tiles.reshape(-1, tile**2, channels) @ windows.reshape(-1, window**2, channels).mT
        # Finding the column and then the row is several times faster than one argmax.
        scores = scores.unflatten(2, (window, window))
        score, column = scores.amax(2).max(2)
        row = scores.gather(3, column[..., None, None].expand(-1, -1, window, 1)).argmax(2)
        return score, row[..., 0] * window + column

    if first.is_cpu:  # A row of tiles at a time stays in the cache.
        rows = [
            search(*row)
            for both in zip(tiles, windows, strict=True)
            for row in zip(*both, strict=True)
        ]
        score, place = (torch.cat(each) for each in zip(*rows, strict=True))
    else:
        score, place = search(tiles, windows)
    cell = torch.arange(tile**2, device=first.device)
    x, y = place % window - cell % tile - margin, place // window - cell // tile - margin
    found = torch.stack([x.float(), y.float(), score.float()]).view(3, *tiles.shape[:5])
    found = found.permute(1, 0, 2, 4, 3, 5).reshape(batch, 3, height + below, width + beside)
    return found[:, :2, :height, :width], found[:, 2:, :height, :width]
