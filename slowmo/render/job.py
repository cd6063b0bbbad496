"""The `interpolate` job: from an input file to an output file."""

import functools
import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slowmo.errors import UsageError
from slowmo.media.destination import Destination
from slowmo.media.inputs import open_clip
from slowmo.render.crew import launcher_group, launcher_rank, own_device
from slowmo.render.failures import explained
from slowmo.render.making import Making
from slowmo.render.options import Options
from slowmo.render.plan import make_plan, usual_path
from slowmo.render.report import Observer, Report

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
        from slowmo.device import choose_device
        from slowmo.model.engine import Engine

        options = self.options
        for name in options.devices:
            choose_device(name)
        device = own_device(options.devices)
        return Engine(options.model, options.quality, device, options.precision)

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
        piped = str(source) == "-" or Path(source).is_fifo() or str(output) == "-"
        if piped and launcher_rank() is not None:
            raise UsageError("torchrun's workers can't share a pipe: give them files.")
        with open_clip(source, options.input_fps, options.salvage, options.loop) as clip:
            if destination is None:
                usual = usual_path(Path(source), clip, options)
                destination = Destination.parse(Path(folder, usual.name) if folder else usual)
                destination.check(options.overwrite, protected)
            plan = make_plan(clip, options, destination)
            with explained(plan.destination):
                making = Making(plan, self.engine, protected, observer or Observer())
                report = self._make(making, piped)
        if plan.destination.path is not None:
            self._protected.append(plan.destination.path)
        return replace(report, elapsed=round(time.monotonic() - began, 3))

    def _make(self, making: Making, piped: bool) -> Report:
        if launcher_rank() is not None:
            with launcher_group():
                return making.with_launched_workers()
        return making.here(may_segment=not piped)


def interpolate(
    source: Location,
    output: Location | None = None,
    *,
    observer: Observer | None = None,
    **options: Any,
) -> Report:
    """Make `source` smoother or slower. The options are the command's, as keywords."""
    return Session(Options.parse(**options)).run(source, output, observer)
