"""What `slowmo adapt` really gains: it sees one frame in four, and is scored on the others.

    python benchmarks/adapt_gain.py CLIP... [--minutes 2] [--frames 49]

A CLIP is a video, or the name of a drawn clip: fluorescence, wireframe or ripples.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from unlike_footage import CLIPS, drawn

import slowmo
from slowmo.evaluation.trial import kept_frames
from slowmo.media.inputs import open_clip
from slowmo.training.data.sources import as_bytes

FACTOR = 4
DRAWING_SEED = 1


def measure(source: str, folder: Path, options: argparse.Namespace) -> list[float]:
    """Steps, the estimated gain, then for each quality the PSNR, its gain, and sharpness's."""
    if source in CLIPS:
        for number, picture in enumerate(drawn(source, DRAWING_SEED)):
            Image.fromarray(picture).save(folder / f"{number}.png")
        source = str(folder)
    with open_clip(source) as clip:
        size, rate = (clip.info.height, clip.info.width), clip.rate / FACTOR
        np.save(
            folder / "thinned.npy", [as_bytes(f, size) for f in kept_frames(clip, FACTOR, None)]
        )
    adapted = slowmo.adapt(folder / "thinned.npy", minutes=options.minutes, input_fps=rate)
    row = [adapted.steps, adapted.after - adapted.before]
    for quality in options.quality:
        (result,) = slowmo.bench(
            source,
            factor=FACTOR,
            frames=options.frames,
            model=adapted.output,
            quality=quality,
            baseline=[],
        )
        before, after = map(result.score, result.methods)
        row += [before.psnr, after.psnr - before.psnr, after.sharpness - before.sharpness]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="+")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--frames", type=int, help="score only the first so many")
    parser.add_argument("--quality", nargs="+", default=["balanced"])
    options = parser.parse_args()
    print("| clip | steps | estimate |", *(f"{q} | gain | sharpness |" for q in options.quality))
    formats = [".0f", "+.2f", *[".2f", "+.2f", "+.3f"] * len(options.quality)]
    for source in options.clips:
        with tempfile.TemporaryDirectory() as folder:
            cells = map(format, measure(source, Path(folder), options), formats)
            print(f"| {Path(source).stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
