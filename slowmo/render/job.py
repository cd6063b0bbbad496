"""The `interpolate` job: from an input file to an output file."""

import functools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slowmo.errors import SlowmoError, UsageError
from slowmo.frame import Frame
from slowmo.media.destination import Destination
from slowmo.media.inputs import open_clip
from slowmo.media.tracks import Carriage
from slowmo.media.writers import EncodingError, open_writer
from slowmo.render.options import Options
from slowmo.render.plan import Plan, make_plan, usual_path
from slowmo.render.report import Observer, Report
from slowmo.render.threads import write_behind
from slowmo.timeline import Schedule

if TYPE_CHECKING:
    from slowmo.model.engine import Engine

Location = str | PathLike[str]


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
        destination = None if output is None else Destination.parse(output)
        if destination is not None:
            destination.check(options.overwrite, protected)
        elif str(source) == "-":
            raise UsageError("A pipe has no name to give the result: add -o with one.")
        with open_clip(source, options.input_fps, options.salvage, options.loop) as clip:
            if destination is None:
                usual = usual_path(Path(source), clip, options)
                destination = Destination.parse(Path(folder, usual.name) if folder else usual)
                destination.check(options.overwrite, protected)
            plan = make_plan(clip, options, destination)
            with _explained(plan.destination):
                report = self._write(plan, protected, observer or Observer())
        if plan.destination.path is not None:
            self._protected.append(plan.destination.path)
        return replace(report, elapsed=round(time.monotonic() - began, 3))

    def _write(self, plan: Plan, protected: Sequence[Path], observer: Observer) -> Report:
        clip, encoding, rate = plan.clip, plan.encoding, plan.schedule.rate
        carriage = Carriage(clip, plan.schedule, self.options.audio, self.options.lossless)
        from slowmo.render.shots import Findings

        engine = self.engine
        findings = Findings()
        with (
            plan.destination.staged(self.options.overwrite, protected) as path,
            open_writer(path, clip.picture, encoding, rate, carriage, plan.frame_count) as writer,
            plan.frames(engine, findings) as frames,
        ):
            report = plan.report(writer.losses)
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
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "memory" not in str(error):
            raise
        raise SlowmoError(
            f"Memory ran out while making {destination}: try --quality fast or another --device."
        ) from error
    except BrokenPipeError:
        raise SlowmoError("The reader of the output stopped early: check its messages.") from None
    except (OSError, EncodingError) as error:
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
