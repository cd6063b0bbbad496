"""Turning clips into shots to train on, in bounded memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.errors import SlowmoError
from slowmo.training.footage import Shot


def steady_runs(frames: Tensor) -> Iterator[Tensor]:
    """The stretches of at least three frames in which change keeps an even pace.

    A cut, a repeat or a dropped frame breaks that pace. This needs no trained model, and it
    errs towards breaking, which only costs a few samples.
    """
    step = max(1, min(frames.shape[1:3]) // 128)
    small = F.avg_pool2d(frames[:, ::step, ::step, 1].float(), 4, ceil_mode=True)
    change = small.diff(dim=0).abs().mean((1, 2))
    around = F.pad(change[None], (1, 1), mode="replicate")[0].unfold(0, 3, 1)
    repeat = (change < 0.3 * around[:, ::2].amax(1)) & (change < 0.5 * around[:, ::2].amin(1))
    repeat |= change < 0.1 * around[:, ::2].amax(1)
    jump = change > 2.2 * around[:, ::2].amin(1) + 1
    breaks = (repeat | jump | (change < 0.01)).nonzero()[:, 0] + 1
    return (run for run in frames.tensor_split(breaks) if len(run) >= 3)


def read_shots(path: Path) -> list[Shot]:
    runs = list(steady_runs(torch.from_numpy(np.load(path, mmap_mode="c"))))
    total = sum(len(run) for run in runs)
    return [Shot(run, len(run) / total**0.6) for run in runs]
