"""Carrying out a plan: in one go, or as segments that are made by workers, stored and joined."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from slowmo.device import choose_device
from slowmo.errors import SlowmoError, UsageError
from slowmo.frame import Frame
from slowmo.job.failures import explained
from slowmo.job.fingerprint import fingerprint
from slowmo.job.frame_list import Row, frame_list, rows_of
from slowmo.job.partition import assign, split_job
from slowmo.job.plan import Plan, Source, make_plan, open_source
from slowmo.job.progress import Progress
from slowmo.job.store import SegmentStore, claimed, folder_for
from slowmo.job.worker import SegmentWorker, findings_in, output_frames, rows_in
from slowmo.media.write.destination import Destination
from slowmo.media.write.segment import append_segment, dry_run
from slowmo.media.writers import Writer, open_writer
from slowmo.model.engine import Engine
from slowmo.render.options import Options
from slowmo.render.report import Observer, Report
from slowmo.render.shots import Findings
from slowmo.runtime.concurrency import write_behind
from slowmo.runtime.distributed import WorkerProcesses, exchange, launcher_group, own_device
from slowmo.runtime.launcher import launcher_rank


def load_engine(options: Options, devices: Sequence[str]) -> Engine:
    for name in devices:  # A wrong name is refused now, and not by the worker that gets it.
        choose_device(name)
    return Engine(options.model, options.quality, own_device(devices), options.precision)


def announce_work(plan: Plan, engine: Engine) -> None:
    # All of a job's segments must come from the same kernels, whoever makes them and when.
    frames = math.inf if split_job(plan, engine.device.type) else plan.frame_count or math.inf
    engine.expect(frames * plan.clip.info.width * plan.clip.info.height)


class JobRunner:
    def __init__(
        self,
        source: Source,
        plan: Plan,
        engine: Engine,
        protected: Sequence[Path],
        observer: Observer,
    ) -> None:
        self._source, self._plan, self._engine = source, plan, engine
        self._protected, self._observer = protected, observer
        self._segments = split_job(plan, engine.device.type)
        announce_work(plan, engine)

    def run(self, may_segment: bool) -> Report:
        if launcher_rank() is None:
            return self._run_here(may_segment)
        with launcher_group():
            return self._run_under_torchrun()

    def _run_here(self, may_segment: bool) -> Report:
        """In this process, and one more for each further device."""
        plan, path = self._plan, self._plan.destination.path
        with nullcontext() if path is None else claimed(path) as folder:
            if folder is None or not (may_segment and self._segments):
                return self._in_one_go(folder)
            report, store = self._prepare(folder)
            missing = self._missing(store)
            report = self._announce(report, missing)
            own, *others = assign(missing, len(plan.options.devices))
            job = (self._source, plan.options, plan.destination, store)
            tasks = [partial(_make_segments, *job, part) for part in others if part]
            with WorkerProcesses(tasks, plan.options.devices[1:]) as workers:
                progress = Progress(self._observer, store, others, partial(workers.done, 0))
                SegmentWorker(plan, self._engine, store, progress.advanced).make(own)
                while not workers.done():
                    progress.catch_up()
                progress.catch_up()
            return self._join(report, store)

    def _run_under_torchrun(self) -> Report:
        """With torchrun's other workers. The first holds the folder, and joins the segments."""
        rank, path = launcher_rank() or 0, self._plan.destination.path
        assert path is not None
        # Nobody starts, and so nobody finishes, before all have checked the output and agree.
        _check_agreement(len(self._segments))
        with ExitStack() as cleanup:
            folder = folder_for(path) if rank else cleanup.enter_context(claimed(path))
            if not self._segments:
                report = self._plan.report([]) if rank else self._in_one_go(folder)
            else:
                report = self._take_part(rank, folder)
        return exchange(report)[0]

    def _take_part(self, rank: int, folder: Path) -> Report:
        report, store = self._prepare(folder)
        _check_agreement(store.key)
        lists = exchange([] if rank else self._missing(store))
        if not (folder / "lock").exists():
            raise SlowmoError(
                f"This worker can't see {folder}: put the output in a folder that all share."
            )
        report = self._announce(report, lists[0])
        parts = assign(lists[0], len(lists))
        progress = Progress(self._observer, store, [] if rank else parts[1:])
        SegmentWorker(self._plan, self._engine, store, progress.advanced).make(parts[rank])
        exchange(None)
        progress.catch_up()
        return report if rank else self._join(report, store)

    @contextmanager
    def _output(self, folder: Path | None, rows: Iterable[Row]) -> Iterator[Writer]:
        """`rows` are for the frame list, and are read once all frames are written."""
        plan = self._plan
        info, rate, count = plan.clip.info, plan.schedule.rate, plan.frame_count
        with (
            frame_list(plan.options, self._protected) as write_rows,
            plan.destination.staged(plan.options.overwrite, self._protected, folder) as path,
            open_writer(path, info, plan.encoding, rate, plan.tracks, count) as writer,
        ):
            yield writer
            write_rows(rows)

    def _in_one_go(self, folder: Path | None) -> Report:
        plan = self._plan
        findings = Findings(frames=[] if plan.options.frame_list else None)
        rows = () if findings.frames is None else rows_of(findings.frames, plan.schedule.rate)
        with (
            self._output(folder, rows) as writer,
            output_frames(plan, self._engine, findings) as frames,
        ):
            report = plan.report(writer.losses)
            self._observer.starting(report)

            def write(frame: Frame) -> None:
                writer.write(frame)
                self._observer.advanced()

            write_behind(write, frames)
            if not writer.count:
                raise UsageError(f"{plan.clip.name} ends before --start: give an earlier time.")
        return finished(plan, report, writer.count, findings)

    def _prepare(self, folder: Path) -> tuple[Report, SegmentStore]:
        losses, header = dry_run(self._plan.tracks, self._plan.encoding)
        key = fingerprint(self._plan, self._engine, len(self._segments), header)
        return self._plan.report(losses), SegmentStore(folder, key)

    def _missing(self, store: SegmentStore) -> list[range]:
        return [segment for segment in self._segments if not store.verify(segment)]

    def _announce(self, report: Report, missing: Sequence[range]) -> Report:
        report = replace(report, resumed=self._segments[-1].stop - sum(map(len, missing)))
        self._observer.starting(report)
        return report

    def _join(self, report: Report, store: SegmentStore) -> Report:
        with self._output(store.folder, rows_in(store, self._segments)) as writer:
            findings = findings_in(store, self._segments, self._plan)
            for segment in self._segments:
                append_segment(store.path(segment), writer, self._plan.clip.info)
                if writer.count != segment.stop:
                    raise SlowmoError(f"{store.path(segment)} is damaged: run this again.")
        return finished(self._plan, report, writer.count, findings)


def finished(plan: Plan, report: Report, frames: int, findings: Findings) -> Report:
    start, end = plan.schedule.time_map.start, plan.schedule.end
    cuts, repeats = (
        [round(float(t), 6) for t in times if t > start and (end is None or t < end)]
        for times in (findings.cuts, findings.repeats)
    )
    return replace(report, frames=frames, cuts=cuts, repeats=repeats, damage=plan.clip.damage)


def _make_segments(
    source: Source,
    options: Options,
    destination: Destination,
    store: SegmentStore,
    segments: Sequence[range],
    device: str,
) -> None:
    """All that a further worker process does."""
    with (
        open_source(source, options) as clip,
        explained(destination, clip.files),
    ):
        engine = load_engine(options, [device])
        SegmentWorker(make_plan(clip, options, destination), engine, store).make(segments)


def _check_agreement(value: object) -> None:
    if len(set(exchange(value))) > 1:
        raise SlowmoError(
            "The workers differ in input, model, options, kind of device or version: "
            "make them alike."
        )
