"""A job's frames on request: in any order, from any thread, and as quick in order as the job."""

import threading
from collections.abc import Callable, Generator

_MOST_RUNS = 2
"""Two, for a reader that goes back and forth between two places, as in a cross-fade."""


class _Run[Item]:
    """Frames that are made in order, of which the latest are kept."""

    def __init__(self, frames: Generator[Item], first: int) -> None:
        self.frames, self.oldest, self.stop = frames, first, first
        self.kept: dict[int, Item] = {}

    def get(self, index: int, keep: int) -> Item | None:
        while self.stop <= index:
            if (frame := next(self.frames, None)) is None:
                return None
            self.kept[self.stop] = frame
            self.stop += 1
            if len(self.kept) > keep:
                del self.kept[self.oldest]
                self.oldest += 1
        return self.kept[index]


class RandomAccess[Item]:
    def __init__(
        self, frames_from: Callable[[int], Generator[Item]], keep: int, reach: float
    ) -> None:
        """`keep` frames are held for late requests. A run goes on to one up to `reach` ahead."""
        self._frames_from, self._keep, self._reach = frames_from, keep, reach
        self._runs: list[_Run[Item]] = []
        """The one used last comes first."""
        self._lock = threading.Lock()

    def _take_run(self, index: int) -> _Run[Item]:
        near = [run for run in self._runs if run.oldest <= index <= run.stop + self._reach]
        if near:
            self._runs.remove(run := min(near, key=lambda run: index - run.stop))
            return run
        # A reader that steps backwards will want the frames before this one next.
        backwards = any(0 < run.oldest - index <= self._keep for run in self._runs)
        # The opening requests race each other, and mpv's frames can be read only once.
        first = max(0, index - self._keep + 1) if backwards or index < self._keep else index
        while len(self._runs) >= _MOST_RUNS:
            self._runs.pop().frames.close()
        return _Run(self._frames_from(first), first)

    def __getitem__(self, index: int) -> Item:
        with self._lock:
            run = self._take_run(index)
            frame = run.get(index, self._keep)
            self._runs.insert(0, run)  # Only now, so that a run that failed is forgotten.
        if frame is None:
            raise IndexError(f"There is no frame {index}: the clip has ended.")
        return frame
