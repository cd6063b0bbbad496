"""`train`: a model from random weights, or from another model, on a set of clips."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import torch

from slowmo.device import CPU
from slowmo.errors import UsageError
from slowmo.model import checkpoint
from slowmo.model.network import Network
from slowmo.paths import Location, user_path
from slowmo.render.options import Number
from slowmo.training import workers
from slowmo.training.data.crops import CHAIN_FRAMES, CropSampler, Shot, check_crop
from slowmo.training.data.holdout import hold_out_ends
from slowmo.training.data.sources import open_clips
from slowmo.training.data.steady_shots import read_steady_shots
from slowmo.training.fallback import with_cpu_fallback
from slowmo.training.files import as_paths, check_output, write_whole
from slowmo.training.tasks.cycle import Cycle, Terms, long_step_score
from slowmo.training.tasks.supervised import Supervised
from slowmo.training.tasks.task import TrainingTask, seeded
from slowmo.training.trainer import ResumeCheckpoint, Status, TrainingSchedule, run_training

ARCHITECTURES = ("slowmo", "superslomo")
LOSSES = ("supervised", "cc")
DEFAULT_MINUTES = 60
LEARNING_RATES = {"slowmo": 2e-3}
OTHER_LEARNING_RATE = 2e-4
"""Super SloMo has no residual steps or bounded outputs, and diverges at our learning rate."""

SCALES = (1.0, 0.72, 0.5)
"""Shrunk footage is sharper and less compressed than any real clip at its own size."""


def train(
    data: Location | Iterable[Location],
    output: Location = "model.safetensors",
    *,
    arch: str | None = None,
    loss: str = "supervised",
    minutes: float | None = None,
    steps: int | None = None,
    model: Location | None = None,
    batch: int | None = None,
    crop: int | None = None,
    rate: float | None = None,
    memory: float = 4.0,
    seed: int = 0,
    device: str = "auto",
    input_fps: Number | None = None,
    overwrite: bool = False,
    report: Callable[[Status], None] = lambda status: None,
    warn: Callable[[str], None] = warnings.warn,
) -> Status:
    """Train a model. The options are the command's, as keywords; `report` hears of each step.

    After Ctrl-C it returns with `interrupted` set, and the same call continues the run.
    """
    paths, output = as_paths(data), user_path(output)
    _check(arch, loss, batch, crop, memory)
    output = check_output(output, overwrite, [*paths, model])
    if minutes is None and steps is None:
        minutes = DEFAULT_MINUTES
    with workers.joined(device) as target:
        with seeded(seed, CPU):
            start = _starting_network(arch, model)
        rate = LEARNING_RATES.get(start.architecture, OTHER_LEARNING_RATE) if rate is None else rate
        schedule = TrainingSchedule(minutes, steps, rate, weight_decay=0.05, seed=seed)
        with open_clips(paths, input_fps, warn) as clips:
            copies = 1 + sum(scale**2 for scale in SCALES)
            shots = read_steady_shots(clips, memory * 1e9 / copies)
        # `batch` and `crop` count as given, so that a run can go on with another device's defaults.
        identity = _fingerprint((schedule, loss, batch, crop), start, shots)
        resume = ResumeCheckpoint(output.with_name(output.name + ".resume"), identity)

        def learn(on: torch.device) -> tuple[Network, Status]:
            usual_batch, usual_crop = (48, 256) if on.type == "cuda" else (8, 128)
            kept, held = (
                CropSampler(part, crop or usual_crop, on, SCALES) for part in hold_out_ends(shots)
            )
            if on == CPU:  # There is nothing left to fall back to.
                shots.clear()
            network = start.copy_to(on)
            task = _task(loss, network, kept, held, batch or usual_batch)
            return network, run_training(task, schedule, resume, report)

        network, status = with_cpu_fallback(learn, target, device)
        if workers.rank() == 0 and not status.interrupted:
            write_whole(output, checkpoint.to_bytes(network), overwrite)
            resume.path.unlink(missing_ok=True)
    return status


def _check(arch: str | None, loss: str, batch: int | None, crop: int | None, memory: float) -> None:
    if arch not in (None, *ARCHITECTURES):
        raise UsageError(f"There is no --arch '{arch}': choose {' or '.join(ARCHITECTURES)}.")
    if loss not in LOSSES:
        raise UsageError(f"There is no --loss '{loss}': choose {' or '.join(LOSSES)}.")
    if batch is not None and batch < 2:
        raise UsageError(f"--batch must be at least 2, not {batch}.")
    if not 0 < memory < float("inf"):
        raise UsageError(f"--memory must be above zero, not {memory}.")
    if crop is not None:
        check_crop(crop)


def _starting_network(arch: str | None, model: Location | None) -> Network:
    if model is None:
        return checkpoint.build(arch or "slowmo")
    network = checkpoint.load(Path(model))
    if arch not in (None, network.architecture):
        raise UsageError(f"'{model}' is a {network.architecture} model: leave out --arch {arch}.")
    return network


def _fingerprint(options: object, network: Network, shots: Sequence[Shot]) -> str:
    """Stands for all that decides a run's steps. Content counts, and not the files' names."""
    layout = [(tuple(frames.shape), weight) for frames, weight in shots]
    digest = hashlib.sha256(repr((options, network.settings, layout)).encode())
    for tensor in (*network.parameters(), *(frame for shot in shots for frame in shot.frames)):
        digest.update(tensor.detach().contiguous().numpy().data)
    return digest.hexdigest()


def _task(
    loss: str, network: Network, kept: CropSampler, held: CropSampler, batch: int
) -> TrainingTask:
    if loss == "supervised":
        return Supervised(network, kept, held, batch)
    with seeded(0, held.device):
        triplets = held.sample(torch.arange(3, device=held.device).expand(4 * batch, -1))
    validator = partial(long_step_score, validation_set=triplets.transpose(0, 1).split(batch, 1))
    return Cycle(network, kept, validator, -(-batch // (CHAIN_FRAMES - 1)), Terms(teacher=0))
