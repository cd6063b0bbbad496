"""Draws the README's picture from the built-in sample: python docs/before_after.py"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import slowmo
from slowmo.job.sample import draw

first, second = (draw(seconds)[:, :400] for seconds in (8 / 24, 11 / 24))
panels = {
    "before: two frames, cross-faded": first // 2 + second // 2,
    "after: slowmo's frame between them": slowmo.Interpolator().between(first, second)[0],
}
image = Image.fromarray(np.hstack(list(panels.values())))
pen = ImageDraw.Draw(image)
for place, label in enumerate(panels):
    pen.text((400 * place + 10, 244), label, font_size=18, stroke_width=2, stroke_fill="black")
pen.line([(400, 0), (400, image.height)], "white", 2)
image.save(Path(__file__).with_suffix(".png"))
