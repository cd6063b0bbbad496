"""The `interpolate` job: from an input file to an output file."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slowmo.errors import UsageError
from slowmo.job.adapted import Adapter, adapted
from slowmo.job.batch import Job, jobs_for
from slowmo.job.default_output import default_plan
from slowmo.job.failures import check_readable, explained
from slowmo.job.frame_list import check_frame_list
from slowmo.job.plan import Plan, Source, make_plan, open_source
from slowmo.media.clip import check_input_fps
from slowmo.media.write.destination import Destination
from slowmo.paths import Location, user_path
from slowmo.render.options import Options
from slowmo.render.report import Observer, Report
from slowmo.runtime.launcher import launcher_rank

if TYPE_CHECKING:
    from slowmo.model.engine import Engine


def _is_finished(destination: Destination) -> bool:
    """An output takes its name only when it is whole, so one that is there is finished."""
    path = destination.path
    if path is None or not path.exists():
        return False
    return any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0


class Session:
    """Runs jobs that share their options, loading the model once and only when it is needed."""

    def __init__(
        self, options: Options, jobs: Sequence[Job], adapter: Adapter | None = None
    ) -> None:
        """No output will replace an input of the `jobs`, or another of this session's outputs."""
        self.options, self._adapter = options, adapter
        self._protected = [*options.input_files, *(user_path(job.name) for job in jobs)]
        self._engine: Engine | None = None

    def run(self, job: Job, observer: Observer | None = None) -> Report:
        options, began, path = self.options, time.monotonic(), user_path(job.name)
        from_stdin = job.source == "-"
        protected = [Path("/dev/stdin") if from_stdin else path, *self._protected]
        may_exist = options.overwrite or options.skip_existing
        destination = None if job.output is None else Destination.parse(job.output, job.piped_kind)
        if destination is not None:
            destination.check(may_exist, protected)
        elif from_stdin:
            raise UsageError("A pipe has no name to give the result: add -o with one.")
        if not from_stdin:
            check_readable(path)
        piped = from_stdin or path.is_fifo() or str(job.output) == "-"
        if piped and launcher_rank() is not None:
            raise UsageError("torchrun's workers can't share a pipe: give them files.")
        with open_source(job.source, options, self._adapter is not None) as clip:
            check_input_fps(clip, options.input_fps)
            if destination is None:
                plan = default_plan(clip, options, path, job.folder)
            else:
                plan = make_plan(clip, options, destination)
            protected += clip.files
            with explained(plan.destination, [] if piped else clip.files):
                plan.destination.check(may_exist, protected)
                if options.skip_existing and _is_finished(plan.destination):
                    report = replace(plan.report([]), skipped=True)
                else:
                    check_frame_list(options, plan.destination, protected)
                    observer = observer or Observer()
                    report = self._carry_out(job.source, plan, protected, observer, piped, began)
        if plan.destination.path is not None:
            self._protected.append(plan.destination.path)
        return replace(report, elapsed=round(time.monotonic() - began, 3))

    def _carry_out(
        self,
        source: Source,
        plan: Plan,
        protected: Sequence[Path],
        observer: Observer,
        piped: bool,
        began: float,
    ) -> Report:
        # Only now, so that bad input is refused before torch has loaded.
        from slowmo.job.forecast import forecast
        from slowmo.job.runner import JobRunner, load_engine

        self._engine = self._engine or load_engine(self.options, self.options.devices)
        with adapted(self._adapter, source, plan, piped) as plan:
            options, engine = plan.options, self._engine
            if options.model != self.options.model:
                engine = load_engine(options, options.devices)
            if options.dry_run:
                return forecast(plan, engine, observer, began)
            return JobRunner(source, plan, engine, protected, observer).run(not piped)


def run_jobs(
    source: Location | Sequence[Location],
    output: Location | None,
    options: Options,
    observer: Observer | None = None,
    adapter: Adapter | None = None,
) -> Any:
    """A `Report`, or for a batch a list of them."""
    jobs = jobs_for(source, output, options)
    session = Session(options, jobs, adapter)
    reports = [session.run(job, observer) for job in jobs]
    return reports if jobs[0].in_batch else reports[0]
