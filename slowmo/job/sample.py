"""The built-in sample: a scene drawn from formulas, so that it is exact at any moment."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from slowmo.frame import Frame, PixelFormat, cast
from slowmo.media.clip import Clip, StreamInfo
from slowmo.timeline import ZERO

WIDTH, HEIGHT = 480, 272
_Colour = tuple[float, float, float]


def _paint(canvas: np.ndarray, depth: np.ndarray, colour: _Colour | np.ndarray) -> None:
    """Cover the canvas where `depth`, in pixels inside a shape, is positive, with a soft edge."""
    canvas += (np.asarray(colour, "float32") - canvas) * (depth + 0.5).clip(0, 1)[..., None]


def _shaded(colour: _Colour, shade: np.ndarray) -> np.ndarray:
    return np.asarray(colour, "float32") * shade[..., None]


def _grain(x: np.ndarray, y: np.ndarray, scale: float) -> np.ndarray:
    """A texture from -1 to 1 that doesn't visibly repeat."""
    u, v = x / scale, y / scale
    coarse = np.sin(u + 1.7 * np.sin(0.71 * v)) * np.sin(1.13 * v + 1.9 * np.sin(0.43 * u))
    return np.asarray(0.65 * coarse + 0.35 * np.sin(2.3 * u + 3.1 * v + 4 * coarse))


def draw(seconds: float) -> np.ndarray:
    """The scene as H x W x 3 uint8: hills in parallax, a windmill and a bouncing ball."""
    y, x = np.mgrid[:HEIGHT, :WIDTH].astype("float32")
    clouds = _grain(x + 25 * seconds, 2.5 * y, 38).clip(0, 1)
    canvas = _shaded((0.42, 0.62, 0.92), 0.85 + y / 900) + _shaded((0.45, 0.3, 0.1), clouds)
    layers = ((50, 125, (0.42, 0.47, 0.6)), (110, 170, (0.25, 0.5, 0.28)))
    for speed, top, colour in (*layers, (210, 222, (0.5, 0.58, 0.22))):
        along = x + speed * seconds
        ridge = top + (np.sin(along / 61 + top) + 0.4 * np.sin(along / 23)) * 2200 / top
        _paint(canvas, y - ridge, _shaded(colour, 1 + 0.22 * _grain(along, y, top / 40)))
        if speed == 110:
            _draw_windmill(canvas, along - 390, y - 105, seconds)
    across = x - (70 + 330 * seconds)
    down = y - (205 - 150 * (1 - (2.2 * seconds - 1) ** 2))
    radius, angle = np.hypot(across, down), np.arctan2(down, across) - 3.5 * seconds
    stripes = (np.sin(3 * angle) * radius / 3 + 0.5).clip(0, 1)
    ball = _shaded((0.88, 0.16, 0.13), stripes) + _shaded((0.98, 0.95, 0.88), 1 - stripes)
    _paint(canvas, 30 - radius, ball * (1 - np.hypot(across + 9, down + 9) / 110)[..., None])
    return cast(canvas * 255, np.dtype("uint8"))


def _draw_windmill(canvas: np.ndarray, x: np.ndarray, y: np.ndarray, seconds: float) -> None:
    tower = np.minimum(7 + y / 9 - np.abs(x), np.minimum(y, 95 - y))
    _paint(canvas, tower, _shaded((0.55, 0.36, 0.24), 1 + 0.2 * _grain(x, y, 2.5)))
    for angle in (1.6 * seconds, 1.6 * seconds + math.pi / 2):
        along = x * math.cos(angle) + y * math.sin(angle)
        across = y * math.cos(angle) - x * math.sin(angle)
        sail = np.minimum(3 + np.abs(along) / 9 - np.abs(across), 62 - np.abs(along))
        _paint(canvas, sail, _shaded((0.93, 0.88, 0.76), 1 + 0.1 * _grain(along, across, 3)))


class Sample(Clip):
    """One second of the scene."""

    def __init__(self, rate: Fraction = Fraction(24)) -> None:
        self.name, self.rate, self.duration = "the built-in sample", rate, Fraction(1)
        self.info = StreamInfo(WIDTH, HEIGHT, PixelFormat())

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        for number in range(max(0, math.floor(start * self.rate)), math.ceil(self.rate)):
            time = number / self.rate
            yield Frame.from_array(draw(float(time)), time, 1 / self.rate)
