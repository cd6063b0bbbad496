"""Small pictures for a page."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


def png(rgb: np.ndarray) -> bytes:
    return _encoded(Image.fromarray(rgb))


def marked_thumbnail(rgb: np.ndarray, box: Box, longest_side: int) -> bytes:
    """The whole picture, shrunk, with `box` outlined; as a PNG file."""
    image = Image.fromarray(rgb)
    line = max(2, round(2 * max(image.size) / longest_side))
    ImageDraw.Draw(image).rectangle(box, outline="yellow", width=line)
    image.thumbnail((longest_side, longest_side))
    return _encoded(image)


def _encoded(image: Image.Image) -> bytes:
    file = BytesIO()
    image.save(file, "png")
    return file.getvalue()
