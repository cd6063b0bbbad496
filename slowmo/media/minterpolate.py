"""FFmpeg's block-matching interpolator, as a baseline to measure against."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from slowmo.frame import Frame
from slowmo.media.filters import Filter, with_last_twice
from slowmo.media.pixels import Converter, tag, to_av

BEST_SETTINGS = {"mi_mode": "mci", "mc_mode": "aobmc", "me_mode": "bidir", "vsbmc": "1"}
SMALLEST_SIDE = 32


def minterpolate(frames: Iterable[Frame], factor: int) -> Iterator[Frame]:
    """`factor` frames for each pair of evenly spaced frames, the first at the pair's start."""
    source = iter(frames)
    for first in islice(source, 1):
        form, size = first.form, (first.width, first.height)
        # The filter takes only 8-bit YUV, and FFmpeg's own conversion to that would darken it.
        working = replace(form, family="yuv", bits=8)
        into, back = Converter(working, *size), Converter(form, *size)
        interpolator = Filter("minterpolate", fps=str(factor), **BEST_SETTINGS)
        inputs = enumerate(with_last_twice(chain([first], source)))
        outputs = (out for pts, f in inputs for out in interpolator.feed(into(to_av(f)), pts))
        step = first.duration / factor
        for number, output in enumerate(outputs):
            tag(output, working)
            yield Frame(back.planes(output), form, first.time + number * step, step)
