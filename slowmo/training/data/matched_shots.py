"""Turning clips into shots for `adapt`: the very pictures that `interpolate` would work between."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import torch
from torch import Tensor

from slowmo.frame import Frame
from slowmo.media.clip import Clip
from slowmo.model.engine import Engine
from slowmo.model.network import Network
from slowmo.render.shots import Analysis, spans
from slowmo.training.data.crops import Shot
from slowmo.training.data.sources import Size, allot, as_bytes, excerpts, length_of

MOST_PIXELS = 100e6
"""Reading more would take longer, and a few minutes' training could not look at it."""
FRAME_COST = 625_000
"""A small frame counts as this many pixels."""
LARGEST_FRAME = 2_200_000
"""Of larger frames, too few would fit."""

EXCERPT_FRAMES = 20
UNEVENNESS = Fraction(1, 10)


def _even_runs(
    scout: Engine, frames: Iterable[Frame], rate: Fraction, size: Size
) -> Iterator[list[Tensor]]:
    """Evenly spaced pictures, without repeats, and ending at each cut, hold or dissolve."""
    run: list[Tensor] = []
    pace = Fraction(0)
    for span in spans(scout, frames, Analysis(rate)):
        run.append(as_bytes(span.frame, size))
        if span.pair is None:
            yield run
            run = []
        elif len(run) > 1 and abs(span.duration - pace) > UNEVENNESS * pace:
            yield run
            run = run[-1:]
        pace = span.duration


def view_zoom(network: Network, height: int, width: int) -> float:
    """The size of the network's view of such a frame, over the frame's."""
    return round(20 * network.view_size(height, width, "balanced")[0] / height) / 20


def common_zoom(network: Network, clips: Sequence[Clip]) -> float:
    """A zoom for `read_matched_shots` that shrinks the clips as little as memory allows."""
    sizes = [(clip.info.height, clip.info.width) for clip in clips]
    large = any(height * width > LARGEST_FRAME for height, width in sizes)
    return max(float(large), *(view_zoom(network, *size) for size in sizes))


def _size(network: Network, clip: Clip, zoom: float | None) -> Size:
    height, width = clip.info.height, clip.info.width
    if zoom is None:
        return network.view_size(height, width, "balanced")
    scale = view_zoom(network, height, width) / zoom
    return round(scale * height), round(scale * width)


def read_matched_shots(
    clips: Sequence[Clip],
    network: Network,
    device: torch.device | str,
    pixels: float = MOST_PIXELS,
    zoom: float | None = None,
) -> list[Shot]:
    """Shots from all over each clip, at the size of `network`'s view, or at that over `zoom`."""
    # Cuts are found by motion, which the built-in model finds fastest, whatever is being adapted.
    scout = Engine(None, "fast", str(device))
    sizes = [_size(network, clip, zoom) for clip in clips]
    costs = [max(height * width, FRAME_COST) for height, width in sizes]
    counts = allot(list(map(length_of, clips)), costs, pixels)
    return [
        Shot(torch.stack(run), len(run))
        for clip, size, count in zip(clips, sizes, counts, strict=True)
        for excerpt in excerpts(clip, count, EXCERPT_FRAMES)
        for run in _even_runs(scout, excerpt, clip.rate, size)
        if len(run) >= 3
    ]
