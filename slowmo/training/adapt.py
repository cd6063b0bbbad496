"""`adapt`: fine-tuning a model on the clips that it is about to interpolate."""

import functools
import json
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from slowmo.device import CPU
from slowmo.errors import UsageError
from slowmo.media.clip import StreamInfo
from slowmo.media.read.autorotate import AutoRotated
from slowmo.model import checkpoint
from slowmo.model.network import Network
from slowmo.paths import Location, user_path
from slowmo.render.options import Number
from slowmo.runtime.distributed import own_device
from slowmo.training import workers
from slowmo.training.data.crops import Shot, rescaled
from slowmo.training.data.holdout import check_lengths, hold_out_windows
from slowmo.training.data.matched_shots import common_zoom, read_matched_shots
from slowmo.training.data.sources import length_of, open_clips
from slowmo.training.depth.joint import PAPER, Alongside, Joint, JointTerms
from slowmo.training.depth.learn import joint_task, load_intrinsics
from slowmo.training.depth.parallax import NoDepthError, baselines
from slowmo.training.fallback import with_cpu_fallback
from slowmo.training.files import as_paths, beside, check_output, write_whole
from slowmo.training.losses.perceptual import load_perceptual
from slowmo.training.recipes import DEFAULT_LOSS, Recipe, recipes_for, sampler_for, task_for
from slowmo.training.search import Outcome, Search
from slowmo.training.selection import view_scale
from slowmo.training.tasks.task import TrainingTask
from slowmo.training.trainer import Status, TrainingSchedule

DEFAULT_MINUTES = 3
CROSS_TASK = JointTerms(photometric=0, smoothness=0, forward_backward=0, cross_task=0.02)
GEOMETRY_PAIRS = 24


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` did. The scores are estimates in dB, from frames that were never answers."""

    output: Path
    before: float
    after: float
    """Equal to `before` if nothing helped; the output then holds the starting weights."""
    steps: int
    interrupted: bool
    stopped_early: bool = False
    """Whether it ended with time to spare, since more training gained nothing."""
    sharpness: float = 1.0
    """Of the new frames, over that of the starting model's."""
    view_scale: float = 1.0
    """The size at which the output looks for motion, over the starting model's."""
    frames: int = 0
    """How many held-out frames the scores are from."""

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
    tell: Callable[[str], None] = lambda line: None,
) -> Adaptation:
    """Fine-tune on the clips' own frames. The options are the command's, as keywords.

    `report` hears of each step, and `tell` of each stage and trial. Ctrl-C ends training early, and
    the best weights are still written.
    """
    began = time.monotonic()
    paths = as_paths(clips)
    output = (
        beside(paths[0], "_adapted.safetensors", "model") if output is None else user_path(output)
    )
    recipes = _recipes(loss, teacher, perceptual)
    if intrinsics and not geometry:
        raise UsageError("--intrinsics is for learning depth: add --geometry.")
    if minutes is None and steps is None:
        minutes = DEFAULT_MINUTES
    budget = TrainingSchedule(minutes, steps, recipes[0].learning_rate, checks=1, seed=seed)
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
            check_lengths(list(map(length_of, opened)))
            tell("Reading the footage.")
            zoom = common_zoom(start, opened)
            kept, windows = hold_out_windows(
                read_matched_shots(opened, start, own_device([device]), zoom=zoom)
            )

        def learn(on: torch.device) -> Outcome:
            first, tutor = start.copy_to(on), (given_teacher or start).copy_to(on)
            sampler = functools.lru_cache(1)(lambda zoom: sampler_for(kept, zoom, on))
            depth = None
            if geometry:
                try:
                    depth = _depth_task(first, kept, zoom, info, calibration, seed)
                except NoDepthError as error:
                    warn(f"{error}; adapting without --geometry.")

            def task(network: Network, recipe: Recipe) -> TrainingTask:
                own = zoom * view_scale(network) / view_scale(start)
                main = task_for(network, sampler(own), recipe, tutor, own, vgg and vgg.to(on))
                if depth is None:
                    return main
                depth.network = network
                return Alongside(main, depth, recipe.learning_rate)

            place = "cpu" if on == CPU else own_device([device])
            return Search(
                first, recipes, task, windows, zoom, budget, began, place, report, tell
            ).run()

        best, before, frames, status, early = with_cpu_fallback(learn, target, device)
        if workers.rank() == 0:
            chosen = {"loss": loss, "rounds": best.rounds, **best.estimate._asdict()}
            notes = {"adaptation": json.dumps(chosen)}
            write_whole(output, checkpoint.to_bytes(best.network, notes), overwrite)
    return Adaptation(
        output,
        before,
        before + best.estimate.gain,
        status.steps,
        status.interrupted,
        early,
        best.estimate.sharpness,
        view_scale(best.network) / view_scale(start),
        frames,
    )


def _depth_task(
    network: Network,
    shots: Sequence[Shot],
    zoom: float,
    info: StreamInfo,
    calibration: Tensor | None,
    seed: int,
) -> Joint:
    """Learns depth, and gives the cross-task loss. All trials share it, so its depth matures."""
    height, width = (round(zoom * side) for side in shots[0].frames.shape[1:3])
    views = [Shot(rescaled(frames, (height, width)), weight) for frames, weight in shots]
    pairs = baselines(network.eval(), views, GEOMETRY_PAIRS)
    return joint_task(network, pairs, info, calibration, seed, PAPER, CROSS_TASK)


def _recipes(loss: str, teacher: Location | None, perceptual: bool) -> list[Recipe]:
    recipes = recipes_for(loss)
    terms = recipes[0].terms
    if teacher and not terms.teacher:
        raise UsageError(f"--loss {loss} has no use for --teacher: choose a loss with ps.")
    if perceptual and not (terms.cycle or terms.long_step):
        raise UsageError(f"--loss {loss} has no use for --perceptual: choose another loss.")
    return recipes
