"""Interlaced frames as one whole picture for each field."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import av

Timed = tuple[av.VideoFrame, Fraction, Fraction]
"""A decoded frame, its time and its end."""


def _pulled(graph: av.filter.Graph) -> Iterator[av.VideoFrame]:
    while True:
        try:
            yield graph.vpull()
        except (av.BlockingIOError, av.EOFError):
            return


def split_fields(frames: Iterable[Timed], field_rate: Fraction) -> Iterator[Timed]:
    """Progressive frames among the interlaced ones pass through as they are."""
    graph: av.filter.Graph | None = None
    waiting: dict[int, tuple[bool, Fraction, Fraction]] = {}

    def finished(graph: av.filter.Graph) -> Iterator[Timed]:
        for picture in _pulled(graph):
            # The filter doubles our frame numbers, and gives second fields the odd ones.
            number, is_second = divmod(picture.pts or 0, 2)
            waiting.pop(number - 1, None)
            interlaced, time, end = waiting[number]
            middle = time + min(1 / field_rate, (end - time) / 2)
            if is_second:
                yield picture, middle, end
            else:
                yield picture, time, middle if interlaced else end

    held: av.VideoFrame | None = None
    for number, (frame, time, end) in enumerate(frames):
        if graph is None:
            graph = av.filter.Graph()
            source = graph.add(
                "buffer",
                video_size=f"{frame.width}x{frame.height}",
                pix_fmt=frame.format.name,
                time_base="1/1",
                colorspace=str(int(frame.colorspace)),
                range=str(int(frame.color_range)),
            )
            deinterlace = graph.add("bwdif", mode="send_field", deint="interlaced")
            graph.link_nodes(source, deinterlace, graph.add("buffersink")).configure()
        waiting[number] = (frame.interlaced_frame, time, end)
        frame.pts, frame.time_base, held = number, Fraction(1), frame
        graph.vpush(frame)
        yield from finished(graph)
    if graph is not None and held is not None:
        # The filter runs one frame behind, so a repeat pushes the last one out.
        held.pts = number + 1
        graph.vpush(held)
        yield from finished(graph)
