"""Seconds for each feature, from the command line and from Python, on a small and a large input.

    python benchmarks/features.py [CLIP]

Python's figure is for a process that has already run a job, so the difference is mostly start-up.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import footage
import numpy as np

import slowmo
from slowmo.frame import Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.writers import save
from slowmo.training.data.sources import as_bytes

SIZES = ((320, 180), (1440, 810))
FRAMES = 8
MODEL = {"output": "m.safetensors", "steps": 4}
JOBS = {
    "8-bit video": ("interpolate", "in.mp4", {"output": "out.mp4", "factor": 4}),
    "16-bit in, 10-bit out": ("interpolate", "deep.mkv", {"output": "out.mp4", "factor": 4}),
    "alpha, to ProRes": ("interpolate", "alpha.mkv", {"output": "out.mov", "factor": 4}),
    "PNG folder in and out": ("interpolate", "images", {"output": "made/", "factor": 4}),
    "GIF out": ("interpolate", "in.mp4", {"output": "out.gif", "slow": 4}),
    "a ramp": ("interpolate", "in.mp4", {"output": "out.mp4", "ramp": "0=2,0.3=6"}),
    "`--shutter 180`": ("interpolate", "in.mp4", {"output": "out.mp4", "shutter": 180}),
    "`motion`": ("motion", "in.mp4", {"output": "motion"}),
    "`bench`": ("bench", "in.mp4", {}),
    "`adapt`, 4 steps": ("adapt", "in.mp4", MODEL),
    "`train`, 4 steps": ("train", "in.mp4", MODEL),
}


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def write_inputs(folder: Path, frames: list[Frame]) -> np.ndarray:
    rgb = np.stack([as_bytes(frame, (frame.height, frame.width)).numpy() for frame in frames])
    sources = {
        "in.mp4": frames,
        "images/": list(map(Frame.from_array, rgb)),
        "deep.mkv": list(map(Frame.from_array, rgb.astype("uint16") * 257)),
        "alpha.mkv": list(map(Frame.from_array, np.concatenate([rgb, rgb[..., 1:2]], 3))),
    }
    for name, source in sources.items():
        info = StreamInfo(source[0].width, source[0].height, source[0].form)
        save(f"{folder}/{name}", source, info, footage.RATE, lossless=name.endswith(".mkv"))
    return rgb


def column(folder: Path, frames: list[Frame]) -> dict[str, str]:
    rgb, cells = write_inputs(folder, frames), {}
    slowmo.interpolate(folder / "in.mp4", folder / "warm.mp4")
    for name, (command, source, options) in JOBS.items():
        options = {k: f"{folder}/{v}" if k == "output" else v for k, v in options.items()}
        line = [sys.executable, "-m", "slowmo", command, folder / source, "--quiet", "--overwrite"]
        line += [f"--{key}={value}" for key, value in options.items()]
        call = partial(getattr(slowmo, command), folder / source, overwrite=True, **options)
        cells[name] = f"{seconds(partial(subprocess.check_call, line)):.1f} / {seconds(call):.1f}"
    model = slowmo.Interpolator()
    cells["`between`, 3 times"] = (
        f"{seconds(lambda: model.between(*rgb[:2], [0.25, 0.5, 0.75])):.2f}"
    )
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("footage", nargs="?", type=Path, help="a clip to resize")
    source, columns = parser.parse_args().footage, []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(column(Path(folder), list(footage.frames(source, size, FRAMES))))
    print("| |", *(f"{width} x {height} |" for width, height in SIZES))
    for name in columns[0]:
        print(f"| {name} |", *(f"{cells[name]} |" for cells in columns))


if __name__ == "__main__":
    main()
