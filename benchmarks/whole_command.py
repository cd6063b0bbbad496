"""Times `slowmo interpolate` as a user runs it, and the decoding and encoding that it must do."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import chain, cycle, islice
from pathlib import Path

from footage import RATE

from slowmo.frame import Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.inputs import open_clip
from slowmo.media.minterpolate import minterpolate
from slowmo.media.writers import save
from slowmo.runtime.concurrency import read_ahead

_MOST_HELD_PIXELS = 300_000_000


def write_input(path: Path, frames: Iterator[Frame], rate: Fraction = RATE) -> None:
    first = next(frames)
    info = StreamInfo(first.width, first.height, first.form)
    save(path, chain([first], frames), info, rate, overwrite=True)


def run_command(source: Path, output: Path, options: Sequence[str]) -> tuple[float, float]:
    """Seconds from start to exit, and peak memory in bytes."""
    measured = [sys.executable, str(Path(__file__).with_name("measured.py"))]
    command = [sys.executable, "-m", "slowmo", "interpolate", str(source), "-o", str(output)]
    printed = subprocess.check_output([*measured, *command, "--overwrite", "--quiet", *options])
    seconds, peak = map(float, printed.split())
    return seconds, peak


def decoding_seconds(source: Path) -> float:
    began = time.perf_counter()
    with open_clip(source) as clip:
        for _ in clip:
            pass
    return time.perf_counter() - began


def floor_seconds(source: Path, result: Path, factor: int) -> float:
    """Decoding `source` while encoding `factor` times as many frames, with no model.

    Repeated frames would be far too cheap to encode, so these come from the command's `result`:
    as many as fit in memory, played back and forth.
    """
    with open_clip(result) as clip:
        count = _MOST_HELD_PIXELS // (clip.info.width * clip.info.height)
        held = list(islice(clip, count))
    ready = cycle(held + held[-2:0:-1])
    began = time.perf_counter()
    with open_clip(source) as clip, read_ahead(clip) as decoded:
        frames = (frame for _ in decoded for frame in islice(ready, factor))
        save(result.with_stem("floor"), frames, clip.info, clip.rate * factor, overwrite=True)
    return time.perf_counter() - began


def minterpolate_seconds(frames: Sequence[Frame], factor: int) -> float:
    """The filter alone, for each new frame, once it is under way."""
    made = minterpolate(frames, factor)
    next(islice(made, factor, None))  # The first pair also pays for setting up.
    pairs = len(frames) - 3
    began = time.perf_counter()
    next(islice(made, pairs * factor - 1, None))
    return (time.perf_counter() - began) / (pairs * (factor - 1))
