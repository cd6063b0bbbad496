"""A VapourSynth node as one of our clips."""

import math
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import accumulate, count
from pathlib import Path
from typing import Any, Literal

import numpy as np
import vapoursynth as vs

from slowmo.errors import UsageError
from slowmo.frame import UNSPECIFIED, Frame, PixelFormat
from slowmo.media.clip import Clip, StreamInfo
from slowmo.timeline import ZERO, Clock

_ENDLESS_FRAMES = 100_000_000
"""mpv doesn't know a clip's length, and claims more than this."""
_OPENING_FRAMES = 48
"""Enough to tell 23.976 from 24 fps by times in milliseconds."""
_MOST_PROPS = 1000
"""Far more frames than are ever read ahead."""
_MILLISECOND, _MICROSECOND = Fraction(1, 1000), Fraction(1, 1_000_000)
_FAMILIES: dict[Any, Literal["yuv", "rgb", "grey"]] = {
    vs.YUV: "yuv",
    vs.RGB: "rgb",
    vs.GRAY: "grey",
}
_SITES = {1: "center", 2: "topleft"}
_RANGE = "_Range" if hasattr(vs, "Range") else "_ColorRange"
"""R73, which conda-forge's mpv brings, has the older name, with its values swapped."""
_STALE_PROPS = ("_AbsoluteTime", "_PictType", "_SceneChangePrev", "_SceneChangeNext")
"""These are true of one source frame only."""
_MPV_PROP = "_MP_IMAGE"
"""mpv needs it back on every frame, but it points into one that mpv frees a few reads later."""
_READS_PER_FRAME, _FRAMES_IN_HAND = 3, 24

_Read = tuple[tuple[np.ndarray, ...], dict[str, Any]]


def is_endless(node: Any) -> bool:
    return bool(node.num_frames > _ENDLESS_FRAMES)


def check_node(node: Any) -> None:
    if not isinstance(node, vs.VideoNode):
        raise UsageError(f"interpolate takes a VapourSynth video clip, not {type(node).__name__}.")
    if not (node.format and node.width):
        raise UsageError("The clip's format or size varies: resize it to one first.")
    is_float = node.format.sample_type == vs.FLOAT
    if node.format.color_family == vs.YUV if is_float else node.format.bits_per_sample > 16:
        raise UsageError(
            f"interpolate can't take {node.format.name}: convert it to RGBS, or to integers of up "
            "to 16 bits."
        )


def _pixel_format(layout: Any, props: Mapping[str, Any]) -> PixelFormat:
    family = _FAMILIES[layout.color_family]
    matrix = props.get("_Matrix", props.get("_ColorSpace", UNSPECIFIED))  # The second is mpv's.
    usual_range = vs.RANGE_LIMITED if family == "yuv" else vs.RANGE_FULL
    return PixelFormat(
        family,
        32 if layout.sample_type == vs.FLOAT else layout.bits_per_sample,
        subsampling=(1 << layout.subsampling_w, 1 << layout.subsampling_h),
        chroma_site=_SITES.get(props.get("_ChromaLocation", 0), "left"),
        full_range=family == "rgb" or props.get(_RANGE, usual_range) == vs.RANGE_FULL,
        matrix=int(matrix) if family == "yuv" else UNSPECIFIED,
        primaries=int(props.get("_Primaries", UNSPECIFIED)),
        transfer=int(props.get("_Transfer", UNSPECIFIED)),
    )


def _duration(props: Mapping[str, Any]) -> Fraction:
    """0 if it isn't given."""
    return Fraction(max(props.get("_DurationNum", 0), 0), props.get("_DurationDen") or 1)


class NodeClip(Clip):
    """It reads frames at once, which mpv allows only after the script has run.

    Without a rate, each frame lasts as long as its properties say. mpv's frames always do, and
    can be read only once.
    """

    name = "The clip"

    def __init__(self, node: Any, input_fps: Fraction | None) -> None:
        self._node, endless = node, is_endless(node)
        self._length: float = math.inf if endless else node.num_frames
        self._props: OrderedDict[int, dict[str, Any]] = OrderedDict()
        self._ahead: dict[int, _Read] = {}
        self._unread = 0
        self.latest_props: dict[str, Any] = {}
        """Those that are valid only for the frame that was read last."""
        with node.get_frame(0) as first:
            form = _pixel_format(node.format, first.props)
        self.info = StreamInfo(node.width, node.height, form)
        self._times: list[Fraction] | None = None
        """If the rate isn't constant: when each frame starts, as far as is known."""
        if node.fps or (input_fps and not endless):
            self.rate = input_fps or Fraction(node.fps)
            self.duration = None if endless else node.num_frames / self.rate
        elif endless:
            self._ahead = {n: read for n in range(_OPENING_FRAMES) if (read := self._read(n))}
            durations = [_duration(props) for _, props in self._ahead.values()]
            self.rate, self.duration = input_fps or self._clock(durations).rate, None
            self._times, self._elapsed = [ZERO], ZERO
        else:
            clock = self._clock([_duration(frame.props) for frame in node.frames(close=True)])
            self.rate, self.duration = clock.rate, clock.end
            self._times = [clock.time(n) for n in range(node.num_frames + 1)]

    @staticmethod
    def _clock(durations: list[Fraction]) -> Clock:
        if not durations[0]:
            raise UsageError("The clip has no frame rate: give input_fps, or use std.AssumeFPS.")
        starts = list(accumulate(durations[:-1], initial=ZERO))
        rounded = all((start / _MILLISECOND).denominator == 1 for start in starts)
        tick = _MILLISECOND if rounded else _MICROSECOND
        pts, last = [round(start / tick) for start in starts], round(durations[-1] / tick)
        return Clock.from_pts(pts, tick, ZERO, last)

    @property
    def files(self) -> list[Path]:
        return []

    def _read(self, number: int) -> _Read | None:
        """None past the end. Copies, since the core may be freed while they are in use."""
        if number >= self._length:
            return None
        try:
            frame = self._node.get_frame(number)
        except vs.Error as error:
            if not (is_endless(self._node) and "EOF" in str(error)):
                raise
            self._length = number
            return None
        with frame:
            props = {
                name: value
                for name, value in frame.props.items()
                if name not in _STALE_PROPS and not isinstance(value, vs.RawFrame | vs.RawNode)
            }
            self._unread = number + 1
            if _MPV_PROP in props:
                self.latest_props = {_MPV_PROP: props.pop(_MPV_PROP)}
            dtype = self.info.form.dtype
            return tuple(np.array(frame[n], dtype) for n in range(len(frame))), props

    def top_up(self) -> None:
        """Called for each output frame, it evens out the reading, so `latest_props` stay valid."""
        for _ in range(_READS_PER_FRAME if self.latest_props else 0):
            if len(self._ahead) < _FRAMES_IN_HAND and (read := self._read(number := self._unread)):
                self._ahead[number] = read

    def _add_time(self, times: list[Fraction], duration: Fraction) -> None:
        """mpv gives microseconds, of times that the file may have rounded to milliseconds."""
        step = 1 / self.rate
        self._elapsed += step if abs(duration - step) <= _MICROSECOND or not duration else duration
        on_grid = round(self._elapsed / step) * step
        time = on_grid if abs(on_grid - self._elapsed) <= _MILLISECOND else self._elapsed
        times.append(max(time, times[-1] + _MICROSECOND))

    def _time(self, number: int) -> Fraction:
        return number / self.rate if self._times is None else self._times[number]

    def _number_at(self, time: Fraction) -> int:
        """Of the frame showing then."""
        if self._times is None:
            return max(0, min(math.floor(time * self.rate), self._node.num_frames - 1))
        last = len(self._times) - (1 if self.duration is None else 2)
        return max(0, min(bisect_right(self._times, time) - 1, last))

    def props_at(self, time: Fraction) -> dict[str, Any]:
        """The properties of the frame showing then, which was read a moment ago."""
        return self._props.get(self._number_at(time)) or next(reversed(self._props.values()))

    def rewind(self, time: Fraction, count: int) -> Fraction:
        return self._time(max(0, self._number_at(time) - count - 1))

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        for number in count(self._number_at(start)):
            if (read := self._ahead.pop(number, None) or self._read(number)) is None:
                return
            planes, props = read
            self._props[number] = props
            self._props.move_to_end(number)
            if len(self._props) > _MOST_PROPS:
                self._props.popitem(last=False)
            if self._times is not None and len(self._times) == number + 1:
                self._add_time(self._times, _duration(props))
            time, end = self._time(number), self._time(number + 1)
            if end > time:
                yield Frame(planes, self.info.form, time, end - time)
