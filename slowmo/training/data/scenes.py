"""Generated scenes: layers of real texture whose motion is known exactly at any time.

They are made on the training device, by steps that never wait for the host.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.training.data.labels import FLOW_STRIDE, UNKNOWN, FlowLabels
from slowmo.training.data.scene_layers import Layer, Painter
from slowmo.training.data.scene_motion import Sampler, stacked

TEXTURES = 5
"""How many each scene needs."""

SOLID = 0.3
"""From this opacity on, a pixel's flow is the layer's. A blurred bat has little more."""


class Scenes(NamedTuple):
    frames: Tensor
    """N x 3 x 3 x S x S: at times 0, t and 1."""
    labels: FlowLabels


def generate(textures: Tensor, t: Tensor) -> Scenes:
    """Scenes from N x TEXTURES x 3 x S x S textures, with the middle frame at times `t`."""
    painter = Painter(Sampler(len(textures), t.device), textures.shape[-1], panning=0.75)
    ground, far, near, clothes, skin = textures.unbind(1)
    shutter = _shutter(painter.sampler)
    blank = torch.zeros_like(textures[:, :3])
    behind = _drawn([painter.background(ground)], blank, t, painter, shutter, endless=True)
    layers = [
        painter.thing(far),
        painter.thing(near),
        *painter.figure(clothes, skin, 0.55),
        *painter.small_things(skin, 0.55),
        painter.caption(0.2),
    ]
    frames, labels = _drawn(layers, behind.frames, t, painter, shutter)
    return Scenes(frames, labels.over(behind.labels))


def paste(frames: Tensor, textures: Tensor, t: Tensor) -> Scenes:
    """Limbs, small things and captions over real triplets. The flows around them are unknown."""
    painter = Painter(Sampler(len(textures), t.device), textures.shape[-1], panning=0)
    clothes, skin = textures[:, 0], textures[:, 1]
    layers = [
        *painter.figure(clothes, skin, 0.7),
        *painter.small_things(skin, 0.55),
        painter.caption(0.08),
    ]
    return _drawn(layers, frames, t, painter, _shutter(painter.sampler))


def with_grain(pictures: Tensor) -> Tensor:
    """Add fine or clumped grain to some of N x K x 3 x S x S pictures.

    Compression has taken most of the footage's own, and flow must not chase it.
    """
    sampler, size = Sampler(len(pictures), pictures.device), pictures.shape[-2:]
    fine = torch.randn_like(pictures[:, :, 0])
    clumped = 1.5 * F.interpolate(fine[..., ::2, ::2], size, mode="bilinear")
    grain = torch.where(sampler.chance(0.3), clumped, fine)[:, :, None]
    strength = sampler.chance(0.3) * sampler.log_uniform(0.002, 0.025)
    return (pictures + strength[:, None] * (grain + 0.4 * torch.randn_like(pictures))).clamp(0, 1)


def _shutter(sampler: Sampler) -> Tensor:
    return sampler.chance(0.6) * sampler.uniform(0, 0.3)


def _drawn(
    layers: Sequence[Layer],
    behind: Tensor,
    t: Tensor,
    painter: Painter,
    shutter: Tensor,
    endless: bool = False,
) -> Scenes:
    """`layers`, back to front, over three frames. An `endless` one is mirrored at its edges."""
    count, x, y = len(behind), painter.x, painter.y
    moves = stacked([layer.moves for layer in layers])
    pictures = torch.stack([layer.picture for layer in layers], 1).flatten(0, 1)
    mode, padding = ("bicubic", "reflection") if endless else ("bilinear", "zeros")

    def grid(u: Tensor, v: Tensor) -> Tensor:
        return torch.stack(torch.broadcast_tensors(u, v), -1).flatten(0, -4) * (2 / painter.size)

    # Motion blur: smear each layer along its own velocity, doubling the taps with each pass.
    u, v = moves.to_layer(*moves.to_screen(x, y, shutter), 0)
    smear = grid((u - x).clamp(-16, 16), (v - y).clamp(-16, 16))
    still = grid(x[None], y[None])
    for reach in (1 / 4, 1 / 8, 1 / 16):
        before, after = (
            F.grid_sample(pictures, still + side * smear, "bilinear", "border", False)
            for side in (-reach, reach)
        )
        pictures = (before + after) / 2

    flicker = painter.sampler.chance(0.3) * painter.sampler.normal() * 0.06
    frames, labels = [], []
    cells = F.avg_pool2d(torch.stack(torch.broadcast_tensors(x, y)), FLOW_STRIDE)
    times: list[Tensor | float] = [-0.5, t - 0.5, 0.5]
    for frame, s, goals in zip(behind.unbind(1), times, ([0.5], [-0.5, 0.5], [-0.5]), strict=True):
        u, v = moves.to_layer(x, y, s)
        seen = F.grid_sample(pictures, grid(u, v), mode, padding, False).unflatten(0, (count, -1))
        colour, alpha = seen[:, :, :3] * (1 + s * flicker)[:, :, None], seen[:, :, 3:].clamp(0, 1)
        u, v, solid = (F.avg_pool2d(each, FLOW_STRIDE) for each in (u, v, alpha[:, :, 0]))
        ends = torch.stack([torch.stack(moves.to_screen(u, v, to), 2) for to in goals], 2)
        motion = (ends - cells) / FLOW_STRIDE
        flow = torch.zeros_like(motion[:, 0])
        tolerance, thin = torch.full_like(flow[:, :, :1], UNKNOWN), flow[:, :, :1]
        for index, layer in enumerate(layers):
            frame = torch.lerp(frame, colour[:, index], alpha[:, index])
            covered = solid[:, index, None, None] > SOLID
            flow = torch.where(covered, motion[:, index], flow)
            thin = torch.where(covered, layer.thin[:, None], thin)
            tolerance = tolerance * ~covered
        frames.append(frame.clamp(0, 1))
        labels.append((flow, tolerance, thin))
    first, middle, second = labels
    in_order = (torch.cat(each, 1) for each in zip(first, second, middle, strict=True))
    return Scenes(torch.stack(frames, 1), FlowLabels(*in_order))
