"""New frames for arrays or tensors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import torch
from torch import Tensor

from slowmo.errors import UsageError
from slowmo.frame import Frame, measured_format
from slowmo.model.engine import Engine
from slowmo.paths import Location
from slowmo.render.alpha import from_warpable
from slowmo.render.layering import between_frames
from slowmo.render.options import Options
from slowmo.render.parallel import in_parallel, worker_count
from slowmo.render.stream import render
from slowmo.render.values import Number
from slowmo.runtime.windows import peek
from slowmo.timeline import Schedule

Layout = Literal["HWC", "CHW"] | None

_USUAL_CHANNELS = 4
_LEVEL_SAMPLES = 5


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
    def between[Image: (np.ndarray, Tensor)](
        self, frame0: Image, frame1: Image, times: float, *, layout: Layout = None
    ) -> Image: ...

    @overload
    def between[Image: (np.ndarray, Tensor)](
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
        given = [_as_given(frame0), _as_given(frame1)]
        _check(*given)
        lone = not np.iterable(times)
        moments = _moments([times] if lone else times)
        axes = _axes(given[0].shape, layout)
        arrays = [_as_array(frame).transpose(axes) for frame in given]
        results = [_like(given[0], array, axes) for array in self._between(arrays, moments)]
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
            workers = worker_count(engine, frames[0]) if len(inside) > 1 else 1
            made = in_parallel(paint, inside, workers)
        for t in times:
            yield ends[t] if t in ends else Frame(from_warpable(next(made), form), form).to_array()

    def sequence[Image: (np.ndarray, Tensor)](
        self,
        frames: Iterable[Image],
        factor: Number | None = None,
        *,
        fps: Number | None = None,
        slow: Number | None = None,
        ramp: str | None = None,
        shutter: Number | None = None,
        input_fps: Number = 24,
        ends: str = "auto",
        cuts: Location | Iterable[Number] = "auto",
        duplicates: str = "auto",
        overlays: str = "auto",
        layout: Layout = None,
    ) -> Iterator[Image]:
        """What the command would make of these frames, each made when it is asked for.

        `frames` is any iterable of frames as `between` takes them, or a batch with time first.
        The options are the command's.
        """
        keywords = {k: v for k, v in locals().items() if k not in ("self", "frames", "layout")}
        options = Options.parse(**keywords)
        assert options.input_fps is not None
        schedule = options.timing.schedule(options.input_fps)
        if options.ends == "trim":
            schedule = replace(schedule, trim_rate=options.input_fps)
        return self._sequence(frames, options.input_fps, schedule, options, layout)

    def _sequence(
        self, frames: Any, rate: Fraction, schedule: Schedule, options: Options, layout: Layout
    ) -> Iterator[Any]:
        first, given = peek(map(_as_given, frames))
        if first is None:
            return
        _check(first, first)
        axes = _axes(first.shape, layout)

        def wrapped(frame: np.ndarray | Tensor) -> Frame:
            _check(first, frame)
            # A copy, since a reader may fill the same buffer again while this frame is held.
            own = Frame.from_array(_as_array(frame).transpose(axes))
            return own.with_planes(plane.copy() for plane in own.planes)

        source = map(wrapped, given)
        opening = [next(source)]
        form = opening[0].form
        if form.bits > 8 and isinstance(frames, list | tuple | np.ndarray | Tensor):
            spread = frames[:: max(1, len(frames) // _LEVEL_SAMPLES)]
            form = measured_format([wrapped(_as_given(frame)) for frame in spread])
        elif form.bits > 8:
            opening += islice(source, _LEVEL_SAMPLES - 1)
            form = measured_format(opening)
        timed = (
            Frame(frame.planes, form, number / rate, 1 / rate)
            for number, frame in enumerate(chain(opening, source))
        )
        analysis = options.analysis(rate, measured=form.family == "grey" and form.bits > 8)
        for frame in render(self.engine, timed, schedule, analysis):
            self.engine.expect(frame.height * frame.width)
            yield _like(first, frame.to_array(), axes)


def _as_given(frame: Any) -> np.ndarray | Tensor:
    return frame if isinstance(frame, Tensor) else np.asarray(frame)


def _axes(shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    """The order that puts a frame's channels last."""
    return (1, 2, 0) if _channels_first(shape, layout) else tuple(range(len(shape)))


def _as_array(frame: np.ndarray | Tensor) -> np.ndarray:
    if not isinstance(frame, Tensor):
        return frame
    narrow = frame.is_floating_point() and frame.itemsize < 4  # NumPy has no bfloat16.
    return (frame.float() if narrow else frame).numpy(force=True)


def _like(given: np.ndarray | Tensor, array: np.ndarray, axes: tuple[int, ...]) -> Any:
    """A contiguous copy of `array`, which has its channels last, of the same kind as `given`."""
    array = array.reshape([given.shape[axis] for axis in axes]).transpose(np.argsort(axes).tolist())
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
    except TypeError, ValueError:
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
