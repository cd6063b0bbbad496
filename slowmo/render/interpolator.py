"""Frames between two arrays or tensors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

import numpy as np
import torch
from torch import Tensor

from slowmo.errors import UsageError
from slowmo.frame import Frame, measured_format
from slowmo.model.engine import Engine
from slowmo.paths import Location
from slowmo.render.alpha import from_warpable
from slowmo.render.layering import between_frames

Image = TypeVar("Image", np.ndarray, Tensor)
Layout = Literal["HWC", "CHW"] | None

_USUAL_CHANNELS = 4


class Interpolator:
    """A model, loaded once. `model` None takes the built-in weights."""

    def __init__(
        self,
        model: Location | None = None,
        quality: str = "balanced",
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.engine = Engine(None if model is None else Path(model), quality, device, precision)

    @overload
    def between(
        self, frame0: Image, frame1: Image, times: float, *, layout: Layout = None
    ) -> Image: ...

    @overload
    def between(
        self, frame0: Image, frame1: Image, times: Iterable[float] = ..., *, layout: Layout = None
    ) -> list[Image]: ...

    def between(
        self, frame0: Any, frame1: Any, times: Any = (0.5,), *, layout: Layout = None
    ) -> Any:
        """The frames at `times`, where 0 is `frame0` and 1 is `frame1`. One time gives one frame.

        Frames are arrays or tensors, H x W, H x W x C or C x H x W; `layout` settles a shape that
        could be either. With 2 or 4 channels, the last is straight alpha. The results have the
        shape, type and device of `frame0`, and no gradient.
        """
        given = [f if isinstance(f, Tensor) else np.asarray(f) for f in (frame0, frame1)]
        _check(*given)
        lone = not np.iterable(times)
        moments = _moments([times] if lone else times)
        axes = (1, 2, 0) if _channels_first(given[0].shape, layout) else range(given[0].ndim)
        arrays = [_as_array(frame).transpose(tuple(axes)) for frame in given]
        made = (array.reshape(arrays[0].shape) for array in self._between(arrays, moments))
        results = [_like(given[0], array.transpose(np.argsort(axes))) for array in made]
        return results[0] if lone else results

    def _between(self, arrays: list[np.ndarray], times: list[float]) -> Iterator[np.ndarray]:
        ends = {0.0: arrays[0], 1.0: arrays[1]}
        if np.array_equal(arrays[0], arrays[1], equal_nan=True):
            ends = dict.fromkeys(times, arrays[0])
        if inside := [t for t in times if t not in ends]:
            frames, engine = [Frame.from_array(array) for array in arrays], self.engine
            form = measured_format(frames) if frames[0].form.bits > 8 else frames[0].form
            engine.expect(frames[0].height * frames[0].width * (len(inside) + 2))
            paint = between_frames(engine, *(replace(frame, form=form) for frame in frames))
        for t in times:
            yield ends[t] if t in ends else Frame(from_warpable(paint(t), form), form).to_array()


def _as_array(frame: np.ndarray | Tensor) -> np.ndarray:
    if not isinstance(frame, Tensor):
        return frame
    narrow = frame.is_floating_point() and frame.itemsize < 4  # NumPy has no bfloat16.
    return (frame.float() if narrow else frame).numpy(force=True)


def _like(given: np.ndarray | Tensor, array: np.ndarray) -> np.ndarray | Tensor:
    """A contiguous copy of `array`, of the same kind as `given`."""
    if isinstance(given, Tensor):
        return torch.from_numpy(array.copy()).to(given.device, given.dtype)
    return array.astype(given.dtype, order="C")


def _check(first: np.ndarray | Tensor, second: np.ndarray | Tensor) -> None:
    kinds = [f"{tuple(frame.shape)} {frame.dtype}" for frame in (first, second)]
    if kinds[0] != kinds[1]:
        raise UsageError(f"The frames must match in shape and type, but are {' and '.join(kinds)}.")
    real = not first.is_complex() if isinstance(first, Tensor) else first.dtype.kind in "buif"
    if first.ndim not in (2, 3) or 0 in first.shape or not real:
        raise UsageError(
            f"A frame must be H x W, H x W x C or C x H x W real numbers, not {kinds[0]}."
        )


def _moments(times: Iterable[float]) -> list[float]:
    try:
        moments = [float(t) for t in times]
    except (TypeError, ValueError):
        raise UsageError(f"Times must be numbers from 0 to 1, not {times!r}.") from None
    if not all(0 <= t <= 1 for t in moments):
        raise UsageError(f"Times must be from 0 to 1, not {moments}.")
    return moments


def _channels_first(shape: tuple[int, ...], layout: Layout) -> bool:
    if layout not in (None, "HWC", "CHW"):
        raise UsageError(f"The layout must be 'HWC' or 'CHW', not {layout!r}.")
    if layout or len(shape) == 2:
        return layout == "CHW" and len(shape) == 3
    fewer, more = sorted(shape[::2])
    # Many channels, as in spectral images, are plain only if both sides are far longer.
    if more > _USUAL_CHANNELS and (fewer <= _USUAL_CHANNELS or 4 * fewer <= min(more, shape[1])):
        return shape[0] == fewer
    raise UsageError(
        f"A frame of shape {tuple(shape)} may have its channels first or last: "
        "give layout='HWC' or layout='CHW'."
    )
