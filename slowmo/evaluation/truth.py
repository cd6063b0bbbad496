"""Scoring flow and depth where a folder holds the truth."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from slowmo.errors import SlowmoError
from slowmo.evaluation.scores import Errors, mean_errors
from slowmo.frame import Frame
from slowmo.media.clip import Clip
from slowmo.media.maps import DEPTH_SUFFIXES, FLOW_SUFFIXES, read_depth, read_flow
from slowmo.metrics import depth_errors, flow_errors
from slowmo.model.engine import Engine
from slowmo.model.ops.warp import resize, resize_flow
from slowmo.render.matching import prepare
from slowmo.training.depth.learn import learn_depth, load_intrinsics, small_picture
from slowmo.training.depth.parallax import NoDepthError
from slowmo.training.trainer import TrainingSchedule


@dataclass(frozen=True)
class Truth:
    """Files, by the number of the frame that they belong to."""

    flow: dict[int, Path] = field(default_factory=dict)
    depth: dict[int, Path] = field(default_factory=dict)
    intrinsics: Path | None = None
    gap: int = 1
    """How many frames a flow crosses."""


def files_for(folder: Path, images: Sequence[Path], suffixes: Sequence[str]) -> dict[int, Path]:
    """The files in `folder` that are named like the images."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    by_stem = {file.stem: file for file in files if file.suffix.lower() in suffixes}
    return {n: by_stem[image.stem] for n, image in enumerate(images) if image.stem in by_stem}


def truth_beside(images: Sequence[Path]) -> Truth:
    """What lies in flow/, depth/ and intrinsics.txt, next to the images' own folder."""
    scene = images[0].parent.parent
    return Truth(
        files_for(scene / "flow", images[:-1], FLOW_SUFFIXES),
        files_for(scene / "depth", images, DEPTH_SUFFIXES),
        next(scene.glob("intrinsics.txt"), None),
    )


def _fitting(truth: np.ndarray, path: Path, frame: Frame, known: np.ndarray) -> np.ndarray:
    if truth.shape[:2] != (frame.height, frame.width):
        raise SlowmoError(f"{path} is not {frame.width}x{frame.height}, as its frame is.")
    if not known.any():
        raise SlowmoError(f"{path} has no known pixel: remove it.")
    return truth


def score_flow(
    clip: Clip, truth: Truth, engines: Mapping[str, Engine], limit: int | None
) -> Errors:
    rows = []
    recent: list[Frame] = []
    for number, last in enumerate(islice(clip, limit) if truth.flow and engines else ()):
        recent = [*recent[-truth.gap :], last]
        if (path := truth.flow.get(number - truth.gap)) is None:
            continue
        true = read_flow(path)
        true = _fitting(true, path, last, np.isfinite(true).all(2))
        found = {"no motion": np.zeros_like(true)}
        for name, engine in engines.items():
            pair = engine.match(prepare(engine, recent[0]).encoded, prepare(engine, last).encoded)
            flow = resize_flow(engine.final_flow(pair)[:1], true.shape[:2])
            found[name] = flow[0].permute(1, 2, 0).cpu().numpy()
        rows.append({name: flow_errors(flow, true) for name, flow in found.items()})
    return mean_errors(rows)


def score_depth(
    clip: Clip,
    truth: Truth,
    engines: Mapping[str, Engine],
    limit: int | None,
    schedule: TrainingSchedule,
    notes: list[str],
    device: str,
) -> Errors:
    """Each engine's network learns depth from the frames alone, or notes why it can't."""
    if not engines or not truth.depth or min(truth.depth) >= (limit or np.inf):
        return {}
    read_depth(truth.depth[min(truth.depth)])  # A bad file fails now, not after the training.
    calibration = load_intrinsics(truth.intrinsics, clip.info) if truth.intrinsics else None
    learned = {}
    for name, engine in engines.items():
        try:
            learned[name], status = learn_depth(
                clip, copy.deepcopy(engine.network), schedule, calibration, device=device
            )
        except NoDepthError as error:
            notes.append(f"No depth score for {name} on {clip.name}. {error}.")
            continue
        if status.interrupted:
            raise KeyboardInterrupt
    rows = []
    for number, frame in enumerate(islice(clip, limit)):
        if (path := truth.depth.get(number)) is None:
            continue
        true = read_depth(path)
        true = _fitting(true, path, frame, true > 0)
        found = {"constant": np.ones_like(true)}
        with torch.inference_mode():
            for name, geometry in learned.items():
                disparity = resize(geometry.depth(small_picture(geometry, frame)), true.shape)
                found[name] = 1 / disparity[0, 0].cpu().numpy()
        rows.append({name: depth_errors(depth, true) for name, depth in found.items()})
    return mean_errors(rows)
