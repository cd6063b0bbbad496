"""The `motion` job: from a clip to a folder of flow, occlusion masks and depth."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from slowmo.errors import SlowmoError, UsageError
from slowmo.export.camera_path import CameraPath
from slowmo.export.preview import preview
from slowmo.frame import Frame
from slowmo.media.clip import Clip, StreamInfo, check_input_fps
from slowmo.media.inputs import open_clip
from slowmo.media.maps import write_exr, write_flow
from slowmo.media.read.autorotate import AutoRotated
from slowmo.media.write.destination import FOLDER, Destination
from slowmo.media.writers import save
from slowmo.model.engine import Engine
from slowmo.model.ops.warp import resize, resize_flow, valid
from slowmo.paths import Location, user_path
from slowmo.render.options import Number, Timing, parse_rate
from slowmo.render.shots import Analysis, Span, spans
from slowmo.runtime.windows import peek
from slowmo.training.data.sources import length_of
from slowmo.training.depth.learn import depth_schedule, learn_depth, load_intrinsics
from slowmo.training.depth.parallax import NoDepthError
from slowmo.training.files import beside
from slowmo.training.trainer import Status

OUR_FILES = re.compile(
    r"flow(/\d+\.(flo|exr))?|occlusion(/\d+\.png)?|depth(/\d+\.(npy|exr))?"
    r"|preview\.mp4|camera\.json"
)
FLOW_BYTES, DEPTH_BYTES = 8, 4
FORMATS = ("flo", "exr")


@dataclass(frozen=True)
class Export:
    """What `motion` wrote."""

    output: Path
    frames: int
    """Each but the last has a flow and a mask."""
    cuts: list[int]
    """The frames whose flow is zero and whose mask is white, because the next is another shot."""


def motion(
    clip: Location,
    output: Location | None = None,
    *,
    format: str = "flo",
    depth: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    intrinsics: Location | None = None,
    start: Number | None = None,
    end: Number | None = None,
    model: Location | None = None,
    quality: str = "balanced",
    seed: int = 0,
    device: str = "auto",
    input_fps: Number | None = None,
    overwrite: bool = False,
    report: Callable[[Status], None] = lambda status: None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Export:
    """Export a clip's motion. The options are the command's, as keywords.

    `report` hears of each training step, and `progress` of the frames done and their total.
    """
    if not depth and (minutes, steps, intrinsics) != (None, None, None):
        raise UsageError("--minutes, --steps and --intrinsics are for learning depth: add --depth.")
    if (ending := format.lower().removeprefix(".")) not in FORMATS:
        raise UsageError(f"--format must be {' or '.join(FORMATS)}, not '{format}'.")
    schedule, timing = depth_schedule(minutes, steps, seed), Timing.parse(start=start, end=end)
    rate = None if input_fps is None else parse_rate(input_fps, "--input-fps")
    clip = user_path(clip)
    model, intrinsics = (user_path(each) if each else None for each in (model, intrinsics))
    folder = beside(clip, "_motion", "folder") if output is None else user_path(output)
    destination = Destination.at(folder, FOLDER, OUR_FILES)
    inputs = [each for each in (clip, model, intrinsics) if each]
    destination.check(overwrite, inputs)
    with open_clip(clip, rate, rereadable=True) as whole:
        check_input_fps(whole, rate)
        inputs += whole.files
        shown = AutoRotated(whole, timing.start, timing.end)
        if sum(1 for _ in zip(range(2), shown, strict=False)) < 2:
            raise SlowmoError(f"Motion takes two frames, and that much of {shown.name} has fewer.")
        calibration = load_intrinsics(intrinsics, shown.info) if intrinsics else None
        engine = Engine(model, quality, device)
        with destination.staged(overwrite, inputs) as stage:
            assert stage is not None
            _check_room(stage.parent, shown, FLOW_BYTES + DEPTH_BYTES * depth)
            path = None
            if depth:
                try:
                    geometry, status = learn_depth(
                        shown, engine.network, schedule, calibration, report=report, device=device
                    )
                except NoDepthError as error:
                    raise SlowmoError(f"{error}: leave out --depth.") from None
                if status.interrupted:
                    raise KeyboardInterrupt
                # An engine may run a copy of the network, made before it learned.
                path, engine = CameraPath(geometry), Engine(engine.network, quality, device)
            engine.expect(length_of(shown) * shown.info.width * shown.info.height)
            writer = _Writer(stage, engine, path, float(timing.start), ending == "exr")
            writer.write(shown, lambda done: progress(done, max(done, length_of(shown))))
    return Export(folder, writer.frames, writer.cuts)


def _check_room(place: Path, clip: Clip, pixel_bytes: int) -> None:
    needed = length_of(clip) * clip.info.width * clip.info.height * pixel_bytes
    if needed > (free := shutil.disk_usage(place).free):
        raise SlowmoError(
            f"This takes {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB are free: "
            "choose a part with --start and --end, or another disk."
        )


class _Writer:
    def __init__(
        self, folder: Path, engine: Engine, path: CameraPath | None, start: float, exr: bool
    ) -> None:
        self.folder, self.engine, self.path, self.start = folder, engine, path, start
        self.exr, self.frames = exr, 0
        self.cuts: list[int] = []

    def _file(self, part: str, suffix: str) -> Path:
        (self.folder / part).mkdir(parents=True, exist_ok=True)
        return self.folder / part / f"{self.frames:06d}{suffix}"

    def _store_flow(self, span: Span, both: Tensor | None) -> Tensor:
        """Write a span's flow and mask, and return the flow."""
        size = span.frame.height, span.frame.width
        flow, hidden = torch.zeros(1, 2, 1, 1), torch.full((1, 1, 1, 1), float(span.cut))
        if both is not None:
            both = resize_flow(both, self.engine.view_size(*size))
            flow, hidden = both[:1].cpu(), (~valid(both)[:1]).float().cpu()
        if not span.last:
            vectors = resize_flow(flow, size)[0].permute(1, 2, 0).numpy()
            mask = (resize(hidden, size)[0, 0] > 0.5).byte().numpy()
            if self.exr:  # Compositors count y upward.
                write_exr(self._file("flow", ".exr"), np.dstack([vectors * [1, -1], mask]))
            else:
                write_flow(self._file("flow", ".flo"), vectors)
            Image.fromarray(255 * mask).save(self._file("occlusion", ".png"), compress_level=1)
        return flow

    @torch.inference_mode()
    def _store(self, span: Span) -> Frame:
        both = None if span.pair is None else self.engine.final_flow(span.pair)
        flow, disparity = self._store_flow(span, both), None
        if self.path:
            disparity = self.path.follow(span, both, self.start + float(span.frame.time))
            depth = 1 / resize(disparity, (span.frame.height, span.frame.width))
            write, suffix = (write_exr, ".exr") if self.exr else (np.save, ".npy")
            write(self._file("depth", suffix), depth[0, 0].numpy())
        self.cuts += [self.frames] * span.cut
        self.frames += 1
        return preview(span.frame, flow, disparity)

    def write(self, clip: Clip, progress: Callable[[int], None]) -> None:
        def previews() -> Iterator[Frame]:
            # A frame that lasts long would be split in two, and the files count frames.
            frames = (frame.at(frame.time, 1 / clip.rate) for frame in clip)
            for span in spans(self.engine, frames, Analysis(clip.rate, repeats=False)):
                yield self._store(span)
                progress(self.frames)

        first, frames = peek(previews())
        assert first is not None
        info = StreamInfo(first.width, first.height, first.form, clip.info.pixel_aspect)
        save(self.folder / "preview.mp4", frames, info, clip.rate)
        if self.path:
            content = self.path.to_dict(clip.info.height, clip.info.width)
            (self.folder / "camera.json").write_text(json.dumps(content) + "\n")
