"""Telling which fields of two neighbouring frames belong together, by weaving them every way.

Thin lines, text and grain look combed in every weave, so only differences between weaves count.
"""

from functools import reduce
from typing import Literal, NamedTuple

import av
import numpy as np

from slowmo.media.pixels import Converter

Verdict = Literal["unknown", "progressive", "tff", "bff"]
LEAST_HEIGHT = 18
CLEARLY = 1.3
"""The ratio from which one weave counts as more combed than another."""
_FAR_MORE = 3
_COLUMNS, _BLOCK, _MARGIN = 360, 8, 4
_NOISE = 0.05
"""In 8-bit levels."""


def luma(frame: av.VideoFrame, converter: Converter, first_row: int = 0) -> np.ndarray:
    """Every row of some columns, in 8 bits and whole blocks."""
    plane = converter.planes(frame)[0]
    plane = plane[first_row:, :: max(1, plane.shape[1] // _COLUMNS)]
    rows = len(plane) // _BLOCK * _BLOCK
    return (plane[:rows] >> (converter.form.bits - 8)).astype("uint8")


def weave(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    woven = top.copy()
    woven[1::2] = bottom[1::2]
    return woven


def _combing(picture: np.ndarray, step: int = 1) -> np.ndarray:
    """By block, the depth of zigzags through rows `step` apart. One thin line is not a zigzag."""

    def neighbours(rows: np.ndarray) -> tuple[np.ndarray, ...]:
        return rows[: -2 * step], rows[step:-step], rows[2 * step :]

    margin = _MARGIN - 2 * step
    above, row, below = neighbours(picture[margin : len(picture) - margin])
    outside = np.maximum(row, np.minimum(above, below)) - np.minimum(row, np.maximum(above, below))
    zigzags = reduce(np.minimum, neighbours(outside))
    strips = zigzags.reshape(-1, _BLOCK, zigzags.shape[1]).sum(1, "uint16")
    return np.add.reduceat(strips, np.arange(0, strips.shape[1], _BLOCK), 1).ravel() / _BLOCK**2


class Weaves(NamedTuple):
    """How combed each weave of two frames' fields is."""

    first: float
    second: float
    later_top: float
    """The second frame's top field with the first's bottom field."""
    later_bottom: float
    fields: float
    """The same measure within each field, where it can only be detail."""

    @property
    def verdict(self) -> Verdict:
        """With the top field first, `later_top` spans one field's time and `later_bottom` three."""
        own, (near, far) = max(self[:2]), sorted(self[2:4])
        lopsided = far > CLEARLY * near
        # Compression smooths a frame's own combing, so that alone proves little.
        if near > (_FAR_MORE if lopsided else CLEARLY) * own:
            return "progressive"
        # Text and doubled lines can be lopsided too as they scroll, but aren't combed at rest.
        if lopsided and own > max(far / 20, 2 * self.fields):
            return "tff" if self.later_top < self.later_bottom else "bff"
        return "unknown"

    @property
    def shares_a_picture(self) -> bool:
        """Whether fields fit better across the frames than within one, as in telecine."""
        near, far = sorted(self[2:4])
        return self.verdict in ("tff", "bff") and max(self[:2]) > near + 0.4 * (far - near)


def compare(first: np.ndarray, second: np.ndarray) -> tuple[Weaves, Weaves]:
    """Of two results of `luma`: over the whole picture, and where the weaves differ."""
    pictures = (first, second, weave(second, first), weave(first, second))
    blocks = np.stack([*map(_combing, pictures), _combing(first, 2)]) + _NOISE
    weights = np.ptp(blocks[:4], axis=0) + 1e-6
    return Weaves(*blocks.mean(1).tolist()), Weaves(*np.average(blocks, 1, weights).tolist())
