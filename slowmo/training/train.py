"""`train`: a model from random weights, or from another model, on a set of clips."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from slowmo.errors import SlowmoError
from slowmo.model import checkpoint
from slowmo.training import workers
from slowmo.training.clips import read_shots
from slowmo.training.footage import Footage, Shot
from slowmo.training.lesson import seeded
from slowmo.training.loop import Bookmark, Schedule, Status, fit
from slowmo.training.supervised import Supervised

SCALES = (1.0, 0.72, 0.5)
"""Shrunk footage is sharper and less compressed than any real clip at its own size."""


def hold_out(shots):
    kept, held = [], []
    for frames, weight in shots:
        if len(frames) >= 100:
            kept.append(Shot(frames[:-9], weight))
            held.append(Shot(frames[-9:]))
        else:
            kept.append(Shot(frames, weight))
    return kept, held


def train(
    data: Sequence[Path],
    output: Path,
    *,
    arch: str = "slowmo",
    minutes: float | None = None,
    steps: int | None = None,
    model: Path | None = None,
    device: str = "auto",
    batch: int | None = None,
    crop: int | None = None,
    rate: float = 2e-3,
    seed: int = 0,
    compile: bool = False,
    report: Callable[[Status], None] = lambda status: None,
) -> Status:
    schedule = Schedule(minutes, steps, rate, weight_decay=0.05, seed=seed)
    with workers.joined(device) as target:
        batch = batch or (48 if target.type == "cuda" else 8)
        crop = crop or (256 if target.type == "cuda" else 128)
        with seeded(seed, target):
            network = checkpoint.load(model) if model else checkpoint.build(arch)
        network.to(target, memory_format=torch.channels_last)
        kept, held = hold_out([shot for path in data for shot in read_shots(path)])
        lesson = Supervised(
            network, Footage(kept, crop, target, SCALES), Footage(held, crop, target, SCALES), batch
        )
        identity = repr((schedule, arch, batch, crop))
        bookmark = Bookmark(output.with_name(output.name + ".resume"), identity)
        status = fit(lesson, schedule, bookmark, report, compile)
        if workers.rank() == 0 and not status.interrupted:
            checkpoint.write_whole(output, checkpoint.to_bytes(network))
            bookmark.path.unlink(missing_ok=True)
    return status
