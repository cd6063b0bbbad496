"""All that `train` learns from, split into shots to train on and shots to choose weights by."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from slowmo.errors import UsageError
from slowmo.render.options import Number
from slowmo.training.data.crops import Shot
from slowmo.training.data.holdout import hold_out_ends
from slowmo.training.data.sources import open_clips
from slowmo.training.data.steady_shots import read_steady_shots

SCALES = (1.0, 0.72, 0.5)
"""Shrunk footage is sharper and less compressed than any real clip at its own size."""

CLIPS_PER_HELD = 12


class Footage(NamedTuple):
    kept: list[Shot]
    held: list[Shot]


def read_footage(
    paths: Sequence[Path], memory: float, input_fps: Number | None, warn: Callable[[str], None]
) -> Footage:
    """`memory` is in GB, for the frames and their copies at each scale.

    Whole clips are held out where there are enough: the end of a shot is too like its start.
    """
    if not 0 < memory < float("inf"):
        raise UsageError(f"--memory must be above zero, not {memory}.")
    budget = memory * 1e9 / (1 + sum(scale**2 for scale in SCALES))
    with open_clips(paths, input_fps, warn) as clips:
        spare = clips[CLIPS_PER_HELD - 1 :: CLIPS_PER_HELD]
        share = budget * len(spare) / len(clips)
        held = read_steady_shots(spare, share)
        budget -= min(share, sum(shot.frames.numel() for shot in held))
        kept = read_steady_shots([clip for clip in clips if clip not in spare], budget)
    return Footage(kept, held) if kept and held else Footage(*hold_out_ends(kept + held))
