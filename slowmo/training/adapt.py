"""`adapt`: fine-tuning a model on the clips that it is about to interpolate."""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from slowmo.errors import UsageError
from slowmo.media.clip import StreamInfo
from slowmo.media.read.autorotate import AutoRotated
from slowmo.model import checkpoint
from slowmo.model.network import Network
from slowmo.model.slowmonet.net import SlowmoNet
from slowmo.paths import Location, user_path
from slowmo.render.options import Number
from slowmo.runtime.distributed import own_device
from slowmo.training import workers
from slowmo.training.data.crops import CropSampler, Shot, fitting_crop
from slowmo.training.data.holdout import hold_out_windows
from slowmo.training.data.matched_shots import read_matched_shots
from slowmo.training.data.sources import open_clips
from slowmo.training.depth.joint import PAPER, Alongside, JointTerms
from slowmo.training.depth.learn import joint_task, load_intrinsics
from slowmo.training.depth.parallax import NoDepthError, baselines
from slowmo.training.fallback import with_cpu_fallback
from slowmo.training.files import as_paths, beside, check_output, write_whole
from slowmo.training.losses.perceptual import load_perceptual
from slowmo.training.selection import CheckpointSelector
from slowmo.training.tasks.cycle import Cycle, Terms, Validator
from slowmo.training.tasks.task import TrainingTask
from slowmo.training.trainer import Status, TrainingSchedule, run_training

RECIPE = Terms(teacher=0.3, long_step=1, smoothness=0.005)
LOSSES = {
    "cc+ps+long-step": RECIPE,
    "cc+ps": replace(RECIPE, long_step=0),
    "cc": replace(RECIPE, teacher=0, long_step=0),
    "ps": replace(RECIPE, cycle=0, long_step=0),
    "long-step": replace(RECIPE, cycle=0, teacher=0),
    "cc+long-step": replace(RECIPE, teacher=0),
}
DEFAULT_LOSS = "cc+ps+long-step"
DEFAULT_MINUTES = 3
LEARNING_RATE = 3e-4
CHECKS = 3
CROSS_TASK = JointTerms(photometric=0, smoothness=0, forward_backward=0, cross_task=0.02)
GEOMETRY_PAIRS = 24


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` did. The scores are estimates in dB, from frames that it did not train on."""

    output: Path
    before: float
    after: float
    """Equal to `before` if nothing helped; the output then holds the starting weights."""
    steps: int
    interrupted: bool

    @property
    def helped(self) -> bool:
        """Whether the output is worth using in place of the starting model."""
        return self.after > self.before


def adapt(
    clips: Location | Iterable[Location],
    output: Location | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    model: Location | None = None,
    teacher: Location | None = None,
    loss: str = DEFAULT_LOSS,
    perceptual: bool = False,
    geometry: bool = False,
    intrinsics: Location | None = None,
    seed: int = 0,
    device: str = "auto",
    input_fps: Number | None = None,
    overwrite: bool = False,
    report: Callable[[Status], None] = lambda status: None,
    warn: Callable[[str], None] = warnings.warn,
) -> Adaptation:
    """Fine-tune on the clips' own frames. The options are the command's, as keywords.

    `report` hears of each step. Ctrl-C ends training early, and the best weights are still written.
    """
    paths = as_paths(clips)
    output = (
        beside(paths[0], "_adapted.safetensors", "model") if output is None else user_path(output)
    )
    terms = _terms(loss, teacher, perceptual)
    if intrinsics and not geometry:
        raise UsageError("--intrinsics is for learning depth: add --geometry.")
    if minutes is None and steps is None:
        minutes = DEFAULT_MINUTES
    schedule = TrainingSchedule(minutes, steps, LEARNING_RATE, checks=CHECKS, seed=seed)
    check_output(output, overwrite, [*paths, model, teacher])
    with workers.joined(device) as target:
        start = checkpoint.load(None if model is None else Path(model))
        given_teacher = checkpoint.load(Path(teacher)) if teacher else None
        with open_clips(paths, input_fps, warn) as opened:
            if geometry:
                opened = [AutoRotated(clip) for clip in opened]
                if len({(clip.info.width, clip.info.height) for clip in opened}) > 1:
                    raise UsageError("--geometry learns one camera: give clips of one frame size.")
            info = opened[0].info
            calibration = load_intrinsics(user_path(intrinsics), info) if intrinsics else None
            vgg = load_perceptual() if perceptual else None
            kept, windows = hold_out_windows(
                read_matched_shots(opened, start, own_device([device]))
            )

        def learn(on: torch.device) -> tuple[Network, Status, float]:
            network, selector = start.copy_to(on), CheckpointSelector(windows, on)
            tutor = given_teacher and given_teacher.copy_to(on)
            task: TrainingTask = task_for(network, kept, selector, terms, tutor, vgg and vgg.to(on))
            if geometry:
                try:
                    task = with_geometry(task, kept, info, calibration, seed)
                except NoDepthError as error:
                    warn(f"{error}; adapting without --geometry.")
            status = run_training(task, schedule, report=report)
            return network, status, selector.settle(network)

        network, status, gain = with_cpu_fallback(learn, target, device)
        if workers.rank() == 0:
            write_whole(output, checkpoint.to_bytes(network), overwrite)
    before = status.scores[0]
    return Adaptation(output, before, before + gain, status.steps, status.interrupted)


def task_for(
    network: Network,
    shots: Sequence[Shot],
    validator: Validator,
    terms: Terms,
    teacher: Network | None = None,
    perceptual: torch.nn.Module | None = None,
) -> Cycle:
    """The task that adapts `network`. Without a `teacher`, a frozen copy of it teaches."""
    device = next(network.parameters()).device
    crop, chains = (256, 8) if device.type == "cuda" else (192, 1)
    # CropSampler would enlarge smaller frames to fit the crop, and their motion with them.
    side = min(min(shot.frames.shape[1:3]) for shot in shots)
    crop = fitting_crop(crop, side)
    teacher = teacher or copy.deepcopy(network)
    if isinstance(network, SlowmoNet):
        network.polisher.requires_grad_(False)
    return Cycle(
        network, CropSampler(shots, crop, device), validator, chains, terms, teacher, perceptual
    )


def with_geometry(
    task: TrainingTask,
    shots: Sequence[Shot],
    info: StreamInfo,
    calibration: Tensor | None,
    seed: int,
) -> TrainingTask:
    """Learn depth alongside, and add the cross-task loss."""
    pairs = baselines(task.network.eval(), shots, GEOMETRY_PAIRS)
    joint = joint_task(task.network, pairs, info, calibration, seed, PAPER, CROSS_TASK)
    return Alongside(task, joint, LEARNING_RATE)


def _terms(loss: str, teacher: Location | None, perceptual: bool) -> Terms:
    if loss not in LOSSES:
        raise UsageError(f"There is no --loss '{loss}': choose {', '.join(LOSSES)}.")
    terms = LOSSES[loss]
    if teacher and not terms.teacher:
        raise UsageError(f"--loss {loss} has no use for --teacher: choose a loss with ps.")
    if perceptual and not (terms.cycle or terms.long_step):
        raise UsageError(f"--loss {loss} has no use for --perceptual: choose another loss.")
    return terms
