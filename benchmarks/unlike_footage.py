"""Drawn clips of kinds that the built-in model never trained on, exact at any moment."""

from collections.abc import Callable, Iterator

import numpy as np

HEIGHT, WIDTH, FRAMES = 192, 256, 193
Y, X = np.mgrid[:HEIGHT, :WIDTH].astype("float32")


def _fluorescence(random: np.random.Generator) -> Iterator[np.ndarray]:
    """Dim particles on winding tracks, seen through each other and through shot noise."""
    count = 70
    home = random.uniform((0, 0), (WIDTH, HEIGHT), (count, 2))
    pace, phase = random.uniform(0.02, 0.06, (count, 2)), random.uniform(0, 7, (count, 2))
    radius, photons = random.uniform(1.5, 4, (count, 1)), random.uniform(40, 160, count)
    for frame in range(FRAMES):
        x, y = (home + 40 * np.sin(pace * frame + phase)).T
        across = np.exp(-0.5 * ((X[0] - x[:, None]) / radius) ** 2)
        down = np.exp(-0.5 * ((Y[:, 0] - y[:, None]) / radius) ** 2)
        light = random.poisson(6 + (down.T * photons) @ across) / 200
        yield light[..., None] * (0.25, 1, 0.35)


def _wireframe(random: np.random.Generator) -> Iterator[np.ndarray]:
    """A turning cage of thin dark lines on white, as in a CAD viewer."""
    corners = random.normal(size=(12, 3))
    corners *= 90 / np.linalg.norm(corners, axis=1, keepdims=True)
    nearest = np.linalg.norm(corners[:, None] - corners, axis=2).argsort(1)[:, 1:4]
    edges = {tuple(sorted((a, b))) for a, others in enumerate(nearest) for b in others}
    for frame in range(FRAMES):
        cos, sin = np.cos(0.03 * frame), np.sin(0.03 * frame)
        x, z = corners[:, 0] * cos + corners[:, 2] * sin, corners[:, 2] * cos - corners[:, 0] * sin
        x, y = 1.3 * x + WIDTH / 2, 0.9 * corners[:, 1] + 0.4 * z + HEIGHT / 2
        ink = np.zeros_like(X)
        for a, b in edges:
            dx, dy, px, py = x[b] - x[a], y[b] - y[a], X - x[a], Y - y[a]
            along = ((px * dx + py * dy) / (dx * dx + dy * dy + 1e-6)).clip(0, 1)
            ink = np.maximum(ink, (1.5 - np.hypot(px - along * dx, py - along * dy)).clip(0, 1))
        yield 1 - ink[..., None] * (0.95, 0.9, 0.6)


def _ripples(random: np.random.Generator) -> Iterator[np.ndarray]:
    """Waves from three sources that pass through each other, in false colour."""
    sources = random.uniform((0, 0), (WIDTH, HEIGHT), (3, 2))
    lengths = random.uniform(28, 50, 3)
    for frame in range(FRAMES):
        height = sum(
            np.sin(2 * np.pi * (np.hypot(X - x, Y - y) - 1.5 * frame) / length)
            for (x, y), length in zip(sources, lengths, strict=True)
        )
        yield 0.5 + 0.5 * np.sin(height[..., None] * 0.5 + np.array([0, 1.5, 3]))


CLIPS: dict[str, Callable[[np.random.Generator], Iterator[np.ndarray]]] = {
    "fluorescence": _fluorescence,
    "wireframe": _wireframe,
    "ripples": _ripples,
}


def drawn(name: str, seed: int) -> np.ndarray:
    """T x H x W x 3 uint8."""
    frames = CLIPS[name](np.random.default_rng(seed))
    return np.stack([(255 * frame.clip(0, 1)).round().astype("uint8") for frame in frames])
