"""Generated scenes: layers of real texture whose motion is known exactly at any time."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.training.data.crops import coin

LAYERS = 6
"""A background, four moving things, and an overlay that stays put."""

FLOW_STRIDE = 2


class Scenes(NamedTuple):
    frames: Tensor
    """N x 3 x 3 x S x S: at times 0, t and 1."""
    flow: Tensor
    """2N x 2 x S/2 x S/2: forward, then backward."""
    flows_from_t: Tensor
    """N x 4 x S/2 x S/2: to the first frame, and to the second."""


@dataclass(frozen=True)
class Moves:
    """How layers move: two waves, a linear map and a shift. Each step inverts exactly.

    Every value is N x LAYERS x 1 x 1. Time `s` runs from -0.5 to 0.5; places are in pixels.
    """

    centre: Tensor
    velocity: Tensor
    linear: Tensor
    amplitude: Tensor
    frequency: Tensor
    phase: Tensor

    def _wave(self, axis: int, across: Tensor, s: Tensor | float) -> Tensor:
        return (
            s * self.amplitude[axis] * torch.sin(self.frequency[axis] * across + self.phase[axis])
        )

    def to_screen(self, u: Tensor, v: Tensor, s: Tensor | float) -> tuple[Tensor, Tensor]:
        u = u + self._wave(0, v, s)
        v = v + self._wave(1, u, s)
        (a, b, c, d), shift = s * self.linear, self.centre + s * self.velocity
        return (1 + a) * u + b * v + shift[0], c * u + (1 + d) * v + shift[1]

    def to_layer(self, x: Tensor, y: Tensor, s: Tensor | float) -> tuple[Tensor, Tensor]:
        (a, b, c, d), shift = s * self.linear, self.centre + s * self.velocity
        x, y = x - shift[0], y - shift[1]
        determinant = (1 + a) * (1 + d) - b * c
        u, v = ((1 + d) * x - b * y) / determinant, ((1 + a) * y - c * x) / determinant
        v = v - self._wave(1, u, s)
        return u - self._wave(0, v, s), v


class Sampler:
    """Random values, one for each layer of each scene, or with `shared` for each scene."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device
        self.layer = torch.arange(LAYERS, device=device).view(1, LAYERS, 1, 1)

    def _shape(self, many: tuple[int, ...], shared: bool) -> tuple[int, ...]:
        return *many, self.count, 1 if shared else LAYERS, 1, 1

    def normal(self, *many: int, shared: bool = False) -> Tensor:
        return torch.randn(self._shape(many, shared), device=self.device).clamp(-2.5, 2.5)

    def uniform(self, low: float, high: float, *many: int, shared: bool = False) -> Tensor:
        return low + (high - low) * torch.rand(self._shape(many, shared), device=self.device)

    def spread(self, low: float, high: float, *many: int, shared: bool = False) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *many, shared=shared).exp()

    def chance(self, chance: float, shared: bool = False) -> Tensor:
        return coin(chance, *self._shape((), shared), device=self.device)


def random_moves(sampler: Sampler, size: int, thrown: Tensor) -> Moves:
    thing, moving = sampler.layer > 0, sampler.layer < LAYERS - 1
    pace = sampler.spread(1.5, size / 3.5, shared=True)
    camera = sampler.chance(0.75, shared=True) * pace * sampler.spread(0.25, 1, shared=True)
    own = thing * pace * sampler.spread(0.25, 1.2)
    restless = moving * (own + camera)
    turn, zoom = sampler.normal(2) * (restless / 100).minimum(0.06 + 0.12 * thing)
    linear = torch.stack([zoom / 2, -turn, turn, zoom / 2])
    frequency = 2 * math.pi / sampler.spread(40, 600, 2)
    amplitude = (
        sampler.normal(2) * sampler.chance(0.7) * (0.12 * restless).minimum(0.15 / frequency)
    )
    velocity = moving * (camera * sampler.normal(2, shared=True) + own * sampler.normal(2))
    heading = sampler.uniform(0, 2 * math.pi)
    throw = size * sampler.uniform(0.05, 0.42) * torch.stack([heading.cos(), heading.sin()])
    return Moves(
        centre=sampler.uniform(-0.4, 0.4, 2) * size * thing * (1 - 0.25 * thrown),
        velocity=torch.where(thrown, throw, velocity),
        linear=linear + sampler.normal(4) * (restless / 400).clamp(max=0.04),
        amplitude=amplitude,
        frequency=frequency,
        phase=sampler.uniform(0, 2 * math.pi, 2),
    )


def random_masks(sampler: Sampler, x: Tensor, y: Tensor, thrown: Tensor) -> Tensor:
    """Blobs, balls, limbs, wires and fences: N x LAYERS x S x S."""
    size = x.shape[-1]

    def noise(cells: int) -> Tensor:
        coarse = torch.randn(sampler.count, LAYERS, cells, cells, device=sampler.device)
        return F.interpolate(coarse, (size, size), mode="bicubic")

    # Each shape is a rough distance in pixels, positive inside.
    broad, rough = noise(6), noise(24)
    radius = torch.where(thrown, sampler.spread(5, 18), sampler.spread(size / 50, size / 2.5))
    blob = radius - torch.hypot(x, y * sampler.spread(0.7, 1.4))
    ragged = blob + radius * (0.4 * broad + sampler.spread(0.01, 0.25) * rough)
    region = size * (0.2 + 0.15 * broad) - torch.hypot(x, y) + radius
    limb = (sampler.spread(1.5, 16) - (y + 8 * broad).abs()).minimum(radius + size / 10 - x.abs())
    wires = (sampler.spread(0.5, 5) - (noise(8).abs() * size / 10)).minimum(region)
    period = sampler.spread(10, 50)
    bars = period * (sampler.uniform(0.06, 0.25) - (x / period % 1 - 0.5).abs())
    kind = sampler.uniform(0, 1) * (1 - 0.4 * thrown)
    shape = ragged
    for above, other in ((0.45, blob), (0.6, limb), (0.82, wires), (0.95, bars.minimum(region))):
        shape = torch.where(kind > above, other, shape)
    overlay = sampler.layer == LAYERS - 1
    lettering = (2 * rough).minimum(size / 5 - x.abs()).minimum(radius / 3 + 4 - y.abs())
    shape = torch.where(overlay & sampler.chance(0.6), lettering, shape)
    present = torch.where(overlay, sampler.chance(0.2), sampler.chance(0.7) | thrown)
    alpha = (shape / sampler.spread(1, 2.5) + 0.5).clamp(0, 1) * present
    return alpha.maximum((sampler.layer == 0).float())


def generate(textures: Tensor, t: Tensor) -> Scenes:
    """Scenes from N x LAYERS x 3 x S x S textures, with the middle frame at times `t`."""
    count, size, device = len(textures), textures.shape[-1], textures.device
    sampler = Sampler(count, device)
    # Small things in front that cross many times their own size, as a ball does.
    thrown = sampler.chance(0.55, shared=True) & (sampler.layer >= 3) & (sampler.layer < LAYERS - 1)
    moves = random_moves(sampler, size, thrown)
    along = torch.arange(size, device=device) - (size - 1) / 2
    x, y = along.view(1, -1), along.view(-1, 1)

    # Some layers are flat, as in cartoons, titles and balls.
    flat = sampler.chance(0.1) | (sampler.chance(0.6) & (thrown | (sampler.layer == LAYERS - 1)))
    paint = sampler.uniform(-0.1, 1.1, 3).permute(1, 2, 0, 3, 4)
    shading = sampler.uniform(0, 0.25)[:, :, None] * ((textures * 3).round() - 1.5)
    textures = torch.where(flat[:, :, None], (paint + shading).clamp(0, 1), textures)
    layers = torch.cat([textures, random_masks(sampler, x, y, thrown)[:, :, None]], 2).flatten(0, 1)
    angle, step = sampler.uniform(0, 2 * math.pi), sampler.spread(0.7, 1.15) * 2 / size
    cos, sin = step * angle.cos(), step * angle.sin()

    def grid(u: Tensor, v: Tensor) -> Tensor:
        return torch.stack([cos * u - sin * v, sin * u + cos * v], -1).flatten(0, 1)

    # Motion blur: smear each layer along its own velocity, doubling the taps with each pass.
    shutter = sampler.chance(0.5, shared=True) * sampler.uniform(0, 0.25, shared=True)
    smear = grid(*(moves.velocity * shutter).clamp(-12, 12))
    still = torch.stack(torch.broadcast_tensors(x, y), -1) * (2 / size)
    for reach in (1 / 4, 1 / 8):
        taps = [
            F.grid_sample(layers, still + side * reach * smear, "bilinear", "reflection", False)
            for side in (-1, 1)
        ]
        layers = (taps[0] + taps[1]) / 2

    flicker = sampler.chance(0.3, shared=True) * sampler.normal() * 0.06
    grain = sampler.chance(0.6, shared=True) * sampler.spread(0.002, 0.015, shared=True)
    frames, flows = [], []
    for s, goals in ((-0.5, (0.5,)), (t - 0.5, (-0.5, 0.5)), (0.5, (-0.5,))):
        u, v = moves.to_layer(x, y, s)
        seen = F.grid_sample(layers, grid(u, v), "bicubic", "reflection", False)
        seen = seen.unflatten(0, (count, LAYERS))
        colour, alpha = seen[:, :, :3] * (1 + s * flicker)[:, :, None], seen[:, :, 3:].clamp(0, 1)
        u, v, solid = (F.avg_pool2d(each, FLOW_STRIDE) for each in (u, v, alpha[:, :, 0]))
        here = torch.stack(moves.to_screen(u, v, s), 2)
        motion = torch.cat([torch.stack(moves.to_screen(u, v, to), 2) - here for to in goals], 2)
        frame, flow = colour[:, 0], motion[:, 0]
        for layer in range(1, LAYERS):
            frame = torch.lerp(frame, colour[:, layer], alpha[:, layer])
            flow = torch.where(solid[:, layer, None] > 0.4, motion[:, layer], flow)
        # The middle frame is the answer, so it stays clean.
        if len(goals) == 1:
            frame = frame + grain * torch.randn_like(frame)
        frames.append(frame.clamp(0, 1))
        flows.append(flow / FLOW_STRIDE)
    return Scenes(torch.stack(frames, 1), torch.cat([flows[0], flows[2]]), flows[1])
