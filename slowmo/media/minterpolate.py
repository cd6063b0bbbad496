"""FFmpeg's block-matching interpolator, as a baseline to measure against."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice

import av
import av.filter

from slowmo.frame import Frame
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
        pictures = (into(to_av(frame)) for frame in _with_last_twice(chain([first], source)))
        step = first.duration / factor
        for number, picture in enumerate(_filtered(pictures, factor)):
            tag(picture, working)
            yield Frame(back.planes(picture), form, first.time + number * step, step)


def _with_last_twice(frames: Iterator[Frame]) -> Iterator[Frame]:
    """The filter runs a frame behind, and would otherwise drop the last pair."""
    for frame in frames:
        yield frame
    yield frame


def _filtered(pictures: Iterator[av.VideoFrame], factor: int) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    for number, picture in enumerate(pictures):
        if number == 0:
            interpolator = graph.add("minterpolate", fps=str(factor), **BEST_SETTINGS)
            size = picture.width, picture.height
            source = graph.add_buffer(None, *size, picture.format, time_base=Fraction(1))
            graph.link_nodes(source, interpolator, graph.add("buffersink")).configure()
        picture.pts, picture.time_base = number, Fraction(1)
        graph.vpush(picture)
        with suppress(av.BlockingIOError):
            while True:
                yield graph.vpull()
