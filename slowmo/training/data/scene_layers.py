"""What generated scenes show. A shape is a rough distance in pixels, positive inside."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.training.data.scene_motion import Moves, Sampler, jointed, random_moves


class Layer(NamedTuple):
    picture: Tensor
    """N x 4 x S x S: colour and opacity."""
    moves: Moves
    thin: Tensor
    """N x 1 x 1 x 1: whether it is fast, and too small for a coarse grid."""


def hashed(column: Tensor, row: Tensor, seed: Tensor) -> Tensor:
    """A value from 0 to 1 for each cell of a grid whose spacing differs between scenes."""
    return (437.585 * torch.sin(12.9898 * column + 78.233 * row + seed)).frac().abs()


class Painter:
    """Makes the layers of N scenes. Those of one scene share its camera, pace and style."""

    def __init__(self, sampler: Sampler, size: int, panning: float) -> None:
        """`panning` is the share of scenes whose camera moves."""
        self.sampler, self.size = sampler, size
        along = torch.arange(size, device=sampler.device) - (size - 1) / 2
        self.x, self.y = along.view(1, -1), along.view(-1, 1)
        self.pace = sampler.log_uniform(1.5, size / 3.5)
        self.camera_pace = sampler.chance(panning) * self.pace * sampler.log_uniform(0.25, 1)
        self.camera = self.camera_pace * sampler.normal(2)
        self.cartoon = sampler.chance(0.1)
        self.never = sampler.chance(0)

    def _noise(self, cells: int) -> Tensor:
        coarse = torch.randn(self.sampler.scenes, 1, cells, cells, device=self.sampler.device)
        return F.interpolate(coarse, (self.size, self.size), mode="bicubic")

    def _place(self, reach: float) -> Tensor:
        return self.sampler.uniform(-reach, reach, 2) * self.size

    def _colour(self) -> Tensor:
        sampler = self.sampler
        colour = sampler.uniform(0, 1, 3)[:, :, 0].transpose(0, 1)
        return colour.lerp(sampler.uniform(-0.2, 1.2), sampler.uniform(-0.5, 1).clamp(min=0))

    def _surface(self, texture: Tensor, plain: float) -> Tensor:
        """The texture; or one colour, shaded smoothly or, in a cartoon, in flat steps."""
        relief = texture - texture.mean((2, 3), keepdim=True)
        steps = (4 * F.avg_pool2d(relief.mean(1, keepdim=True), 5, 1, 2)).round() / 4
        shading = torch.where(self.cartoon, steps, relief) * self.sampler.uniform(0, 0.7)
        painted = (self._colour() + shading).clamp(0, 1)
        return torch.where(self.cartoon | self.sampler.chance(plain), painted, texture)

    def _cut_out(self, surface: Tensor, shape: Tensor, opacity: Tensor) -> Tensor:
        ink = self.cartoon * (self.sampler.uniform(1, 3) - shape).clamp(0, 1)
        alpha = (shape / self.sampler.log_uniform(1, 2.5) + 0.5).clamp(0, 1) * opacity
        return torch.cat([surface * (1 - 0.9 * ink), alpha], 1)

    def _repeating(self, texture: Tensor, period: Tensor) -> Tensor:
        """Stripes, or a piece of the texture mirrored over and over."""
        across, down = ((axis / period % 1 - 0.5).abs() * period for axis in (self.x, self.y))
        grid = torch.stack(torch.broadcast_tensors(across, down), -1)[:, 0] * (2 / self.size)
        tiles = F.grid_sample(texture, grid, "bilinear", "reflection", False)
        stripe = (across - period * self.sampler.uniform(0.12, 0.38) + 0.5).clamp(0, 1)
        stripes = torch.lerp(self._colour(), self._colour(), stripe).clamp(0, 1)
        return torch.where(self.sampler.chance(0.5), stripes, tiles)

    def background(self, texture: Tensor) -> Layer:
        sampler = self.sampler
        # With no edge in sight, only the nearest repeat can be told from the others.
        period = sampler.log_uniform(12, 96).maximum(3.5 * self.camera.norm(dim=0))
        surface = self._surface(texture, 0.05)
        surface = torch.where(sampler.chance(0.12), self._repeating(texture, period), surface)
        moves = random_moves(sampler, self._place(0), self.camera, self.camera_pace, 0.06)
        return Layer(F.pad(surface, (0, 0, 0, 0, 0, 1), value=1), moves, self.never)

    def thing(self, texture: Tensor) -> Layer:
        """A blob, wires, a fence, or a patch of a repeating pattern."""
        sampler, size, x, y = self.sampler, self.size, self.x, self.y
        broad, radius = self._noise(6), sampler.log_uniform(size / 30, size / 2.5)
        blob = radius - torch.hypot(x, y * sampler.log_uniform(0.7, 1.4))
        ragged = blob + radius * (0.4 * broad + sampler.log_uniform(0.01, 0.25) * self._noise(24))
        region = size * (0.2 + 0.1 * broad) - torch.hypot(x, y) + radius / 2
        wires = sampler.log_uniform(0.5, 5) - self._noise(8).abs() * size / 10
        period = sampler.log_uniform(8, 50)
        bars = period * (sampler.uniform(0.06, 0.25) - (x / period % 1 - 0.5).abs())
        kind, shape = sampler.uniform(0, 1), ragged
        others = (0.5, blob), (0.6, wires.minimum(region)), (0.78, bars.minimum(region))
        for above, other in (*others, (0.88, region)):
            shape = torch.where(kind > above, other, shape)
        surface = self._surface(texture, 0.15)
        surface = torch.where(kind > 0.88, self._repeating(texture, period), surface)
        # Fences and walls mostly move with the camera, which then tells their repeats apart.
        fixed = (kind > 0.78) & sampler.chance(0.7)
        own = ~fixed * self.pace * sampler.log_uniform(0.25, 1.2)
        velocity = self.camera + own * sampler.normal(2)
        moves = random_moves(sampler, self._place(0.4), velocity, own + self.camera_pace)
        return Layer(self._cut_out(surface, shape, sampler.chance(0.7)), moves, self.never)

    def _rod(self, length: Tensor, first_radius: Tensor, last_radius: Tensor) -> Tensor:
        along = (self.x / length).clamp(0, 1)
        radius = torch.lerp(first_radius, last_radius, along)
        return radius - torch.hypot(self.x - along * length, self.y)

    def figure(self, clothes: Tensor, skin: Tensor, chance: float) -> list[Layer]:
        """A body that swings a limb, which ends in a forearm, a bat or a racket."""
        sampler, x, y = self.sampler, self.x, self.y
        present = sampler.chance(chance)
        length = sampler.log_uniform(14, 70).clamp(max=0.3 * self.size)
        girth = length * sampler.uniform(0.1, 0.24)
        own = sampler.log_uniform(1, 12)
        body = random_moves(sampler, self._place(0.25), self.camera + own * sampler.normal(2), own)
        torso = 0.5 * length * (1 + 0.25 * self._noise(10)) - torch.hypot(0.55 * x, y)
        upper = jointed(sampler, body, 0.6 * length, bend=1.2)
        lower = jointed(sampler, upper, length, bend=0.6)

        reach, shaft = length * sampler.uniform(0.9, 1.5), sampler.log_uniform(0.6, 2)
        head = 0.2 * reach - torch.hypot(0.75 * (x - 0.73 * reach), y)
        racket = self._rod(0.47 * reach, shaft, shaft).maximum(shaft - head.abs())
        bat = self._rod(reach, shaft, shaft * sampler.log_uniform(1, 3))
        forearm = self._rod(length, 0.8 * girth, 0.55 * girth)
        kind = sampler.uniform(0, 1)
        end = torch.where(kind < 0.45, forearm, torch.where(kind < 0.72, bat, racket))
        strings = (kind >= 0.72) * (head > 0) * (end < 0.5) * sampler.uniform(0, 0.6)
        skin = self._surface(skin, 0.6)
        held = torch.where(kind < 0.45, skin, self._surface(clothes, 0.8))
        last = self._cut_out(held, end, present)
        last = torch.cat([last[:, :3], last[:, 3:].maximum(strings * present)], 1)
        arm = self._cut_out(skin, self._rod(length, girth, 0.8 * girth), present)
        return [
            Layer(self._cut_out(self._surface(clothes, 0.3), torso, present), body, self.never),
            Layer(arm, upper, girth < 5),
            Layer(last, lower, (kind >= 0.45) | (girth < 7)),
        ]

    def _flakes(self, radius: Tensor) -> Tensor:
        sampler = self.sampler
        period = radius * sampler.log_uniform(5, 14)
        across, down = self.x / period, self.y / period
        cell = across.floor(), down.floor()
        left, top, bulk = hashed(*cell, sampler.uniform(0, 99, 3))
        away = torch.hypot(across % 1 - 0.25 - left / 2, down % 1 - 0.25 - top / 2) * period
        return torch.where(bulk > 0.4, radius * (0.4 + 0.6 * bulk) - away, -9)

    def small_things(self, texture: Tensor, chance: float) -> list[Layer]:
        """Balls that cross many times their own size, or else flakes at two depths.

        Taught on lone balls alone, a matcher leaps between things that merely look the same.
        """
        sampler, layers = self.sampler, []
        present, flock = sampler.chance(chance), sampler.chance(0.35)
        flake, flake_radius = self._surface(texture, 0.9), sampler.log_uniform(1.2, 9)
        wind = sampler.normal(2)
        for _ in range(2):
            ball = sampler.log_uniform(2.5, 16) - torch.hypot(self.x, self.y)
            shape = torch.where(flock, self._flakes(flake_radius), ball)
            surface = torch.where(flock, flake, self._surface(texture, 0.7))
            throw = sampler.uniform(0, 1).sqrt() * min(110, 0.65 * self.size) * sampler.direction()
            drift = (2 + flake_radius / 2) * (wind + 0.7 * sampler.normal(2))
            velocity = torch.where(flock, self.camera + drift, throw)
            moves = random_moves(sampler, self._place(0.25), velocity, 4 + 16 * flock, 0.04)
            opacity = present & (flock | sampler.chance(0.75))
            layers.append(Layer(self._cut_out(surface, shape, opacity), moves, ~flock))
        return layers

    def caption(self, chance: float) -> Layer:
        """Lines of letter-like strokes: plain, outlined or translucent, and still or rolling."""
        sampler = self.sampler
        height = sampler.log_uniform(7, 26)
        across, down = self.x / (0.75 * height), self.y / (1.6 * height)
        x, y = (across % 1 - 0.5) * 0.75 * height, (down % 1 - 0.5) * 1.6 * height
        half_width, half_height = 0.24 * height, 0.5 * height
        beside, beyond = (x.abs() - half_width).relu(), (y.abs() - half_height).relu()
        strokes = [torch.hypot(x - side * half_width, beyond) for side in (-1, 1)]
        strokes += [torch.hypot(beside, y - side * half_height) for side in (-1, 0, 1)]
        strokes.append(torch.hypot(0.9 * x - 0.43 * y, beyond))
        drawn = hashed(across.floor(), down.floor(), sampler.uniform(0, 99, len(strokes))) < 0.42
        away = torch.stack(strokes).where(drawn, 9).amin(0)
        rolling = sampler.chance(0.2)
        inside = down.floor().sub(-0.5).abs() < torch.where(rolling, 99, 1)
        inside = inside & (across.floor().abs() * 0.75 * height < self.size * 0.42)
        letter = height * sampler.uniform(0.04, 0.1) - away
        outline = sampler.chance(0.5) * sampler.uniform(0.7, 2)
        colour = torch.where(sampler.chance(0.6), 1, self._colour().clamp(0, 1))
        colour = colour * torch.where(outline > 0, (letter + 0.5).clamp(0, 1), 1)
        opacity = sampler.chance(chance) * sampler.uniform(0.35, 2.5).clamp(max=1)
        alpha = (letter + outline + 0.5).clamp(0, 1) * inside * opacity
        velocity = rolling * torch.stack([0 * height, 0.3 * height * sampler.normal()])
        moves = random_moves(sampler, self._place(0.3), velocity, 0 * height)
        return Layer(torch.cat([colour, alpha], 1), moves._replace(angle=0 * height), self.never)
