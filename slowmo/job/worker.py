"""Making a planned job's frames, and one worker's segments of them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction

from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.job.frame_list import Row, rows_of
from slowmo.job.partition import runs_in
from slowmo.job.plan import Plan, is_measured
from slowmo.job.store import SegmentStore
from slowmo.media.clip import Clip
from slowmo.media.write.segment import open_segment
from slowmo.media.writers import Writer
from slowmo.model.engine import Engine
from slowmo.render.loop import Loop
from slowmo.render.repair import WithGaps
from slowmo.render.shots import CONTEXT_FRAMES, Analysis, Findings
from slowmo.render.stream import render
from slowmo.runtime.concurrency import read_ahead, write_behind

_FRAMES_OF_NO_HOLD, _SECONDS_OF_NO_HOLD = 4, Fraction(1, 4)


def _analysis_rate(plan: Plan) -> Fraction:
    """Low enough that no gap left by repairs, or between timed images, is taken for a hold."""
    clip = plan.clip
    gaps = [gap.after - gap.before for gap in plan.gaps]
    if clip.has_gaps and clip.duration:
        gaps.append(clip.duration)
    return min(
        [clip.rate, *(_FRAMES_OF_NO_HOLD / gap for gap in gaps if gap > _SECONDS_OF_NO_HOLD)]
    )


def analysis_for(plan: Plan) -> Analysis:
    analysis = plan.options.analysis(_analysis_rate(plan), is_measured(plan.clip))
    return replace(analysis, mask=plan.mask)


@contextmanager
def output_frames(
    plan: Plan,
    engine: Engine,
    findings: Findings,
    first: int = 0,
    stop: int | None = None,
    reading: Callable[[Iterator[Frame]], AbstractContextManager[Iterator[Frame]]] = read_ahead,
) -> Iterator[Iterator[Frame]]:
    """The output frames numbered from `first` up to `stop`, decoding only what they need."""
    clip, schedule, options = plan.clip, plan.schedule, plan.options
    analysis = analysis_for(plan)
    if plan.gaps:
        clip = WithGaps(clip, plan.gaps)
    source: Clip | Loop = clip
    if options.loop and schedule.end is not None:
        source = Loop(clip, schedule.time_map.start, schedule.end)
        analysis = replace(analysis, loop_points=source.loop_points)
    since = clip.rewind(schedule.moments(first)[0], CONTEXT_FRAMES)
    with reading(source.frames(since)) as frames:
        yield render(engine, frames, schedule, analysis, findings, first, stop)


class SegmentWorker:
    """Makes segments and stores each when the frame after it arrives, or the frames end."""

    def __init__(
        self,
        plan: Plan,
        engine: Engine,
        store: SegmentStore,
        advanced: Callable[[], None] = lambda: None,
    ) -> None:
        """`advanced` is called after each frame, on the writing thread."""
        self._plan, self._engine, self._store, self._advanced = plan, engine, store, advanced
        self._first_input_state = self._input_state()
        self._open_segment = ExitStack()
        self._writer: Writer | None = None

    def _input_state(self) -> tuple[int, int]:
        status = self._plan.clip.files[0].stat()
        return status.st_size, status.st_mtime_ns

    def make(self, segments: Sequence[range]) -> None:
        for run in runs_in(segments):
            self._unfinished, self._findings = deque(run), Findings(frames=[])
            self._recorded = {"cuts": 0, "repeats": 0}
            # One frame more, so that a cut between two runs' frames is seen by one of them.
            first, stop = run[0].start, run[-1].stop + 1
            with (
                output_frames(self._plan, self._engine, self._findings, first, stop) as frames,
                self._open_segment,
            ):
                write_behind(self._write, frames)
                self._store_if_full()
                if self._unfinished:
                    raise SlowmoError(f"{self._plan.clip.name} ends early: get a whole copy.")

    def _write(self, frame: Frame) -> None:
        self._store_if_full()
        if not self._unfinished:
            return
        if self._writer is None:
            plan, self._draft = self._plan, self._store.draft()
            self._writer = self._open_segment.enter_context(
                open_segment(self._draft, plan.clip.info, plan.encoding, plan.schedule.rate)
            )
        self._writer.write(frame)
        self._advanced()

    def _store_if_full(self) -> None:
        if self._writer is None or self._writer.count < len(self._unfinished[0]):
            return
        self._open_segment.close()
        self._writer, clip = None, self._plan.clip
        if self._input_state() != self._first_input_state:
            raise SlowmoError(f"{clip.name} changed while it was read: run this again.")
        found = {}
        for name, count in self._recorded.items():
            found[name] = list(map(str, getattr(self._findings, name)[count:]))
            self._recorded[name] += len(found[name])
        segment, origins = self._unfinished.popleft(), self._findings.frames or []
        rows = rows_of(origins[: len(segment)], self._plan.schedule.rate)
        del origins[: len(segment)]
        self._store.keep(segment, self._draft, {"damage": clip.damage, "rows": list(rows), **found})


def rows_in(store: SegmentStore, segments: Sequence[range]) -> Iterator[Row]:
    return (row for segment in segments for row in store.record(segment)["rows"])


def findings_in(store: SegmentStore, segments: Sequence[range], plan: Plan) -> Findings:
    """What the workers found. Damage is passed on to the clip, which may refuse it."""
    records = [store.record(segment) | {"rows": ()} for segment in segments]
    for record in records:
        if record["damage"]:
            plan.clip.note_damage(record["damage"])
    cuts, repeats = (
        sorted({Fraction(time) for record in records for time in record[name]})
        for name in ("cuts", "repeats")
    )
    return Findings(cuts, repeats)
