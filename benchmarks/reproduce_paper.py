"""The experiments of Reda et al. on a CPU, with three seeds each.

    python benchmarks/reproduce_paper.py CLIPS --results results.json [--scratch TRAIN VAL UCF101]

Each loss adapts the built-in model to every second frame of each clip in the folder CLIPS, at the
clip's own size. Hidden frames are scored as `interpolate` renders them. There are no trials and no
guard: the last weights count. `--scratch` adds the runs from random weights, on shrunk frames.

Each finished run is kept in the results file, so the same command continues.
"""

import argparse
import copy
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from adapt_gain import thin
from PIL import Image
from torch import Tensor

from slowmo import metrics
from slowmo.evaluation.methods import stream
from slowmo.evaluation.scoring import Normaliser
from slowmo.media.inputs import open_clip
from slowmo.model import checkpoint
from slowmo.model.engine import Engine
from slowmo.model.network import Network
from slowmo.training.data.crops import CHAIN_FRAMES, CropSampler, Shot, as_pictures, evenly_spaced
from slowmo.training.data.matched_shots import common_zoom, read_matched_shots
from slowmo.training.data.sources import ArrayClip, as_bytes, open_clips
from slowmo.training.data.steady_shots import steady_runs
from slowmo.training.losses.interpolation import squared_error
from slowmo.training.recipes import Recipe, sampler_for, task_for
from slowmo.training.tasks.adapting import Chains
from slowmo.training.tasks.cycle import Cycle, Terms, between
from slowmo.training.tasks.supervised import Supervised
from slowmo.training.tasks.task import seeded
from slowmo.training.train import LEARNING_RATES
from slowmo.training.trainer import TrainingSchedule, run_training

CPU = torch.device("cpu")
SEEDS = (0, 1, 2)
FACTOR, FRAMES = 4, 97
SIDE, LOW_SIDE = 96, 32
TRAINING_STEPS = 120
UCF_STRIDE = 10
WINDOWS, WINDOW_FRAMES = 3, 9
CC = Terms(teacher=0, smoothness=0.005)
LOSSES = {
    "CC": CC,
    "PS": replace(CC, cycle=0, teacher=1),
    "CC+PS": replace(CC, teacher=0.3),
    "long-step": replace(CC, cycle=0, long_step=1),
}

Figures = dict[str, float]


def adapted(
    start: Network, sampler: CropSampler, zoom: float, terms: Terms, steps: int, seed: int
) -> Network:
    network = copy.deepcopy(start)
    recipe = Recipe("paper", terms, 3e-4, Chains(2, 3), Chains(2, 5), frozen=("curvature",))
    schedule = TrainingSchedule(None, steps, recipe.learning_rate, checks=1, seed=seed)
    run_training(task_for(network, sampler, recipe, start, zoom), schedule)
    return network


class Thinned:
    """A clip's even frames to adapt to, and windows whose odd frames are scored."""

    def __init__(self, path: Path) -> None:
        self.start, self.engine = checkpoint.load(), Engine(None, device="cpu")
        with tempfile.TemporaryDirectory() as folder, open_clip(path) as clip:
            frames, self.normalise = list(clip), Normaliser(clip.info).normalise
            kept = [ArrayClip(thin(path, 2, Path(folder, "kept.npy")), clip.rate / 2)]
            self.zoom = common_zoom(self.start, kept)
            shots = read_matched_shots(kept, self.start, CPU, zoom=self.zoom)
        self.sampler = sampler_for(shots, self.zoom, CPU)
        starts = evenly_spaced(range(0, len(frames) - WINDOW_FRAMES + 1, 2), WINDOWS)
        self.windows = [frames[start : start + WINDOW_FRAMES] for start in starts]
        self.before = self.scores(self.start)

    def scores(self, network: Network) -> np.ndarray:
        """Mean PSNR and sharpness."""
        self.engine.network.load_state_dict(network.state_dict())
        scores, second = [], Fraction(1)
        for window in self.windows:
            kept = (frame.at(n * second, second) for n, frame in enumerate(window[::2]))
            new = islice(stream(self.engine, kept, second, 2), 1, len(window) - 1, 2)
            for pair in zip(new, window[1::2], strict=True):
                made, truth = map(self.normalise, pair)
                scores.append((metrics.psnr(made.rgb, truth.rgb), made.sharpness))
        return np.mean(scores, 0)


thinned = lru_cache(1)(Thinned)


def transfer(path: Path, terms: Terms, steps: int, seed: int) -> Figures:
    clip = thinned(path)
    after = clip.scores(adapted(clip.start, clip.sampler, clip.zoom, terms, steps, seed))
    return {"gain": after[0] - clip.before[0], "sharpness": after[1] / clip.before[1]}


@cache
def shrunk(folder: Path, side: int) -> list[Tensor]:
    """The start of each clip, `side` pixels high or wide."""

    def size(height: int, width: int) -> tuple[int, int]:
        rows, columns = (
            8 * round(each * side / min(height, width) / 8) for each in (height, width)
        )
        return rows, columns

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


def low_to_high(train: Path, val: Path, steps: int, seed: int) -> Figures:
    network = trained(shrunk(train, LOW_SIDE), LOW_SIDE, True, TRAINING_STEPS, seed)
    clips = shrunk(val, SIDE)
    sampler = sampler_for([Shot(clip[::FACTOR]) for clip in clips], 1, CPU)
    after = adapted(network, sampler, 1, LOSSES["CC+PS"], steps, seed)
    before = hidden_psnr(network, clips)
    return {"before": before, "gain": hidden_psnr(after, clips) - before}


def from_scratch(train: Path, ucf101: Path, seed: int) -> Figures:
    network = trained(shrunk(train, SIDE), 64, False, TRAINING_STEPS, seed)
    half = torch.full((1, 1, 1, 1), 0.5)
    return {"psnr": ucf_psnr(ucf101, lambda two: between(network, two, half).frames[0])}


def runs(options: argparse.Namespace) -> Iterator[tuple[str, Callable[[], Figures]]]:
    """Each run's name, as footage / method / seed, and the function that does it."""
    for path in sorted(options.clips.iterdir()):
        for name, terms in LOSSES.items():
            for seed in SEEDS:
                run = partial(transfer, path, terms, options.steps, seed)
                yield f"{path.stem}/{name}/{seed}", run
    if options.scratch:
        train, val, ucf101 = options.scratch
        yield "UCF101/copy/0", lambda: {"psnr": ucf_psnr(ucf101, lambda two: two[0])}
        yield "UCF101/blend/0", lambda: {"psnr": ucf_psnr(ucf101, lambda two: two.mean(0))}
        for seed in SEEDS:
            yield (
                f"UCF101/CC from random weights/{seed}",
                partial(from_scratch, train, ucf101, seed),
            )
            yield f"low to high/CC+PS/{seed}", partial(low_to_high, train, val, options.steps, seed)


def show(results: dict[str, Figures]) -> None:
    """Means and standard deviations over the seeds."""
    rows: dict[str, list[Figures]] = {}
    for name, figures in results.items():
        rows.setdefault(name.rpartition("/")[0], []).append(figures)
    for loss, seed in product(LOSSES, SEEDS):
        clips = [
            v for k, v in results.items() if k.endswith(f"/{loss}/{seed}") and "sharpness" in v
        ]
        if clips:
            mean = {key: np.mean([figures[key] for figures in clips]) for key in clips[0]}
            rows.setdefault(f"mean/{loss}", []).append(mean)
    for name, seeds in rows.items():
        columns = {key: [figures[key] for figures in seeds] for key in seeds[0]}
        cells = (f"{key} {np.mean(v):.2f} ± {np.std(v):.2f}" for key, v in columns.items())
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=60, help="of adapting")
    parser.add_argument("--scratch", type=Path, nargs=3, metavar=("TRAIN", "VAL", "UCF101"))
    parser.add_argument("--runs", type=int, help="stop after this many more runs")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    for name, run in islice((r for r in runs(options) if r[0] not in results), options.runs):
        results[name] = run()
        options.results.write_text(json.dumps(results, indent=1))
    show(results)


if __name__ == "__main__":
    main()
