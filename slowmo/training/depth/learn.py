"""Learning one clip's depth, for `motion --depth` and `bench`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from slowmo.device import CPU
from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.media.clip import Clip, StreamInfo
from slowmo.media.maps import read_intrinsics
from slowmo.model.geometry.camera import intrinsics_of
from slowmo.model.geometry.depth import Geometry
from slowmo.model.network import Network
from slowmo.render.view import rgb_view
from slowmo.training.data.matched_shots import read_matched_shots
from slowmo.training.depth.joint import LEARNING_RATE, PAPER, Joint, JointTerms
from slowmo.training.depth.parallax import Baseline, baselines
from slowmo.training.fallback import with_cpu_fallback
from slowmo.training.tasks.task import seeded
from slowmo.training.trainer import Status, TrainingSchedule, run_training

DEFAULT_MINUTES = 2
MOST_PIXELS = 60e6


def depth_schedule(minutes: float | None, steps: int | None, seed: int = 0) -> TrainingSchedule:
    minutes = DEFAULT_MINUTES if minutes is None and steps is None else minutes
    return TrainingSchedule(minutes, steps, LEARNING_RATE, checks=4, seed=seed)


def load_intrinsics(path: Path, info: StreamInfo) -> Tensor:
    intrinsics = intrinsics_of(torch.from_numpy(read_intrinsics(path)), info.height, info.width)
    if intrinsics[:2].min() < 0.05 or (intrinsics[2:] - 0.5).abs().max() > 0.2:
        raise SlowmoError(
            f"{path} is not for frames of {info.width}x{info.height}: give it in their "
            "pixels, with cx and cy near the middle."
        )
    return intrinsics


def joint_task(
    network: Network,
    pairs: Sequence[Baseline],
    info: StreamInfo,
    intrinsics: Tensor | None,
    seed: int,
    terms: JointTerms,
    flow_terms: JointTerms,
) -> Joint:
    small, shape = pairs[0].small, info.width * info.pixel_aspect / info.height
    with seeded(seed, small.device):
        geometry = Geometry(small.shape[2:], float(shape), intrinsics)
    return Joint(network, geometry.to(small.device), pairs, terms, flow_terms)


def learn_depth(
    clip: Clip,
    network: Network,
    schedule: TrainingSchedule,
    intrinsics: Tensor | None = None,
    terms: JointTerms = PAPER,
    report: Callable[[Status], None] = lambda status: None,
    device: str = "auto",
) -> tuple[Geometry, Status]:
    """Train new depth and pose networks, and with them `network`, in place.

    They train where `network` is. `device` is the name that the user gave that place.
    """
    target = next(network.parameters()).device
    shots = read_matched_shots([clip], network, CPU if target == CPU else device, MOST_PIXELS)
    start = {name: value.to(CPU, copy=True) for name, value in network.state_dict().items()}

    def learn(on: torch.device) -> tuple[Geometry, Status]:
        network.zero_grad()
        network.to(on).eval().load_state_dict(start)
        pairs = baselines(network, shots)
        task = joint_task(network, pairs, clip.info, intrinsics, schedule.seed, terms, terms)
        return task.geometry, run_training(task, schedule, report=report)

    return with_cpu_fallback(learn, target, device)


def small_picture(geometry: Geometry, frame: Frame) -> Tensor:
    """1 x 3 x h x w: what the depth network sees of a frame."""
    return rgb_view(frame, geometry.size)[None].to(geometry.start.device)
