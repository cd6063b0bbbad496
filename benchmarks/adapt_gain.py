"""What `slowmo adapt` really gains: it sees every second frame, and is scored on the others.

    python benchmarks/adapt_gain.py CLIP... [--minutes 2] [--frames 97]

A CLIP is a video, or the name of a drawn clip: fluorescence, wireframe or ripples.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from unlike_footage import CLIPS, drawn

import slowmo
from slowmo.evaluation.trial import kept_frames
from slowmo.media.inputs import open_clip
from slowmo.training.data.sources import as_bytes

DRAWING_SEED = 1


def thin(source: Path | str, factor: int, output: Path) -> Path:
    """Save one frame in `factor`, with no further loss."""
    with open_clip(source) as clip:
        size = clip.info.height, clip.info.width
        np.save(output, [as_bytes(frame, size) for frame in kept_frames(clip, factor, None)])
    return output


def measure(source: str, folder: Path, options: argparse.Namespace) -> list[float]:
    """A row of the table. Sharpness is over that of the built-in model."""
    name = Path(source).stem
    if source in CLIPS:
        for number, picture in enumerate(drawn(source, DRAWING_SEED)):
            Image.fromarray(picture).save(folder / f"{number}.png")
        source = str(folder)
    thinned, began = thin(source, options.factor, folder / "thinned.npy"), time.monotonic()
    adapted = slowmo.adapt(
        thinned,
        (options.models or folder) / f"{name}.safetensors",
        minutes=None if options.steps else options.minutes,
        steps=options.steps,
        overwrite=True,
        tell=partial(print, file=sys.stderr),
    )
    seconds = time.monotonic() - began
    row = [seconds, adapted.steps, adapted.view_scale, adapted.after - adapted.before]
    (result,) = slowmo.bench(
        source,
        factor=options.factor,
        frames=options.frames,
        model=adapted.output,
        quality=options.quality,
        baseline=[],
    )
    before, after = map(result.score, result.methods)
    return [*row, after.psnr - before.psnr, before.psnr, after.sharpness / before.sharpness]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="+")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--steps", type=int, help="in place of minutes")
    parser.add_argument("--factor", type=int, default=2, help="it sees one frame in this many")
    parser.add_argument("--frames", type=int, help="score only the first so many")
    parser.add_argument("--quality", default="balanced")
    parser.add_argument("--models", type=Path, help="keep the adapted models in this folder")
    options = parser.parse_args()
    print("| clip | seconds | steps | scale | estimate | gain | PSNR before | sharpness |")
    formats = ".0f", ".0f", "g", "+.2f", "+.2f", ".2f", ".3f"
    for source in options.clips:
        with tempfile.TemporaryDirectory() as folder:
            cells = map(format, measure(source, Path(folder), options), formats, strict=True)
            print(f"| {Path(source).stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
