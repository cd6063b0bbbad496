"""Running one of FFmpeg's video filters on a stream of frames."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
import av.filter


class Filter:
    """Takes its size and pixel format from the first frame. Stamps count whole seconds."""

    def __init__(self, name: str, **settings: str) -> None:
        self._name, self._settings = name, settings
        self._graph: av.filter.Graph | None = None

    def _build(self, frame: av.VideoFrame) -> av.filter.Graph:
        graph = av.filter.Graph()
        source = graph.add(
            "buffer",
            video_size=f"{frame.width}x{frame.height}",
            pix_fmt=frame.format.name,
            time_base="1/1",
            colorspace=str(int(frame.colorspace)),
            range=str(int(frame.color_range)),
        )
        step = graph.add(self._name, **self._settings)
        graph.link_nodes(source, step, graph.add("buffersink")).configure()
        return graph

    def feed(self, frame: av.VideoFrame, stamp: int = 0) -> Iterator[av.VideoFrame]:
        """The frames that are ready once this one has gone in."""
        self._graph = self._graph or self._build(frame)
        frame.pts, frame.time_base = stamp, Fraction(1)
        self._graph.vpush(frame)
        with suppress(av.BlockingIOError):
            while True:
                yield self._graph.vpull()
