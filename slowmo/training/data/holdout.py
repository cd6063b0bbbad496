"""Keeping frames out of training, to validate on."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from slowmo.errors import SlowmoError
from slowmo.training.data.crops import Shot, evenly_spaced

LONG_SHOT, HELD_FRAMES = 100, 9
WINDOW_SIZES = (9, 7, 5, 3)
FEWEST_WINDOWS, MOST_WINDOWS = 3, 8
GRID = 8
MOVING = "that move, in runs of 3 or more between cuts"


def check_lengths(lengths: Sequence[int], advice: str = MOVING) -> None:
    """Refuses shots without a triplet to train on and another to hold out."""
    if sum(length // 3 for length in lengths) < 2:
        raise SlowmoError(f"There is too little to learn from: give at least 6 frames {advice}.")


def _lengths(shots: Sequence[Shot], advice: str) -> list[int]:
    lengths = [len(shot.frames) for shot in shots]
    check_lengths(lengths, advice)
    return lengths


def hold_out_ends(shots: Sequence[Shot]) -> tuple[list[Shot], list[Shot]]:
    """The frames to train on, and the frames to validate on.

    Long shots give up their ends. Without any, the longest tenth give up theirs, or go whole.
    """
    lengths = _lengths(shots, "of steady motion, or more --memory if the clips are many")
    givers = {index for index, length in enumerate(lengths) if length >= LONG_SHOT}
    longest_first = sorted(range(len(shots)), key=lambda index: -lengths[index])
    givers = givers or set(longest_first[: 1 + len(shots) // 10])
    kept, held = [], []
    for index, (frames, weight) in enumerate(shots):
        rest = len(frames)
        if index in givers:
            rest = 0 if rest < 6 else rest - min(HELD_FRAMES, max(3, rest // 4))
            held.append(Shot(frames[rest:]))
        if rest:
            kept.append(Shot(frames[:rest], weight))
    return kept, held


def busiest(window: Tensor, pixels: int) -> Tensor:
    """The part of T x H x W x 3 frames, of at most `pixels`, that a cross-fade gets most wrong."""
    _, height, width, _ = window.shape
    if height * width <= pixels:
        return window
    rows = min(height, max(pixels // width, int((0.75 * pixels) ** 0.5))) // GRID
    columns = min(width // GRID, pixels // (rows * GRID**2))
    error = window[..., 1].float().diff(2, dim=0).square().mean(0)
    sums = F.avg_pool2d(F.avg_pool2d(error[None], GRID), (rows, columns), 1)[0]
    top, left = divmod(int(sums.argmax()), sums.shape[1])
    return window[:, GRID * top : GRID * (top + rows), GRID * left : GRID * (left + columns)]


def hold_out_windows(shots: Sequence[Shot]) -> tuple[list[Shot], list[Tensor]]:
    """The shots to train on, and windows spread over the footage to validate on.

    Counting a shot's frames from 0, training must take only the odd ones as answers. Every second
    frame of a window is an even one, so even a short clip has many to validate on.
    """
    if max(_lengths(shots, MOVING)) == 3:
        return list(shots[:-1]), [shots[-1].frames]
    for size in WINDOW_SIZES:
        windows = [
            frames[start : start + size]
            for frames, _ in shots
            for start in range(1, len(frames) - size + 1, size - 1)
        ]
        if len(windows) >= FEWEST_WINDOWS:
            break
    return list(shots), evenly_spaced(windows, MOST_WINDOWS)
