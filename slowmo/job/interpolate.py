"""The `interpolate` job: from an input file to an output file."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slowmo.errors import UsageError
from slowmo.job.default_output import default_plan
from slowmo.job.failures import check_readable, explained
from slowmo.job.plan import make_plan
from slowmo.media.clip import check_input_fps
from slowmo.media.inputs import open_clip
from slowmo.media.write.destination import Destination
from slowmo.paths import Location, user_path
from slowmo.render.options import Options
from slowmo.render.report import Observer, Report
from slowmo.runtime.launcher import launcher_rank

if TYPE_CHECKING:
    from slowmo.model.engine import Engine


class Session:
    """Runs jobs that share their options, loading the model once and only when it is needed."""

    def __init__(self, options: Options, protected: Sequence[Location] = ()) -> None:
        """No output will replace a path in `protected`, or another of this session's outputs."""
        self.options = options
        self._protected = list(map(user_path, protected))
        self._engine: Engine | None = None

    def run(
        self,
        source: Location,
        output: Location | None = None,
        observer: Observer | None = None,
        folder: Location | None = None,
    ) -> Report:
        """Without `output`, the result gets its default name, in `folder` or beside the input."""
        options, began, path = self.options, time.monotonic(), user_path(source)
        from_stdin = str(source) == "-"
        protected = [Path("/dev/stdin") if from_stdin else path, *self._protected]
        destination = None if output is None else Destination.parse(output)
        if destination is not None:
            destination.check(options.overwrite, protected)
        elif from_stdin:
            raise UsageError("A pipe has no name to give the result: add -o with one.")
        if not from_stdin:
            check_readable(path)
        piped = from_stdin or path.is_fifo() or str(output) == "-"
        if piped and launcher_rank() is not None:
            raise UsageError("torchrun's workers can't share a pipe: give them files.")
        name = os.path.expanduser(source)
        with open_clip(name, options.input_fps, options.salvage, options.loop) as clip:
            check_input_fps(clip, options.input_fps)
            if destination is None:
                plan = default_plan(clip, options, path, folder)
            else:
                plan = make_plan(clip, options, destination)
            protected += clip.files
            with explained(plan.destination, [] if piped else clip.files):
                plan.destination.check(options.overwrite, protected)
                # Only now, so that bad input is refused before torch has loaded.
                from slowmo.job.runner import JobRunner, load_engine

                self._engine = self._engine or load_engine(options, options.devices)
                runner = JobRunner(plan, self._engine, protected, observer or Observer())
                report = runner.run(may_segment=not piped)
        if plan.destination.path is not None:
            self._protected.append(plan.destination.path)
        return replace(report, elapsed=round(time.monotonic() - began, 3))


def interpolate(
    source: Location,
    output: Location | None = None,
    *,
    observer: Observer | None = None,
    **options: Any,
) -> Report:
    """Make `source` smoother or slower. The options are the command's, as keywords."""
    return Session(Options.parse(**options)).run(source, output, observer)
