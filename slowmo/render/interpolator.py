"""Frames between two arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from torch import Tensor

from slowmo.errors import UsageError
from slowmo.frame import Frame, measure_levels
from slowmo.model.engine import Engine
from slowmo.render.alpha import restored
from slowmo.render.shots import prepare


class Interpolator:
    """A model, loaded once. `model` None takes the built-in weights."""

    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        quality: str = "balanced",
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.engine = Engine(None if model is None else Path(model), quality, device, precision)

    def between(
        self, frame0: np.ndarray, frame1: np.ndarray, times: Iterable[float] = (0.5,)
    ) -> list[np.ndarray]:
        """The frames at `times`, where 0 is `frame0` and 1 is `frame1`, in their shape and type.

        Frames are H x W or H x W x C. With 2 or 4 channels, the last is straight alpha.
        """
        arrays, times = (np.asarray(frame0), np.asarray(frame1)), [float(t) for t in times]
        _check(*arrays, times)
        frames = [Frame.from_array(array) for array in arrays]
        form = frames[0].form
        if form.bits > 8:
            form = replace(form, levels=measure_levels(frames))
        ends = {0.0: arrays[0], 1.0: arrays[1]}
        if np.array_equal(*arrays):
            ends = dict.fromkeys(times, arrays[0])
        inside = [t for t in times if t not in ends]
        made: Iterator[list[Tensor]] = iter(())
        if inside:
            self.engine.expect(frames[0].height * frames[0].width * (len(inside) + 2))
            stills = [prepare(self.engine, replace(frame, form=form)).still for frame in frames]
            made = self.engine.render(self.engine.plan(self.engine.match(*stills)), inside)
        results = (
            ends[t] if t in ends else Frame(restored(next(made), form), form).to_array()
            for t in times
        )
        return [result.astype(arrays[0].dtype).reshape(arrays[0].shape) for result in results]


def _check(first: np.ndarray, second: np.ndarray, times: list[float]) -> None:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        raise UsageError(
            f"The frames must match in shape and type, but are {first.shape} {first.dtype} "
            f"and {second.shape} {second.dtype}."
        )
    if first.ndim not in (2, 3) or not first.size or first.dtype.kind not in "buif":
        raise UsageError(
            f"A frame must be H x W or H x W x C real numbers, not {first.shape} {first.dtype}."
        )
    if not all(0 <= t <= 1 for t in times):
        raise UsageError(f"Times must be from 0 to 1, not {times}.")
