"""Telling which fields of two neighbouring frames belong together, by weaving them every way.

Thin lines, text and grain look combed in every weave, so only differences between weaves count.
"""

from typing import Literal, NamedTuple

import av
import numpy as np

from slowmo.media.pixels import Converter

Verdict = Literal["unknown", "progressive", "tff", "bff"]
LEAST_HEIGHT = 16
CLEARLY = 1.3
"""The ratio from which one weave counts as more combed than another."""
_COLUMNS, _BLOCK = 360, 8
_NOISE = 0.1
"""In 8-bit levels."""


def luma(frame: av.VideoFrame, converter: Converter) -> np.ndarray:
    """Every row of some columns, in 8 bits and whole blocks."""
    plane = converter.planes(frame)[0]
    plane = plane[:, :: max(1, plane.shape[1] // _COLUMNS)]
    rows = (len(plane) - 2) // _BLOCK * _BLOCK + 2
    return (plane[:rows] >> (converter.form.bits - 8)).astype("uint8")


def weave(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    woven = top.copy()
    woven[1::2] = bottom[1::2]
    return woven


def _combing(picture: np.ndarray) -> np.ndarray:
    """By block, how far samples lie outside the range of those above and below them."""
    above, row, below = picture[:-2], picture[1:-1], picture[2:]
    outside = np.maximum(row, np.minimum(above, below)) - np.minimum(row, np.maximum(above, below))
    strips = outside.reshape(-1, _BLOCK, outside.shape[1]).sum(1, "uint16")
    return np.add.reduceat(strips, np.arange(0, strips.shape[1], _BLOCK), 1).ravel() / _BLOCK**2


class Weaves(NamedTuple):
    """How combed each weave of two frames' fields is."""

    first: float
    second: float
    later_top: float
    """The second frame's top field with the first's bottom field."""
    later_bottom: float

    @property
    def verdict(self) -> Verdict:
        """With the top field first, `later_top` spans one field's time and `later_bottom` three."""
        own, (near, far) = max(self.first, self.second), sorted(self[2:])
        if near > CLEARLY * own:
            return "progressive"
        # Doubled lines that scroll are lopsided too, but not combed as they stand.
        if far > CLEARLY * near and own > max(far / 20, 2 * _NOISE):
            return "tff" if self.later_top < self.later_bottom else "bff"
        return "unknown"

    @property
    def shares_a_picture(self) -> bool:
        """Whether fields fit better across the frames than within one, as in telecine."""
        return self.verdict in ("tff", "bff") and max(self[:2]) > CLEARLY * min(self[2:])


def compare(first: np.ndarray, second: np.ndarray) -> tuple[Weaves, Weaves]:
    """Of two results of `luma`: over the whole picture, and where the weaves differ."""
    pictures = (first, second, weave(second, first), weave(first, second))
    blocks = np.stack([_combing(picture) for picture in pictures]) + _NOISE
    weights = np.ptp(blocks, axis=0) + 1e-6
    return Weaves(*blocks.mean(1).tolist()), Weaves(*np.average(blocks, 1, weights).tolist())
