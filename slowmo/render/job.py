"""The `interpolate` job: from an input file to an output file."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av

from slowmo.errors import SlowmoError, UsageError
from slowmo.frame import Frame
from slowmo.media.clip import Clip
from slowmo.media.destination import Destination
from slowmo.media.encoding import MOST_GIF_FPS, Encoding, Request, check_rate, choose_encoding
from slowmo.media.inputs import open_clip
from slowmo.media.tracks import Carriage
from slowmo.media.writers import open_writer
from slowmo.render.options import Options
from slowmo.render.report import Observer, Report
from slowmo.render.threads import read_ahead, write_behind
from slowmo.timeline import Schedule

if TYPE_CHECKING:
    from slowmo.model.engine import Engine
    from slowmo.render.shots import Findings

Location = str | PathLike[str]


@dataclass(frozen=True)
class Plan:
    """All that is settled before the first frame is made."""

    clip: Clip
    options: Options
    schedule: Schedule
    destination: Destination
    encoding: Encoding
    notes: tuple[str, ...]

    @property
    def frame_count(self) -> int | None:
        end = self.schedule.end
        return None if end is None or not self.clip.duration else self.schedule.frames_until(end)

    @contextmanager
    def frames(
        self, engine: "Engine", findings: "Findings", first: int = 0, stop: int | None = None
    ) -> Iterator[Iterator[Frame]]:
        """The output frames numbered from `first` up to `stop`, decoding only what they need."""
        from slowmo.render.loop import Loop
        from slowmo.render.shots import CONTEXT_FRAMES, Analysis
        from slowmo.render.stream import render

        clip, schedule, options = self.clip, self.schedule, self.options
        analysis = Analysis(clip.rate, options.find_cuts, options.find_repeats)
        source: Clip | Loop = clip
        if options.loop and schedule.end is not None:
            source = Loop(clip, schedule.time_map.start, schedule.end)
            analysis = replace(analysis, seams=source.seams)
        since = clip.rewind(schedule.moments(first)[0], CONTEXT_FRAMES)
        with read_ahead(source.frames(since)) as frames:
            yield render(engine, frames, schedule, analysis, findings, first, stop)


def _usual_path(source: Path, clip: Clip, schedule: Schedule) -> Path:
    """Beside the input, such as `in_8x.mp4`."""
    time_map = schedule.time_map
    multiple = schedule.rate * time_map.most_slowness / clip.rate
    if time_map.least_slowness != time_map.most_slowness:
        label = "ramp"
    elif (multiple * 100).denominator == 1:
        label = f"{float(multiple):g}x"
    else:
        label = f"{float(schedule.rate):.5g}fps"
    if source.name in ("", ".."):
        source = source.resolve()
    return source.parent / f"{source.name if source.is_dir() else source.stem}_{label}.mp4"


def _notes(clip: Clip, encoding: Encoding) -> list[str]:
    notes = []
    if clip.interlaced:
        notes.append("The input is interlaced, so each field counts as a frame.")
    if clip.variable_rate:
        notes.append("The input's rate varies; the output's is constant, with the same timing.")
    picture = encoding.picture
    if encoding.codec in ("h264", "hevc") and (picture.width % 2 or picture.height % 2):
        notes.append("An odd size needs 4:4:4 here, which some players refuse; .webm doesn't.")
    return notes


class Session:
    """Runs jobs that share their options, loading the model once and only when it is needed."""

    def __init__(self, options: Options, protected: Sequence[Location] = ()) -> None:
        """No output will replace a path in `protected`, or another of this session's outputs."""
        self.options = options
        self._protected = [Path(path) for path in protected]

    @functools.cached_property
    def engine(self) -> "Engine":
        from slowmo.model.engine import Engine

        options = self.options
        return Engine(options.model, options.quality, options.device, options.precision)

    def _request(self, destination: Destination) -> Request:
        return Request(
            destination.kind, self.options.codec, self.options.crf, self.options.lossless
        )

    def _plan(self, clip: Clip, place: Callable[[Schedule], Destination]) -> Plan:
        schedule = self.options.timing.schedule(clip.rate, clip.duration)
        destination = place(schedule)
        check_rate(destination.kind, schedule.rate)
        encoding = choose_encoding(self._request(destination), clip.picture, clip.codec)
        notes = _notes(clip, encoding)
        if destination.kind == ".gif" and schedule.rate > MOST_GIF_FPS:
            notes.append("The rate is held to 50 fps, as browsers play a faster GIF slowly.")
            schedule = replace(schedule, rate=MOST_GIF_FPS)
        return Plan(clip, self.options, schedule, destination, encoding, tuple(notes))

    def run(
        self,
        source: Location,
        output: Location | None = None,
        observer: Observer | None = None,
        folder: Location | None = None,
    ) -> Report:
        """Without `output`, the result gets its usual name, in `folder` or beside the input."""
        options, began = self.options, time.monotonic()
        protected = [Path(source), *self._protected]
        given = None if output is None else Destination.parse(output)
        if given is not None:
            self._request(given)
            given.check(options.overwrite, protected)
        elif str(source) == "-":
            raise UsageError("A pipe has no name to give the result: add -o with one.")

        def place(schedule: Schedule) -> Destination:
            usual = _usual_path(Path(source), clip, schedule)
            return given or Destination.parse(Path(folder, usual.name) if folder else usual)

        with open_clip(source, options.input_fps, options.salvage, options.loop) as clip:
            plan = self._plan(clip, place)
            with _explained(plan.destination):
                report = self._write(plan, protected, observer or Observer())
        if plan.destination.path is not None:
            self._protected.append(plan.destination.path)
        return replace(report, elapsed=round(time.monotonic() - began, 3))

    def _write(self, plan: Plan, protected: Sequence[Path], observer: Observer) -> Report:
        clip, encoding, rate = plan.clip, plan.encoding, plan.schedule.rate
        carriage = Carriage(clip, plan.schedule, self.options.audio, self.options.lossless)
        plan.destination.check(self.options.overwrite, protected)
        engine = self.engine
        from slowmo.render.shots import Findings

        findings = Findings()
        with (
            plan.destination.staged(self.options.overwrite, protected) as path,
            open_writer(path, clip.picture, encoding, rate, carriage, plan.frame_count) as writer,
            plan.frames(engine, findings) as frames,
        ):
            report = Report(
                clip.name,
                str(plan.destination),
                encoding.picture.width,
                encoding.picture.height,
                encoding.codec,
                encoding.pixel_format,
                clip.rate,
                rate,
                plan.frame_count,
                list(plan.notes),
                [*encoding.losses, *writer.losses],
            )
            observer.starting(report)

            def write(frame: Frame) -> None:
                writer.write(frame)
                observer.advanced()

            write_behind(write, frames)
            if not writer.count:
                raise UsageError(f"{clip.name} ends before --start: give an earlier time.")
        cuts, repeats = (
            _within(times, plan.schedule) for times in (findings.cuts, findings.repeats)
        )
        return replace(report, frames=writer.count, cuts=cuts, repeats=repeats, damage=clip.damage)


def _within(times: Sequence[Fraction], schedule: Schedule) -> list[float]:
    start, end = schedule.time_map.start, schedule.end
    return [round(float(t), 6) for t in times if t > start and (end is None or t < end)]


@contextmanager
def _explained(destination: Destination) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise SlowmoError("The reader of the output stopped early: check its messages.") from None
    except (OSError, av.FFmpegError) as error:
        advice = "check its folder and the free space"
        if not isinstance(error, OSError):
            advice = "try another format, such as .mkv"
        cause = error.strerror or error
        raise SlowmoError(f"Could not write {destination} ({cause}): {advice}.") from error


def interpolate(
    source: Location,
    output: Location | None = None,
    *,
    observer: Observer | None = None,
    **options: Any,
) -> Report:
    """Make `source` smoother or slower. The options are the command's, as keywords."""
    return Session(Options.parse(**options)).run(source, output, observer)
