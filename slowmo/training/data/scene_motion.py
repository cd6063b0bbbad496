"""How the layers of a generated scene move, and the random values that they are made from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.training.data.crops import coin


class Sampler(NamedTuple):
    """Random values for `count` scenes, each N x 1 x 1 x 1 after any leading sizes in `many`."""

    scenes: int
    device: torch.device

    def _shape(self, many: tuple[int, ...]) -> tuple[int, ...]:
        return *many, self.scenes, 1, 1, 1

    def normal(self, *many: int) -> Tensor:
        return torch.randn(self._shape(many), device=self.device).clamp(-2.5, 2.5)

    def uniform(self, low: float, high: float, *many: int) -> Tensor:
        return torch.empty(self._shape(many), device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float, *many: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *many).exp()

    def chance(self, chance: float) -> Tensor:
        return coin(chance, *self._shape(()), device=self.device)

    def direction(self) -> Tensor:
        heading = self.uniform(0, 2 * math.pi)
        return torch.stack([heading.cos(), heading.sin()])


def rotated(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return cos * x - sin * y, sin * x + cos * y


class Moves(NamedTuple):
    """Two waves, a rotation, a linear map and a shift. Each step inverts exactly.

    Every value ends in N x layers x 1 x 1. Time `s` runs from -0.5 to 0.5; places are in pixels
    from the middle of the screen, or of the layer.
    """

    centre: Tensor
    velocity: Tensor
    angle: Tensor
    spin: Tensor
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
        u, v = rotated(u, v + self._wave(1, u, s), self.angle + s * self.spin)
        (a, b, c, d), shift = s * self.linear, self.centre + s * self.velocity
        return (1 + a) * u + b * v + shift[0], c * u + (1 + d) * v + shift[1]

    def to_layer(self, x: Tensor, y: Tensor, s: Tensor | float) -> tuple[Tensor, Tensor]:
        (a, b, c, d), shift = s * self.linear, self.centre + s * self.velocity
        x, y = x - shift[0], y - shift[1]
        determinant = (1 + a) * (1 + d) - b * c
        u, v = ((1 + d) * x - b * y) / determinant, ((1 + a) * y - c * x) / determinant
        u, v = rotated(u, v, -self.angle - s * self.spin)
        v = v - self._wave(1, u, s)
        return u - self._wave(0, v, s), v


def stacked(layers: Sequence[Moves]) -> Moves:
    return Moves(*(torch.cat(values, -3) for values in zip(*layers, strict=True)))


def random_moves(
    sampler: Sampler, centre: Tensor, velocity: Tensor, pace: Tensor, most_turn: float = 0.18
) -> Moves:
    """The greater its `pace`, in pixels, the more a layer also turns, zooms, shears and bends."""
    spin, zoom = sampler.normal(2) * (pace / 100).clamp(max=most_turn)
    shear = sampler.normal(4) * (pace / 400).clamp(max=0.04)
    frequency = 2 * math.pi / sampler.log_uniform(40, 600, 2)
    return Moves(
        centre,
        velocity,
        sampler.uniform(0, 2 * math.pi),
        spin,
        shear + torch.stack([zoom / 2, 0 * zoom, 0 * zoom, zoom / 2]),
        sampler.normal(2) * sampler.chance(0.7) * (0.12 * pace).minimum(0.15 / frequency),
        frequency,
        sampler.uniform(0, 2 * math.pi, 2),
    )


def jointed(sampler: Sampler, parent: Moves, reach: Tensor, bend: float) -> Moves:
    """Swinging about a joint that lies `reach` along the parent's first axis."""
    start, end = (torch.stack(parent.to_screen(reach, 0 * reach, s)) for s in (-0.5, 0.5))
    moves = random_moves(sampler, (start + end) / 2, end - start, reach / 4)
    return moves._replace(
        angle=parent.angle + bend * sampler.normal(),
        spin=parent.spin + sampler.normal() * sampler.log_uniform(0.12, 0.55),
    )
