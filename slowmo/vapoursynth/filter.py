"""The filter: the command's plan and frames, for a node in place of a file."""

import functools
import math
from collections.abc import Callable, Generator
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import vapoursynth as vs

from slowmo.errors import SlowmoError, UsageError
from slowmo.frame import Frame
from slowmo.job.plan import Plan, make_plan, parse_only
from slowmo.job.random_access import RandomAccess
from slowmo.job.worker import output_frames
from slowmo.media.inputs import with_levels
from slowmo.media.write.destination import Destination
from slowmo.model.engine import Engine
from slowmo.render.options import Options
from slowmo.render.shots import Findings
from slowmo.vapoursynth.source import NodeClip, check_node, is_endless

_KEYWORDS = (
    *("factor", "fps", "slow", "ramp", "shutter", "input_fps", "ends", "loop", "repair"),
    *("cuts", "duplicates", "overlays", "mask", "model", "quality", "device", "precision"),
)
_MOST_FRAMES = 2**31 - 1
_FEWEST_KEPT = 32
_RESTART_FRAMES = 12
"""A fresh start costs about as much as going on through this many source frames."""

_Made = tuple[Frame, NodeClip, dict[str, Any]]


@functools.lru_cache(1)
def _engine(model: Path | None, changed: int, quality: str, device: str, precision: str) -> Engine:
    """Kept, because mpv runs the script again at each seek. `changed` is the model's file time."""
    return Engine(model, quality, device, precision)


def _plan(node: Any, options: Options) -> Plan:
    clip = with_levels(NodeClip(node, options.input_fps))
    return make_plan(clip, options, Destination.parse("-"))


def _frames_from(plan: Callable[[], Plan], engine: Engine, first: int) -> Generator[_Made]:
    clip, schedule = plan().clip, plan().schedule
    assert isinstance(clip, NodeClip)
    # Read on the core's own thread, which the core replaces while it waits. Any other thread's
    # request could find none free.
    with output_frames(plan(), engine, Findings(), first, reading=nullcontext) as frames:
        for frame in frames:
            clip.top_up()
            yield frame, clip, clip.props_at(schedule.time_map.source_time(frame.time))


def _fill(frames: RandomAccess[_Made], n: int, f: Any) -> Any:
    try:
        frame, clip, props = frames[n]
    except (vs.Error, SlowmoError) as error:  # The core cuts long messages, so drop the traceback.
        raise error.with_traceback(None) from None
    result = f.copy()
    for number, plane in enumerate(frame.planes):
        np.asarray(result[number])[:] = plane
    result.props.update(props | clip.latest_props)
    result.props.update(
        _DurationNum=frame.duration.numerator, _DurationDen=frame.duration.denominator
    )
    return result


def interpolate(clip: Any, factor: Any = None, **options: Any) -> Any:
    """`clip`, smoother or slower. The options and the frames are those of `slowmo interpolate`."""
    check_node(clip)
    parsed = parse_only(_KEYWORDS, {"factor": factor, **options}, "interpolate")
    model = parsed.model
    changed = model.stat().st_mtime_ns if model and model.exists() else 0
    engine = _engine(model, changed, parsed.quality, parsed.device, parsed.precision)
    plan = functools.cache(functools.partial(_plan, clip, parsed))
    keep = max(_FEWEST_KEPT, 2 * vs.core.num_threads)
    if is_endless(clip):
        if parsed.loop or parsed.repair:
            raise UsageError("loop and repair need the clip's length, which mpv doesn't give.")
        length, reach = _MOST_FRAMES, math.inf
        known, timing = parsed.input_fps or clip.fps, parsed.timing
        rate = timing.schedule(known).rate if known else timing.fps or Fraction(0)
    else:
        length, rate = plan().frame_count or 1, plan().schedule.rate
        reach = max(keep, _RESTART_FRAMES * length / clip.num_frames)
    frames = RandomAccess(functools.partial(_frames_from, plan, engine), keep, reach)
    blank = vs.core.std.BlankClip(
        clip, length=length, fpsnum=rate.numerator, fpsden=rate.denominator, keep=True
    )
    return vs.core.std.ModifyFrame(blank, blank, functools.partial(_fill, frames))
