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

MOST_PIXELS, MOST_FRAMES = 150e6, 240
"""Reading more would take longer, and a few minutes' training could not look at it."""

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


def read_matched_shots(
    clips: Sequence[Clip], network: Network, device: torch.device | str, pixels: float = MOST_PIXELS
) -> list[Shot]:
    """Shots at the size at which `network` analyses them, from all over each clip."""
    # Cuts are found by motion, which the built-in model finds fastest, whatever is being adapted.
    scout = Engine(None, "fast", str(device))
    sizes = [network.view_size(c.info.height, c.info.width, "balanced") for c in clips]
    costs = [max(height * width, MOST_PIXELS // MOST_FRAMES) for height, width in sizes]
    counts = allot(list(map(length_of, clips)), costs, pixels)
    return [
        Shot(torch.stack(run), len(run))
        for clip, size, count in zip(clips, sizes, counts, strict=True)
        for excerpt in excerpts(clip, count, EXCERPT_FRAMES)
        for run in _even_runs(scout, excerpt, clip.rate, size)
        if len(run) >= 3
    ]
