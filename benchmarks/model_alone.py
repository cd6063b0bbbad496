"""Times our model on decoded frames, as a whole and by stage. Needs no av."""

from collections import deque
from collections.abc import Callable, Sequence

from timing import seconds_per_call

from slowmo.frame import Frame
from slowmo.model.engine import EncodedFrame, Engine
from slowmo.render.alpha import warpable
from slowmo.render.matching import sample_range
from slowmo.render.parallel import in_parallel, worker_count
from slowmo.render.view import rgb_view

FRAMES_NEEDED = 4
"""Three pairs, so that the middle one has both neighbours."""


class ModelAlone:
    """Like the peers, it starts from pictures that are already on the device."""

    def __init__(self, engine: Engine, frames: Sequence[Frame], budget: float) -> None:
        self._engine, self._frames, self._budget = engine, frames, budget
        self._view_size = engine.view_size(frames[0].height, frames[0].width)
        self._inputs = [
            (
                [plane.to(engine.device) for plane in warpable(frame)],
                rgb_view(frame, self._view_size).to(engine.device),
            )
            for frame in frames
        ]

    def _seconds(self, work: Callable[[], object]) -> float:
        return seconds_per_call(work, self._engine.device, self._budget)

    def _still(self, number: int) -> EncodedFrame:
        return self._engine.prepare(*self._inputs[number], sample_range(self._frames[number].form))

    def per_new_frame(self, factor: int) -> float:
        """Seconds in a steady stream: all of a pair's work, shared among its new frames."""
        engine, times = self._engine, [step / factor for step in range(1, factor)]
        stills = [self._still(number) for number in range(FRAMES_NEEDED)]
        before, _, after = map(engine.match, stills, stills[1:], strict=False)

        def one_pair(_: int) -> None:
            pair = engine.match(stills[1], self._still(2))
            deque(engine.render(engine.plan(pair, before, after), times), maxlen=0)

        workers = worker_count(engine, self._frames[0])
        pairs = range(1 if workers == 1 else 2 * workers)
        seconds = self._seconds(lambda: list(in_parallel(one_pair, pairs, workers)))
        return seconds / len(pairs) / len(times)

    def stages(self, factor: int) -> dict[str, float]:
        """Each stage's seconds, shared among a pair's new frames."""
        engine, times = self._engine, [step / factor for step in range(1, factor)]
        stills = [self._still(number) for number in range(FRAMES_NEEDED)]
        before, pair, after = map(engine.match, stills, stills[1:], strict=False)
        plan = engine.plan(pair, before, after)
        work = {
            "view for the network": lambda: rgb_view(self._frames[1], self._view_size),
            "features": lambda: self._still(1),
            "matching": lambda: engine.match(stills[1], stills[2]),
            "paths": lambda: engine.plan(pair, before, after),
            "new frames": lambda: deque(engine.render(plan, times), maxlen=0),
        }
        return {stage: self._seconds(call) / len(times) for stage, call in work.items()}
