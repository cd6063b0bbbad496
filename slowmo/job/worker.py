"""One worker's part of a job: making its segments and shelving them."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.job.partition import runs_in
from slowmo.job.plan import Plan
from slowmo.job.store import SegmentStore
from slowmo.media.write.segment import open_segment
from slowmo.runtime.concurrency import write_behind

if TYPE_CHECKING:
    from slowmo.model.engine import Engine
    from slowmo.render.shots import Findings


class SegmentWorker:
    def __init__(
        self,
        plan: Plan,
        engine: "Engine",
        store: SegmentStore,
        advanced: Callable[[], None] = lambda: None,
    ) -> None:
        """`advanced` is called after each frame, on the writing thread."""
        self._plan, self._engine, self._store, self._advanced = plan, engine, store, advanced
        self._input_state = self._look_at_input()

    def _look_at_input(self) -> tuple[int, int]:
        status = self._plan.clip.files[0].stat()
        return status.st_size, status.st_mtime_ns

    def make(self, segments: Sequence[range]) -> None:
        from slowmo.render.shots import Findings

        for run in runs_in(segments):
            findings = Findings()
            # One frame more, so that a cut between two runs' frames is seen by one of them.
            with (
                self._plan.frames(self._engine, findings, run[0].start, run[-1].stop + 1) as frames,
                closing(self._shelver(run, findings)) as shelver,
            ):
                next(shelver)
                write_behind(shelver.send, frames)
                shelver.send(None)

    def _shelver(
        self, run: Sequence[range], findings: "Findings"
    ) -> Generator[None, Frame | None, None]:
        """Is sent the frames, then None. Shelves a segment when the frame after it arrives."""
        plan, told = self._plan, {"cuts": 0, "repeats": 0}
        frame = yield
        for segment in run:
            draft = self._store.draft()
            with open_segment(draft, plan.clip.info, plan.encoding, plan.schedule.rate) as out:
                for _ in segment:
                    if frame is None:
                        raise SlowmoError(f"{plan.clip.name} ends early: get a whole copy.")
                    out.write(frame)
                    self._advanced()
                    frame = yield
            if self._look_at_input() != self._input_state:
                raise SlowmoError(f"{plan.clip.name} changed while it was read: run this again.")
            found: dict[str, Any] = {"damage": plan.clip.damage}
            for name in told:
                found[name] = list(map(str, getattr(findings, name)[told[name] :]))
                told[name] += len(found[name])
            self._store.keep(segment, draft, found)
        while True:
            yield


def findings_in(store: SegmentStore, segments: Sequence[range], plan: Plan) -> "Findings":
    """What the workers found. Damage is passed on to the clip, which may refuse it."""
    from slowmo.render.shots import Findings

    records = [store.record(segment) for segment in segments]
    for record in records:
        if record["damage"]:
            plan.clip.note_damage(record["damage"])
    cuts, repeats = (
        sorted({Fraction(time) for record in records for time in record[name]})
        for name in ("cuts", "repeats")
    )
    return Findings(cuts, repeats)
