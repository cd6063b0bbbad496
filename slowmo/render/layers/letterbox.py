"""Finding the picture inside black bars."""

import numpy as np

from slowmo.frame import Frame
from slowmo.render.view import Box

_BLACK, _LIT = 8 / 255, 14 / 255
"""Above black: the most that compression leaves in a bar, and the least that is picture."""
_THINNEST = 4
_PLAIN_EDGE, _MIRRORED_EDGE = 0.7, 0.1
"""How much of the picture's first line must be lit: less if an equal bar lies opposite."""


def _bar(lines: list[np.ndarray], black: float, peak: float) -> tuple[int, float]:
    """How many lines are black from the top, and how much of the picture's first lines is lit."""
    if max(plane[0].max() for plane in lines) > black + _BLACK * peak:
        return 0, 0.0
    level = np.max([plane[: 2 * len(plane) // 5, ::4] for plane in lines], 0)
    lit = (level > black + _LIT * peak).mean(1)
    # The picture's edge rings into the bar, so the bar ends where the most lines light up.
    first = int(np.argmax(lit > 0.02))
    edge = lit[first : first + 4]
    return first + int(np.argmax(edge >= edge.max() / 2)), float(edge.max())


def picture_box(frame: Frame) -> Box:
    """All but the bars, on whole chroma samples."""
    form, bounds = frame.form, []
    if form.peak is None or form.alpha or min(frame.height, frame.width) < 32:
        return Box(0, frame.height, 0, frame.width)
    planes = frame.planes[: 3 if form.family == "rgb" else 1]
    black = 0 if form.full_range else 2 ** (form.bits - 4)
    for lines, step in zip((planes, [p.T for p in planes]), form.subsampling[::-1], strict=True):
        ends = [_bar([plane[::way] for plane in lines], black, form.peak) for way in (1, -1)]
        least = _MIRRORED_EDGE if abs(ends[0][0] - ends[1][0]) <= 2 else _PLAIN_EDGE
        start, stop = (n if n >= _THINNEST and lit > least else 0 for n, lit in ends)
        size = len(lines[0])
        bounds += [start + -start % step, (size - stop) // step * step if stop else size]
    return Box(*bounds)
