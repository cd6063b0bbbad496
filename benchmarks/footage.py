"""The frames that are timed: real footage resized, or the built-in scene, as 8-bit 4:2:0."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from slowmo.frame import Frame, PixelFormat
from slowmo.job.sample import draw

Size = tuple[int, int]
"""Width, then height."""

RATE = Fraction(30)
BT709, BT601 = 1, 6
_DRAWN_SECONDS_PER_FRAME = 1 / 60


def frames(footage: Path | None, size: Size, count: int) -> Iterator[Frame]:
    pictures = _drawn(size, count) if footage is None else _resized(footage, size, count)
    for number, frame in enumerate(pictures):
        yield frame.at(number / RATE, 1 / RATE)


def _drawn(size: Size, count: int) -> Iterator[Frame]:
    """Needs no av, which a machine for timing only the model may lack."""
    form = PixelFormat("yuv", subsampling=(2, 2), matrix=BT601)
    for number in range(count):
        scene = Image.fromarray(draw(number * _DRAWN_SECONDS_PER_FRAME)).convert("YCbCr")
        luma, *chroma = scene.resize(size, Image.Resampling.BICUBIC).split()
        yield Frame(tuple(map(np.array, (luma, *(plane.reduce(2) for plane in chroma)))), form)


def _resized(footage: Path, size: Size, count: int) -> Iterator[Frame]:
    from slowmo.media.inputs import open_clip
    from slowmo.media.pixels import Converter, to_av

    form = PixelFormat("yuv", subsampling=(2, 2), full_range=False, matrix=BT709)
    converter = Converter(form, *size)
    with open_clip(footage) as clip:
        if (clip.duration or 0) * clip.rate < count:
            raise SystemExit(f"{footage} has fewer than {count} frames: give a longer clip.")
        for frame in islice(clip, count):
            yield Frame(converter.planes(to_av(frame)), form)
