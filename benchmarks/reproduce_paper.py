"""The experiments of Reda et al., small enough for a CPU, with three seeds each.

    python benchmarks/reproduce_paper.py TRAIN VAL UCF101 --results results.json

Each finished run is kept in the results file, so the same command continues. `--scale`
multiplies the steps. Nothing selects weights here: the last ones are scored, and what the selector
would have made of them is noted beside the truth.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from unlike_footage import CLIPS, drawn

from slowmo.model import checkpoint
from slowmo.model.network import Network
from slowmo.training.adapt import LEARNING_RATE, LOSSES, task_for
from slowmo.training.data.crops import CHAIN_FRAMES, CropSampler, Shot, as_pictures, rescaled
from slowmo.training.data.holdout import hold_out_windows
from slowmo.training.data.sources import as_bytes, open_clips
from slowmo.training.data.steady_shots import steady_runs
from slowmo.training.losses.interpolation import squared_error
from slowmo.training.selection import MARGIN, CheckpointSelector, estimate
from slowmo.training.tasks.cycle import Cycle, Terms, between
from slowmo.training.tasks.supervised import Supervised
from slowmo.training.tasks.task import seeded
from slowmo.training.train import LEARNING_RATES
from slowmo.training.trainer import TrainingSchedule, run_training

CPU = torch.device("cpu")
SEEDS = (0, 1, 2)
FACTOR, FRAMES = 4, 97
SIDE, LOW_SIDE = 96, 32
ADAPTING_STEPS, TRAINING_STEPS = 20, 120
UCF_STRIDE = 10
NOTICEABLE = 0.05
RECIPES = {
    "CC": LOSSES["cc"],
    "PS": LOSSES["ps"],
    **{f"CC+PS, weight {w}": replace(LOSSES["cc+ps"], teacher=w) for w in (0.3, 2, 8)},
    "long-step": LOSSES["long-step"],
    "CC+long-step": LOSSES["cc+long-step"],
    "CC+PS+long-step": LOSSES["cc+ps+long-step"],
}

Figures = dict[str, float]


@cache
def shrunk(folder: Path | None, side: int) -> list[Tensor]:
    """The start of each clip, `side` pixels high or wide. None gives the drawn clips."""

    def size(height: int, width: int) -> tuple[int, int]:
        rows, columns = (
            8 * round(each * side / min(height, width) / 8) for each in (height, width)
        )
        return rows, columns

    if folder is None:
        whole = [torch.from_numpy(drawn(name, 1)[:FRAMES]) for name in CLIPS]
        return [rescaled(frames, size(*frames.shape[1:3])) for frames in whole]
    with open_clips([folder], None, print) as clips:
        return [
            torch.stack([as_bytes(f, size(f.height, f.width)) for f in islice(clip, FRAMES)])
            for clip in clips
        ]


def psnr(made: Tensor, truth: Tensor) -> float:
    return -10 * squared_error(made.clamp(0, 1), truth).clamp(min=1e-10).log10().mean().item()


@torch.no_grad()
def hidden_psnr(network: Network, clips: list[Tensor]) -> float:
    """On every hidden frame of four pairs at the middle of each clip."""
    scores = []
    for clip in clips:
        start = len(clip) // (2 * FACTOR) * FACTOR
        frames = as_pictures(clip[start : start + FACTOR * (CHAIN_FRAMES - 1) + 1])
        chains = frames[::FACTOR, None].expand(-1, FACTOR - 1, -1, -1, -1)
        made = between(network, chains, torch.arange(1, FACTOR).view(-1, 1, 1, 1) / FACTOR).frames
        truth = frames[:-1].unflatten(0, (-1, FACTOR))[:, 1:]
        scores.append(psnr(made.flatten(0, 1), truth.flatten(0, 1)))
    return float(np.mean(scores))


def adapted(network: Network, clips: list[Tensor], terms: Terms, steps: int, seed: int) -> Figures:
    kept, windows = hold_out_windows([Shot(clip[::FACTOR]) for clip in clips])
    selector = CheckpointSelector(windows, CPU)
    run_training(
        task_for(network, kept, selector, terms),
        TrainingSchedule(None, steps, LEARNING_RATE, checks=1, seed=seed),
    )
    long_step, cycle = np.subtract(selector.scores[-1], selector.scores[0])
    return {"psnr": hidden_psnr(network, clips), "long_step": long_step, "cycle": cycle}


def trained(clips: list[Tensor], crop: int, supervised: bool, steps: int, seed: int) -> Network:
    with seeded(seed, CPU):
        network = checkpoint.build("slowmo")
    sampler = CropSampler([Shot(run) for clip in clips for run in steady_runs(clip)], crop, CPU)
    task = (
        Supervised(network, sampler, sampler, 6)
        if supervised
        else Cycle(network, sampler, lambda network: 0.0, 1, Terms(teacher=0))
    )
    run_training(task, TrainingSchedule(None, steps, LEARNING_RATES["slowmo"], checks=1, seed=seed))
    return network


@torch.no_grad()
def ucf_psnr(folder: Path, predict: Callable[[Tensor], Tensor]) -> float:
    scores = []
    for first in sorted(folder.glob("*/frame_00.*"))[::UCF_STRIDE]:
        files = (first.with_stem(stem) for stem in ("frame_00", "frame_01_gt", "frame_02"))
        frames = as_pictures(
            torch.from_numpy(np.stack([Image.open(f).convert("RGB") for f in files]))
        )
        scores.append(psnr(predict(frames[::2, None]), frames[1:2]))
    return float(np.mean(scores))


def runs(options: argparse.Namespace) -> Iterator[tuple[str, Callable[[], Figures]]]:
    """Each run's name, as table / row / seed, and the function that does it."""
    adapting, training = (round(n * options.scale) for n in (ADAPTING_STEPS, TRAINING_STEPS))

    def baseline(folder: Path | None) -> Figures:
        return {"psnr": hidden_psnr(checkpoint.load(), shrunk(folder, SIDE))}

    def transfer(folder: Path | None, terms: Terms, seed: int) -> Figures:
        return adapted(checkpoint.load(), shrunk(folder, SIDE), terms, adapting, seed)

    def low_to_high(seed: int) -> Figures:
        network = trained(shrunk(options.train, LOW_SIDE), LOW_SIDE, True, training, seed)
        clips = shrunk(options.val, SIDE)
        before = hidden_psnr(network, clips)
        after = adapted(network, clips, LOSSES["cc+ps"], adapting, seed)["psnr"]
        return {"psnr": after, "before": before, "gain": after - before}

    def from_scratch(seed: int) -> Figures:
        network = trained(shrunk(options.train, SIDE), 64, False, training, seed)
        half = torch.full((1, 1, 1, 1), 0.5)
        return {"psnr": ucf_psnr(options.ucf101, lambda two: between(network, two, half).frames[0])}

    for table, folder in (("real", options.val), ("drawn", None)):
        yield f"{table}/baseline/0", partial(baseline, folder)
        for name, terms in RECIPES.items():
            for seed in SEEDS:
                yield f"{table}/{name}/{seed}", partial(transfer, folder, terms, seed)
    yield "UCF101/copy/0", lambda: {"psnr": ucf_psnr(options.ucf101, lambda two: two[0])}
    yield "UCF101/blend/0", lambda: {"psnr": ucf_psnr(options.ucf101, lambda two: two.mean(0))}
    for seed in SEEDS:
        yield f"UCF101/CC from random weights/{seed}", partial(from_scratch, seed)
    for seed in SEEDS:
        yield f"low to high/CC+PS/{seed}", partial(low_to_high, seed)


def show(results: dict[str, Figures]) -> None:
    rows: dict[str, list[Figures]] = {}
    judged = []
    for name, figures in results.items():
        rows.setdefault(name.rpartition("/")[0], []).append(figures)
        if "cycle" in figures:
            gain = figures["psnr"] - results[f"{name.partition('/')[0]}/baseline/0"]["psnr"]
            judged.append((gain, figures["long_step"], figures["cycle"]))
    for name, seeds in rows.items():
        columns = {key: [figures[key] for figures in seeds] for key in seeds[0]}
        cells = (f"{key} {np.mean(v):.2f} ± {np.std(v):.2f}" for key, v in columns.items())
        print(f"| {name} | {' | '.join(cells)} |")
    truth, long_step, cycle = np.transpose(judged)
    measures = {
        "long-step": long_step,
        "cycle": cycle,
        "their mean": (long_step + cycle) / 2,
        "the selector": np.array(list(map(estimate, long_step, cycle))),
    }
    lost, gained = truth < -NOTICEABLE, truth > NOTICEABLE
    print(f"\nOf {len(truth)} runs, {sum(lost)} lost and {sum(gained)} gained.")
    for name, measure in measures.items():
        kept = measure > MARGIN
        print(
            f"| {name} | r {np.corrcoef(truth, measure)[0, 1]:.2f} | keeps {sum(kept)} "
            f"| of which lost {sum(kept & lost)} | and gained {sum(kept & gained)} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("train", "val", "ucf101"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, help="stop after this many more runs")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    for name, run in islice((r for r in runs(options) if r[0] not in results), options.runs):
        results[name] = run()
        options.results.write_text(json.dumps(results, indent=1))
    show(results)


if __name__ == "__main__":
    main()
