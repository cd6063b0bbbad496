"""A before-and-after video of the main job on the built-in sample."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from slowmo.frame import Frame
from slowmo.job.interpolate import run_jobs
from slowmo.job.sample import Sample
from slowmo.media.inputs import open_clip
from slowmo.media.write.destination import Destination
from slowmo.media.writers import save
from slowmo.paths import Location
from slowmo.render.options import Options

SLOWNESS = 8


def _side_by_side(before: Iterable[Frame], after: Iterable[Frame]) -> Iterator[Frame]:
    held = (frame for frame in before for _ in range(SLOWNESS))
    for left, right in zip(held, after, strict=True):
        image = Image.fromarray(np.hstack([left.to_array(), right.to_array()]))
        pen = ImageDraw.Draw(image)
        for x, label in ((0, "frames repeated"), (left.width, "slowmo")):
            pen.text((x + 12, 8), label, "white", font_size=20, stroke_width=2, stroke_fill="black")
        pen.line([(left.width, 0), (left.width, left.height)], "black", 2)
        yield Frame.from_array(np.array(image))


def demo(output: Location, device: str = "auto", overwrite: bool = False) -> None:
    """Write the sample at an eighth of its speed: on the left without us, on the right with."""
    Destination.parse(output).check(overwrite)
    sample = Sample()
    with tempfile.TemporaryDirectory(prefix="slowmo-") as folder:
        before, after = Path(folder, "before.mkv"), Path(folder, "after.mkv")
        save(before, sample, sample.info, sample.rate, lossless=True)
        run_jobs(before, after, Options.parse(slow=SLOWNESS, lossless=True, device=device))
        with open_clip(before) as source, open_clip(after) as slowed:
            info = replace(sample.info, width=2 * sample.info.width)
            save(output, _side_by_side(source, slowed), info, sample.rate, overwrite=overwrite)
