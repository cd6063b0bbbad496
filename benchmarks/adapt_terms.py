"""What DF-Net's masks, census loss and cross-task loss each do for `adapt`.

    python benchmarks/adapt_terms.py CLIP... [--steps 40] [--frames 65]

Each run sees one frame in four, at the size at which the model analyses them, and is scored on the
others. Its camera must move. No guard chooses the weights; its estimate is in brackets.
"""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
from reproduce_paper import CPU, FACTOR, psnr

from slowmo.media.clip import StreamInfo
from slowmo.media.inputs import open_clip
from slowmo.model import checkpoint, kernels
from slowmo.model.network import Network
from slowmo.training.adapt import RATE, RECIPE, task_for, with_geometry
from slowmo.training.data.crops import Shot, as_pictures
from slowmo.training.data.sources import as_bytes
from slowmo.training.selection import CheckpointSelector, split
from slowmo.training.tasks.cycle import between
from slowmo.training.trainer import Schedule, fit

PLAIN = replace(RECIPE, masks=False, census=0)
VARIANTS = {
    "plain": PLAIN,
    "masks": replace(PLAIN, masks=True),
    "census": replace(PLAIN, warp=0, census=0.02),
    "cross-task": PLAIN,
}


@torch.no_grad()
def halfway_psnr(network: Network, frames: torch.Tensor) -> float:
    with kernels.enabled():
        made = between(network, frames[::FACTOR, None], torch.full((1, 1, 1, 1), 0.5)).frames
    return psnr(made[:, 0], frames[FACTOR // 2 :: FACTOR][: len(made)])


def gains(frames: torch.Tensor, picture: StreamInfo, steps: int) -> list[str]:
    before, cells = halfway_psnr(checkpoint.load(), as_pictures(frames)), []
    kept, windows = split([Shot(frames[::FACTOR])])
    for name, terms in VARIANTS.items():
        network = checkpoint.load()
        task = task_for(network, kept, CheckpointSelector(windows, CPU), terms)
        if name == "cross-task":
            task = with_geometry(task, kept, picture, None, 0)
        first, last = fit(task, Schedule(None, steps, RATE, checks=1)).scores
        gain = halfway_psnr(network, as_pictures(frames)) - before
        cells.append(f"{gain:+.2f} ({last - first:+.2f})")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--frames", type=int, default=65)
    options = parser.parse_args()
    print(f"| clip | {' | '.join(VARIANTS)} |")
    for path in options.clips:
        with open_clip(path) as clip:
            size = checkpoint.load().view_size(clip.info.height, clip.info.width, "balanced")
            frames = torch.stack([as_bytes(frame, size) for frame in islice(clip, options.frames)])
        print(
            f"| {path.stem} | {' | '.join(gains(frames, clip.picture, options.steps))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
