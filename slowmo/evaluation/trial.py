"""Hiding frames of one clip and having every method predict them, side by side."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import count, islice, pairwise
from typing import NamedTuple

from slowmo.evaluation.methods import Method
from slowmo.evaluation.scores import Score
from slowmo.evaluation.scoring import Measurable, Normaliser, score_frame
from slowmo.frame import Frame
from slowmo.media.clip import Clip


class Prediction(NamedTuple):
    image: Measurable
    score: Score
    seconds: float


class HiddenFrame(NamedTuple):
    """One hidden frame, and what each method made of it."""

    frame_number: int
    truth: Measurable
    true_sharpness: float
    predictions: dict[str, Prediction]


def kept_frames(clip: Clip, factor: int, limit: int | None) -> Iterator[Frame]:
    """One frame in `factor` of the first `limit`, as a clip at that fraction of the rate."""
    step = factor / clip.rate
    for number, frame in enumerate(islice(clip, 0, limit, factor)):
        yield frame.at(number * step, step)


class _Feed:
    """Shares one decoding among several readers, holding only what the slowest has yet to read.

    `itertools.tee` would do, but it frees its items 57 at a time, which at 4K is 700 MB.
    """

    def __init__(self, frames: Iterator[Frame]) -> None:
        self._frames = frames
        self._queues: list[deque[Frame | None]] = []
        self.decoding_seconds = 0.0

    def reader(self) -> Iterator[Frame]:
        queue: deque[Frame | None] = deque()
        self._queues.append(queue)

        def take() -> Frame | None:
            if not queue:
                began = time.perf_counter()
                frame = next(self._frames, None)
                self.decoding_seconds += time.perf_counter() - began
                for waiting in self._queues:
                    waiting.append(frame)
            return queue.popleft()

        return iter(take, None)

    def clock(self) -> float:
        """A clock that stands still during decoding."""
        return time.perf_counter() - self.decoding_seconds


def hidden_frames(
    clip: Clip, factor: int, limit: int | None, methods: Mapping[str, Method]
) -> Iterator[HiddenFrame]:
    """Each frame hidden between two kept ones. The methods are given only the kept frames."""
    normaliser, feed = Normaliser(clip.info), _Feed(kept_frames(clip, factor, limit))
    outputs = {
        name: method(feed.reader(), clip.rate / factor, factor) for name, method in methods.items()
    }
    kept = map(normaliser.normalise, feed.reader())
    # A second decoding, so that hidden frames needn't wait in memory while a model looks ahead.
    originals = iter(clip)
    for start, (before, after) in zip(count(0, factor), pairwise(kept)):
        for step in range(1, factor):
            skipped = 1 if step == 1 else 0  # Each pair starts with a kept frame.
            truth = normaliser.normalise(next(islice(originals, skipped, None)))
            t = step / factor
            source_sharpness = before.sharpness + (after.sharpness - before.sharpness) * t
            faded_luma = before.luma + (after.luma - before.luma) * t
            predictions = {}
            for name, output in outputs.items():
                began = feed.clock()
                frame = next(islice(output, skipped, None))
                seconds = feed.clock() - began
                image = normaliser.normalise(frame)
                predictions[name] = Prediction(
                    image, score_frame(image, truth, faded_luma, source_sharpness), seconds
                )
            yield HiddenFrame(start + step, truth, truth.sharpness / source_sharpness, predictions)
