"""Running FFmpeg's video filters."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction

import av
import av.filter
import numpy as np
from av.filter.context import FilterContext

_PALETTE_PIXELS, _DRAWING_COLOURS = 60_000, 4096


def _add_source(graph: av.filter.Graph, frame: av.VideoFrame) -> FilterContext:
    """An input for frames like this one, with a time base of one second."""
    return graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base="1/1",
        colorspace=str(int(frame.colorspace)),
        range=str(int(frame.color_range)),
    )


class Filter:
    """One filter, which takes its size and pixel format from the first frame."""

    def __init__(self, name: str, **settings: str) -> None:
        self._name, self._settings = name, settings
        self._graph: av.filter.Graph | None = None

    def feed(self, frame: av.VideoFrame, pts: int = 0) -> Iterator[av.VideoFrame]:
        """The frames that are ready once this one has gone in. `pts` counts whole seconds."""
        if self._graph is None:
            graph = self._graph = av.filter.Graph()
            source, node = _add_source(graph, frame), graph.add(self._name, **self._settings)
            graph.link_nodes(source, node, graph.add("buffersink")).configure()
        frame.pts, frame.time_base = pts, Fraction(1)
        self._graph.vpush(frame)
        with suppress(av.BlockingIOError):
            while True:
                yield self._graph.vpull()


def with_last_twice[Item](items: Iterable[Item]) -> Iterator[Item]:
    """For filters that run one frame behind, and would otherwise drop the last."""
    last: list[Item] = []
    for item in items:
        last = [item]
        yield item
    yield from last


def palettised(frame: av.VideoFrame) -> av.VideoFrame:
    """A BGRA frame in 256 colours of its own."""
    step = max(1, int((frame.width * frame.height / _PALETTE_PIXELS) ** 0.5))
    if len(np.unique(frame.to_ndarray()[::step, ::step].copy().view("uint32"))) <= _DRAWING_COLOURS:
        step = 1  # A photograph's palette needs few of its pixels; in a drawing every line counts.
    graph = av.filter.Graph()
    split, palette = graph.add("split"), graph.add("palettegen")
    sample = graph.add("scale", f"ceil(iw/{step}):ceil(ih/{step}):flags=neighbor")
    # Ordered dither stays put from frame to frame, where error diffusion crawls.
    apply = graph.add("paletteuse", dither="bayer", bayer_scale="4")
    graph.link_nodes(_add_source(graph, frame), split, apply, graph.add("buffersink"))
    split.link_to(sample, 1)
    sample.link_to(palette)
    palette.link_to(apply, 0, 1)
    graph.configure()
    frame.pts, frame.time_base = 0, Fraction(1)
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()
