"""All that is settled about a job before its first frame is made."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slowmo.errors import UsageError
from slowmo.job.mask import read_mask
from slowmo.media.clip import Clip
from slowmo.media.inputs import open_clip
from slowmo.media.tracks.muxing import TrackOptions
from slowmo.media.write.destination import Destination
from slowmo.media.write.encoding import (
    MOST_FPS,
    Encoding,
    Request,
    check_rate,
    choose_encoding,
    playback_warning,
)
from slowmo.render.options import Options
from slowmo.render.repair import Gap, gaps_in
from slowmo.render.report import Report
from slowmo.timeline import ZERO, Schedule

Source = str | tuple[str, ...]
"""An input's name, or the names of its images."""
_HIGH_SPEED_FPS = 100


@dataclass(frozen=True)
class Plan:
    clip: Clip
    options: Options
    schedule: Schedule
    destination: Destination
    encoding: Encoding
    notes: tuple[str, ...]
    mask: np.ndarray | None
    gaps: tuple[Gap, ...]
    """Where the frames to be repaired are."""

    @property
    def tracks(self) -> TrackOptions:
        options = self.options
        return TrackOptions(
            self.clip,
            self.schedule,
            options.audio,
            options.lossless,
            keep_metadata=options.keep_metadata,
        )

    @property
    def frame_count(self) -> int | None:
        end = self.schedule.end
        return None if end is None or not self.clip.duration else self.schedule.frames_until(end)

    def report(self, lost_tracks: list[str]) -> Report:
        clip, encoding = self.clip, self.encoding
        return Report(
            input=clip.name,
            output=str(self.destination),
            width=encoding.info.width,
            height=encoding.info.height,
            codec=encoding.codec,
            pixel_format=encoding.pixel_format,
            source_fps=clip.rate,
            fps=self.schedule.rate,
            frames=self.frame_count,
            notes=list(self.notes),
            not_carried=[*encoding.losses, *lost_tracks],
        )


def parse_only(known: Collection[str], options: dict[str, Any], function: str) -> Options:
    """For a function that takes only some of `interpolate`'s options."""
    for name in options:
        if name not in known:
            raise UsageError(f"{function} has no option '{name}': it takes {', '.join(known)}.")
    return Options.parse(**options)


def open_source(
    source: Source, options: Options, rereadable: bool = False
) -> AbstractContextManager[Clip]:
    rereadable |= options.loop or options.dry_run or bool(options.repair)
    fields, times = options.fields, options.times
    return open_clip(
        source, options.input_fps, options.salvage, rereadable, fields=fields, times=times
    )


def _notes(clip: Clip, options: Options, schedule: Schedule, encoding: Encoding) -> list[str]:
    notes = list(clip.notes)
    if clip.variable_rate and not clip.has_gaps:
        notes.append("The input's rate varies; the output's is constant, with the same timing.")
    slowed = schedule.time_map.most_slowness > 1 and not options.timing.fps
    if slowed and min(clip.rate, schedule.rate) >= _HIGH_SPEED_FPS:
        notes.append(
            f"The output has {float(schedule.rate):.5g} fps, more than most screens show: add "
            "--fps 30 to slow it with the input's own frames first, which is quicker and truer."
        )
    info = encoding.info
    if encoding.codec in ("h264", "hevc") and (info.width % 2 or info.height % 2):
        notes.append("An odd size needs 4:4:4 here, which some players refuse; .webm doesn't.")
    return notes


def _trimmed(schedule: Schedule, clip: Clip) -> Schedule:
    if (end := schedule.end) is None or clip.duration is None:
        return replace(schedule, trim_rate=clip.rate)
    last = end - 1 / clip.rate
    for frame in clip.frames(max(ZERO, clip.rewind(end, 1))):
        if frame.time >= end:
            break
        last = frame.time
    return schedule.ending_on(last)


def _check_cuts(clip: Clip, options: Options) -> None:
    for time in () if isinstance(options.cuts, str) else options.cuts:
        if time < 0 or (clip.duration and time > clip.duration):
            raise UsageError(
                f"--cuts has a cut at {float(time):g} s, which is outside {clip.name}: "
                "give seconds from its start."
            )


def make_plan(clip: Clip, options: Options, destination: Destination) -> Plan:
    _check_cuts(clip, options)
    limits: dict[str, Any] = {name: clip.time_of(code) for name, code in options.timecodes.items()}
    schedule = replace(options.timing, **limits).schedule(clip.rate, clip.duration)
    check_rate(destination.kind, schedule.rate)
    request = Request(
        destination.kind,
        options.codec,
        options.crf,
        options.lossless,
        profile=options.profile,
        keep_metadata=options.keep_metadata,
        piped=destination.path is None,
    )
    encoding = choose_encoding(request, clip.info, clip.codec)
    notes = _notes(clip, options, schedule, encoding)
    if (most := MOST_FPS.get(destination.kind)) and schedule.rate > most:
        notes.append(f"The rate is held to {most} fps, as browsers play a faster animation slowly.")
        schedule = replace(schedule, rate=most)
    if warning := playback_warning(encoding, schedule.rate):
        notes.append(warning)
    if options.loop and schedule.end is not None:
        from slowmo.render.loop import Loop  # It compares frames, which takes torch.

        end = Loop(clip, schedule.time_map.start, schedule.end).end_without_repeat()
        if end != schedule.end:
            notes.append("The last frame repeats the first, so the loop leaves it out.")
            schedule = replace(schedule, end=end)
    if options.ends == "trim":
        schedule = _trimmed(schedule, clip)
    mask = None if options.mask is None else read_mask(options.mask, clip.info)
    if mask is not None and not mask.any():
        notes.append(f"{options.mask} has no white area, so it keeps nothing still.")
    gaps = gaps_in(clip, options.repair)
    return Plan(clip, options, schedule, destination, encoding, tuple(notes), mask, gaps)


def is_measured(clip: Clip) -> bool:
    """Data from an instrument, in which a small change may be the very thing that is studied."""
    form = clip.info.form
    tiff = any(path.suffix.lower() in (".tif", ".tiff") for path in clip.files[:1])
    return tiff or form.bits == 32 or (form.family == "grey" and form.bits > 8)
