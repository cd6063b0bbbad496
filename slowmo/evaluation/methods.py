"""The ways of predicting hidden frames: models, and the baselines they should beat."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise, repeat
from pathlib import Path

from slowmo.frame import Frame, cast
from slowmo.media.minterpolate import minterpolate
from slowmo.model.engine import Engine
from slowmo.render.options import Timing
from slowmo.render.shots import Analysis
from slowmo.render.stream import render

Method = Callable[[Iterator[Frame], Fraction, int], Iterator[Frame]]
"""From evenly spaced frames, their rate and a factor, to that many frames for each pair."""

BUILT_IN = "slowmo"


def _copy(frames: Iterator[Frame], rate: Fraction, factor: int) -> Iterator[Frame]:
    for frame in frames:
        yield from repeat(frame, factor)


def _blend(frames: Iterator[Frame], rate: Fraction, factor: int) -> Iterator[Frame]:
    for first, second in pairwise(frames):
        yield first
        planes = zip(first.planes, second.planes, strict=True)
        changes = [(start, end.astype("float32") - start) for start, end in planes]
        for step in range(1, factor):
            yield first.with_planes(
                cast(start + change * (step / factor), start.dtype) for start, change in changes
            )


def _minterpolate(frames: Iterator[Frame], rate: Fraction, factor: int) -> Iterator[Frame]:
    return minterpolate(frames, factor)


BASELINES: dict[str, Method] = {"copy": _copy, "blend": _blend, "minterpolate": _minterpolate}


def stream(engine: Engine, frames: Iterator[Frame], rate: Fraction, factor: int) -> Iterator[Frame]:
    """What `interpolate --factor` hands to its encoder."""
    return render(engine, frames, Timing(Fraction(factor)).schedule(rate), Analysis(rate))


def engines(
    files: Sequence[Path | None], qualities: Sequence[str], device: str, precision: str
) -> dict[str, Engine]:
    """Each model at each quality, by its name in the table. None is the built-in model."""
    found = {}
    for file in files:
        for quality in qualities:
            name = str(file or BUILT_IN) + (f" ({quality})" if len(qualities) > 1 else "")
            found[name] = Engine(file, quality, device, precision)
    return found
