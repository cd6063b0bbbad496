"""Time each kind of input and output against plain H.264 of the same size, in CPU seconds.

Every job makes as many new frames of the same pan, and keeps the least of its runs.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

import slowmo
from slowmo.frame import Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.writers import save

JOBS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "plain video": ("plain.mp4", "out.mp4", {}),
    "interlaced, unflagged": ("interlaced.mp4", "out.mp4", {}),
    "telecine": ("telecine.mp4", "out.mp4", {}),
    "to ProRes HQ": ("plain.mp4", "out.mov", {"codec": "prores"}),
    "to DNxHR HQ": ("plain.mp4", "out.mov", {"codec": "dnxhr"}),
    "to WebP": ("plain.mp4", "out.webp", {}),
    "to APNG": ("plain.mp4", "out.apng", {}),
    "images with --times": ("images", "out.mp4", {"times": "numbers"}),
    "stack, 2 channels": ("TCYX.tif", "out.tif", {}),
    "stack, 3 slices of 2 channels": ("TZCYX.tif", "out.tif", {}),
}


def pan(count: int, width: int, height: int) -> np.ndarray:
    random, size = np.random.default_rng(0), (width + 3 * count, height)
    layers = (
        Image.fromarray(random.integers(0, 64, (height // n, size[0] // n, 3), "uint8"))
        for n in (2, 4, 12, 40)
    )
    texture = np.sum([layer.resize(size) for layer in layers], axis=0).clip(0, 255).astype("uint8")
    return np.stack([texture[:, 3 * n :][:, :width] for n in range(count)])


def woven(fields: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    frames = np.stack(list(fields[::2]))
    frames[:, 1::2] = np.stack(list(fields[1::2]))[:, 1::2]
    return frames


def write_inputs(folder: Path, film: np.ndarray) -> None:
    pulled_down = [picture for n, picture in enumerate(film) for _ in range(2 + n % 2)]
    videos = {"plain": (film, 24), "interlaced": (woven(film), 12)}
    for name, (pictures, rate) in (videos | {"telecine": (woven(pulled_down), 30)}).items():
        frames = [Frame.from_array(picture) for picture in pictures]
        info = StreamInfo(frames[0].width, frames[0].height, frames[0].form)
        save(folder / f"{name}.mp4", frames, info, Fraction(rate))
    (folder / "images").mkdir()
    for number, picture in enumerate(film):
        Image.fromarray(picture).save(folder / "images" / f"{number}.jpg", quality=92)
    slices = np.moveaxis(film, 3, 1) * np.uint16(16)
    for axes, data in (("TCYX", slices[:, :2]), ("TZCYX", np.stack([slices, slices // 2], 2))):
        tifffile.imwrite(folder / f"{axes}.tif", data, imagej=True, metadata={"axes": axes})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(640, 360), metavar=("W", "H"))
    parser.add_argument("--frames", type=int, default=16, help="a multiple of 4")
    parser.add_argument("--factor", type=int, default=3)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    options = {"factor": arguments.factor, "device": arguments.device}
    seconds: dict[str, list[float]] = {name: [] for name in JOBS}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, pan(arguments.frames, *arguments.size))
        for run in range(arguments.runs):
            for number, (job, (source, output, settings)) in enumerate(JOBS.items()):
                began = time.process_time()
                result = folder / f"{run}{number}{output}"
                slowmo.interpolate(folder / source, result, **options, **settings)
                seconds[job].append(time.process_time() - began)
    print("| job | CPU seconds | against plain video |\n| --- | --- | --- |")
    for job, runs in seconds.items():
        print(f"| {job} | {min(runs):.2f} | {min(runs) / min(seconds['plain video']) - 1:+.0%} |")


if __name__ == "__main__":
    main()
