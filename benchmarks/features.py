"""Seconds for each feature, from the command line and from Python, on a small and a large input.

    python benchmarks/features.py [CLIP]
    python benchmarks/features.py --options [CLIP]
    python benchmarks/features.py --dry-run CLIP

Python's figure is for a process that has already run a job, so the difference is mostly start-up.
`--options` gives each option's CPU time against that of plain video, and `--dry-run` compares a dry
run's time and size with the job's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import footage
import numpy as np
from PIL import Image

import slowmo
from slowmo.frame import Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.writers import save
from slowmo.training.data.sources import as_bytes

SIZES = ((320, 180), (1440, 810))
FRAMES, ROUNDS = 8, 3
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


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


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


def option_costs(folder: Path, frames: list[Frame]) -> None:
    """The least of a few rounds, each of which runs every job, so that all meet the same load."""
    rgb, model = write_inputs(folder, frames), slowmo.Interpolator()
    video, images = folder / "in.mp4", sorted((folder / "images").iterdir())
    Image.fromarray(np.indices(rgb.shape[1:3]).max(0) < 40).save(folder / "mask.png")
    (folder / "videos").mkdir()
    (folder / "videos/in.mp4").hardlink_to(video)
    job = partial(slowmo.interpolate, output=folder / "out.mp4", factor=4, overwrite=True)
    jobs = {
        "plain video": partial(job, video),
        "`--ends trim`": partial(job, video, ends="trim"),
        "`--mask`": partial(job, video, mask=folder / "mask.png"),
        "`--cuts FILE`": partial(job, video, cuts=[]),
        "`--repair`": partial(job, video, repair=len(frames) - 3),
        "`--frame-list`": partial(job, video, frame_list=folder / "list.csv"),
        "a folder of videos": partial(job, folder / "videos", output=folder / "batch"),
        "a folder of PNGs": partial(job, folder / "images"),
        "a list of PNGs": partial(job, images),
        "the same, `--times`": partial(job, images, times=[n + n // 6 for n in range(len(rgb))]),
        "`sequence`": lambda: sum(1 for _ in model.sequence(rgb, 4)),
        "`--dry-run`": partial(job, video, dry_run=True),
    }
    job(video)
    rounds = [[seconds(work, time.process_time) for work in jobs.values()] for _ in range(ROUNDS)]
    least = np.min(rounds, 0)
    for name, cost in zip(jobs, least, strict=True):
        print(f"| {name} | {cost:.2f} s | {cost / least[0] - 1:+.0%} |")


def dry_run_errors(folder: Path, source: Path, options: list[str]) -> None:
    output = folder / "out.mp4"
    line = [sys.executable, "-m", "slowmo", "interpolate", source, "-o", output, "-q", "--json"]
    dry, real = (
        json.loads(subprocess.check_output([*line, *options, *more]))
        for more in (["--dry-run"], [])
    )
    late = dry["expected_seconds"] / real["elapsed"] - 1
    print(
        f"| {source.name} {' '.join(options)} | dry run {dry['elapsed']:.1f} s |",
        f"job {real['elapsed']:.1f} s | time {late:+.0%} |",
        f"size {dry['expected_bytes'] / output.stat().st_size - 1:+.0%} |",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("footage", nargs="?", type=Path, help="a clip to resize")
    parser.add_argument("--options", action="store_true", help="time the options in CPU seconds")
    parser.add_argument("--dry-run", action="store_true", help="check a dry run's estimates")
    parser.add_argument("--slow", default="4", help="for the job of --dry-run")
    parser.add_argument("--end", default="2", help="for the job of --dry-run")
    arguments = parser.parse_args()
    source, columns = arguments.footage, []
    with tempfile.TemporaryDirectory() as folder:
        if arguments.options:
            return option_costs(Path(folder), list(footage.frames(source, SIZES[0], 10)))
        if arguments.dry_run:
            timing = ["--slow", arguments.slow, "--end", arguments.end]
            return dry_run_errors(Path(folder), source, timing)
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(column(Path(folder), list(footage.frames(source, size, FRAMES))))
    print("| |", *(f"{width} x {height} |" for width, height in SIZES))
    for name in columns[0]:
        print(f"| {name} |", *(f"{cells[name]} |" for cells in columns))


if __name__ == "__main__":
    main()
