"""Following a job that several workers are making."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from slowmo.job.store import SegmentStore
from slowmo.render.report import Observer

_LOOK_EVERY_SECONDS = 1


class Progress:
    """Tells the observer of this worker's frames, and of the others' as their segments appear."""

    def __init__(
        self,
        observer: Observer,
        store: SegmentStore,
        others: Sequence[Sequence[range]],
        check: Callable[[], object] = lambda: None,
    ) -> None:
        self._observer, self._store, self._check = observer, store, check
        self._awaited = [deque(segments) for segments in others]
        self._looked = time.monotonic()

    def advanced(self) -> None:
        self._observer.advanced()
        if time.monotonic() > self._looked + _LOOK_EVERY_SECONDS:
            self._check()
            self.catch_up()

    def catch_up(self) -> None:
        self._looked = time.monotonic()
        for segments in self._awaited:
            while segments and self._store.has(segments[0]):
                for _ in segments.popleft():
                    self._observer.advanced()
