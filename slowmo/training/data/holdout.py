"""Keeping frames out of training, to validate on."""

from collections.abc import Sequence

from torch import Tensor

from slowmo.errors import SlowmoError
from slowmo.training.data.crops import CHAIN_FRAMES, Shot, evenly_spaced

LONG_SHOT, HELD_FRAMES = 100, 9
MOST_WINDOWS = 3
LARGEST_WINDOW = (384, 512)
HELD_FRACTION = 0.25


def _lengths(shots: Sequence[Shot], advice: str) -> list[int]:
    """Refuses shots without a triplet to train on and another to hold out."""
    lengths = [len(shot.frames) for shot in shots]
    if sum(length // 3 for length in lengths) < 2:
        raise SlowmoError(f"There is too little to learn from: give at least 6 frames {advice}.")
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


def _busiest(window: Tensor) -> Tensor:
    """The part of T x H x W x 3 frames that changes most, no larger than `LARGEST_WINDOW`."""
    for axis, most in enumerate(LARGEST_WINDOW, 1):
        if window.shape[axis] > most:
            change = (window[-1].float() - window[0]).square().mean((2 - axis, 2))
            window = window.narrow(axis, int(change.unfold(0, most, 1).sum(1).argmax()), most)
    return window


def hold_out_windows(shots: Sequence[Shot]) -> tuple[list[Shot], list[Tensor]]:
    """The shots to train on, and a few short windows, spread over the footage, to validate on."""
    lengths = _lengths(shots, "that move, in runs of 3 or more between cuts")
    size = CHAIN_FRAMES if sum(length // CHAIN_FRAMES for length in lengths) >= 2 else 3
    slots = [
        (index, start)
        for index, length in enumerate(lengths)
        for start in range(0, length - size + 1, size)
    ]
    count = min(MOST_WINDOWS, max(1, round(HELD_FRACTION * len(slots))))
    held = evenly_spaced(slots, count)
    kept = []
    for index, (frames, _) in enumerate(shots):
        edges = [edge for shot, start in held if shot == index for edge in (start, start + size)]
        kept += [Shot(part, len(part)) for part in frames.tensor_split(edges)[::2] if len(part) > 2]
    return kept, [_busiest(shots[index].frames[start : start + size]) for index, start in held]
