"""`train`: a model from random weights, or from another model, on a set of clips."""

import hashlib
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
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
from slowmo.training.blending import Blend, choose_blend
from slowmo.training.data.crops import CHAIN_FRAMES, CropSampler, Shot, check_crop
from slowmo.training.data.footage import SCALES, read_footage
from slowmo.training.data.packs import read_packed
from slowmo.training.fallback import with_cpu_fallback
from slowmo.training.files import as_paths, check_output, write_whole
from slowmo.training.tasks.cycle import Cycle, Terms, long_step_score
from slowmo.training.tasks.supervised import Supervised
from slowmo.training.tasks.task import TrainingTask, seeded
from slowmo.training.trainer import ResumeCheckpoint, Status, TrainingSchedule, run_training

ARCHITECTURES = ("slowmo", "superslomo")
LOSSES = ("supervised", "cc")
QUALITIES = ("balanced", "best")
DEFAULT_MINUTES = 60
LEARNING_RATES = {"slowmo": 2e-3}
OTHER_LEARNING_RATE = 2e-4
"""At our learning rate Super SloMo diverges, and a trained model forgets what it knew."""


@dataclass
class TrainingResult(Status):
    blends: list[Blend] = field(default_factory=list)
    """The mixes of trained and starting weights that were tried. The first was kept."""


def train(
    data: Location | Iterable[Location],
    output: Location = "model.safetensors",
    *,
    arch: str | None = None,
    loss: str = "supervised",
    minutes: float | None = None,
    steps: int | None = None,
    pause_after: float | None = None,
    model: Location | None = None,
    quality: str = "best",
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
) -> TrainingResult:
    """Train a model. The options are the command's, as keywords; `report` hears of each step.

    After Ctrl-C or a pause it returns with `interrupted` set, and the same call continues the run.
    """
    paths, output = as_paths(data), user_path(output)
    _check(arch, loss, quality, batch, crop)
    if pause_after is not None:
        report = _pausing(report, pause_after)
    output = check_output(output, overwrite, [*paths, model])
    if minutes is None and steps is None:
        minutes = DEFAULT_MINUTES
    with workers.joined(device) as target:
        with seeded(seed, CPU):
            start = _starting_network(arch, model)
        if rate is None:
            rates = LEARNING_RATES if model is None else {}
            rate = rates.get(start.architecture, OTHER_LEARNING_RATE)
        schedule = TrainingSchedule(minutes, steps, rate, weight_decay=0.05, seed=seed)
        footage = read_packed(paths) or read_footage(paths, memory, input_fps, warn)
        # `batch` and `crop` count as given, so that a run can go on with another device's defaults.
        identity = _fingerprint(
            (schedule, loss, quality, batch, crop), start, footage.kept + footage.held
        )
        resume = ResumeCheckpoint(output.with_name(output.name + ".resume"), identity)

        def learn(on: torch.device) -> tuple[Network, Status]:
            usual_batch, usual_crop = usual_batch_and_crop(on)
            kept, held = (CropSampler(part, crop or usual_crop, on, SCALES) for part in footage)
            if on == CPU:  # There is nothing left to fall back to.
                footage.kept.clear()
            network = start.copy_to(on)
            task = _task(loss, network, kept, held, batch or usual_batch, quality)
            return network, run_training(task, schedule, resume, report)

        network, status = with_cpu_fallback(learn, target, device)
        result = TrainingResult(**vars(status))
        if workers.rank() == 0 and not status.interrupted:
            # Low-rate video has no hidden frames at the real motion to choose by.
            if model is not None and loss == "supervised":
                result.blends = choose_blend(network, start, footage.held)
            write_whole(output, checkpoint.to_bytes(network), overwrite)
            resume.path.unlink(missing_ok=True)
    return result


def usual_batch_and_crop(device: torch.device) -> tuple[int, int]:
    return (48, 256) if device.type == "cuda" else (8, 128)


def _pausing(report: Callable[[Status], None], minutes: float) -> Callable[[Status], None]:
    """`report`, which also interrupts the run as Ctrl-C would once `minutes` from now are over."""
    if not minutes > 0:
        raise UsageError(f"--pause-after must be above zero, not {minutes}.")
    if threading.current_thread() is not threading.main_thread():
        raise UsageError("pause_after works only in the main thread: call train from there.")
    deadline = time.monotonic() + 60 * minutes

    def pausing(status: Status) -> None:
        report(status)
        if time.monotonic() > deadline:
            signal.raise_signal(signal.SIGINT)

    return pausing


def _check(arch: str | None, loss: str, quality: str, batch: int | None, crop: int | None) -> None:
    if arch not in (None, *ARCHITECTURES):
        raise UsageError(f"There is no --arch '{arch}': choose {' or '.join(ARCHITECTURES)}.")
    if loss not in LOSSES:
        raise UsageError(f"There is no --loss '{loss}': choose {' or '.join(LOSSES)}.")
    if quality not in QUALITIES:
        raise UsageError(f"There is no --quality '{quality}': choose {' or '.join(QUALITIES)}.")
    if batch is not None and batch < 2:
        raise UsageError(f"--batch must be at least 2, not {batch}.")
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
    loss: str, network: Network, kept: CropSampler, held: CropSampler, batch: int, quality: str
) -> TrainingTask:
    if loss == "supervised":
        return Supervised(network, kept, held, batch, polish=quality == "best")
    with seeded(0, held.device):
        triplets = held.sample(torch.arange(3, device=held.device).expand(4 * batch, -1))
    validator = partial(long_step_score, validation_set=triplets.transpose(0, 1).split(batch, 1))
    return Cycle(network, kept, validator, -(-batch // (CHAIN_FRAMES - 1)), Terms(teacher=0))
