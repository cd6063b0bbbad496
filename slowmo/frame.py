"""A picture as the planes it was stored in, with its moment in time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

UNSPECIFIED = 2
"""The ITU-T H.273 code for a colour tag that the file doesn't give."""

_NATIVE_BITS = {"uint8": 8, "uint16": 16, "float32": 32}
_WIDE_TYPES = ("float64", "int32", "uint32", "int64", "uint64")
"""Those that float32 would round."""


class Levels(NamedTuple):
    """The stretch that makes a picture's values look ordinary, as fractions of the full scale."""

    black: float = 0.0
    white: float = 1.0
    gamma: float = 1.0


@dataclass(frozen=True)
class PixelFormat:
    """How to read a frame's planes: Y U V, R G B or grey, then alpha if there is any."""

    family: Literal["yuv", "rgb", "grey"] = "rgb"
    bits: int = 8
    """8 is uint8, 9 to 16 are uint16, and 32 is any type without a full scale, such as float32."""
    alpha: bool = False
    subsampling: tuple[int, int] = (1, 1)
    """Luma pixels to each chroma pixel, across and down."""
    chroma_site: str = "left"
    """Where subsampled chroma sits among the luma samples: left, center or topleft."""
    full_range: bool = True
    matrix: int = UNSPECIFIED
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    levels: Levels = Levels()  # noqa: RUF009
    """For finding motion, and for outputs that can't hold the values. The planes keep theirs."""
    array_type: str | None = None
    """The source array's dtype, if not uint8, uint16 or float32."""
    low_range: bool = False
    """Whether 16 bits hold sensor counts that fill too little of them to be seen."""

    @property
    def peak(self) -> int | None:
        """The largest legal value; floats have none."""
        return None if self.bits == 32 else 2**self.bits - 1

    @property
    def dtype(self) -> np.dtype:
        """As FFmpeg holds the samples."""
        return np.dtype({8: "uint8", 32: "float32"}.get(self.bits, "uint16"))

    @property
    def plane_type(self) -> np.dtype:
        """As a frame holds the samples, which is always exactly."""
        return np.dtype(self.array_type) if self.array_type in _WIDE_TYPES else self.dtype

    @property
    def colours(self) -> int:
        """How many of the planes hold colour."""
        return 1 if self.family == "grey" else 3

    def is_stretched_for(self, target: PixelFormat) -> bool:
        """Whether the levels are applied on the way to `target`."""
        return target.bits < self.bits and (self.bits == 32 or self.low_range)


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture. Its planes may be the decoder's own memory, so never write to them."""

    planes: tuple[np.ndarray, ...]
    form: PixelFormat
    time: Fraction = Fraction(0)
    """Seconds from the start of the clip."""
    duration: Fraction = Fraction(1, 24)
    """Seconds until the next frame, or until the clip ends."""

    @property
    def height(self) -> int:
        return self.planes[0].shape[0]

    @property
    def width(self) -> int:
        return self.planes[0].shape[1]

    @property
    def end(self) -> Fraction:
        return self.time + self.duration

    @classmethod
    def from_array(
        cls, array: np.ndarray, time: Fraction = Fraction(0), duration: Fraction = Fraction(1, 24)
    ) -> Frame:
        """Wrap H x W or H x W x C. Two channels are grey and alpha; four are RGBA."""
        name = array.dtype.name
        native = name in _NATIVE_BITS
        channels = np.atleast_3d(array)
        count = channels.shape[2]
        form = PixelFormat(
            family="grey" if count < 3 else "rgb",
            bits=_NATIVE_BITS.get(name, 32),
            alpha=count in (2, 4),
            array_type=None if native else name,
        )
        planes = np.moveaxis(channels.astype(form.plane_type, copy=False), 2, 0)
        return cls(tuple(planes), form, time, duration)

    def to_array(self) -> np.ndarray:
        """The inverse of `from_array`, for planes of one size; grey gives H x W."""
        array = np.stack(self.planes, axis=2) if len(self.planes) > 1 else self.planes[0].copy()
        return cast(array, np.dtype(self.form.array_type)) if self.form.array_type else array

    def at(self, time: Fraction, duration: Fraction) -> Frame:
        return Frame(self.planes, self.form, time, duration)

    def with_straight_alpha(self) -> Frame:
        """For a frame whose colours were stored multiplied by its alpha."""
        *colours, alpha = self.planes
        opacity = np.where(alpha > 0, alpha / np.float32(self.form.peak or 1), np.float32(1))
        return self.with_planes([*(cast(c / opacity, c.dtype) for c in colours), alpha])

    def with_planes(self, planes: Iterable[np.ndarray]) -> Frame:
        return replace(self, planes=tuple(planes))


def cast(values: np.ndarray, dtype: np.dtype, peak: int | None = None) -> np.ndarray:
    """Floats as `dtype`, rounded and clipped if that holds whole numbers."""
    if values.dtype == dtype:
        return values
    if dtype.kind == "b":
        return values >= 0.5
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        exact = values.astype(float_type(dtype), copy=False)
        # The largest 64-bit integer may round up as a float, and would then overflow.
        top = np.nextafter(exact.dtype.type((peak or limits.max) + 1), exact.dtype.type(0))
        values = np.rint(exact).clip(limits.min, top)
    return values.astype(dtype, copy=False)


def float_type(dtype: np.dtype) -> np.dtype:
    """The smallest type, from float32 up, in which arithmetic keeps a sample's precision."""
    return np.result_type(dtype, "longdouble" if dtype.name.endswith("int64") else "float32")


def rescaled(plane: np.ndarray, offset: float, scale: float) -> np.ndarray:
    """`(plane - offset) / scale` as float32, which is rounded only after the subtraction."""
    values = plane.astype(float_type(plane.dtype))
    with np.errstate(over="ignore"):
        values -= offset
        values /= scale
        return values.astype("float32", copy=False)


def stretched(plane: np.ndarray, form: PixelFormat) -> np.ndarray:
    """A colour plane with its levels applied: float32 from 0 to 1, and 0 where it is NaN."""
    black, white, gamma = form.levels
    peak = form.peak or 1
    values = rescaled(plane, black * peak, (white - black) * peak)
    return np.fmin(np.fmax(values, 0), 1) ** gamma


def measured_format(frames: Sequence[Frame]) -> PixelFormat:
    """The frames' pixel format, with their levels."""
    form = replace(frames[0].form, levels=measure_levels(frames))
    if form.bits != 16 or form.family == "yuv" or form.transfer != UNSPECIFIED:
        return form
    planes = [plane for frame in frames for plane in frame.planes[: form.colours]]
    least, most = min(int(p.min()) for p in planes), max(int(p.max()) for p in planes)
    # Even a dark photograph has highlights above a sixteenth of the scale. Grey is mostly from
    # instruments, which also give 14 bits, or a narrow band far from 0.
    low = most < 2**12 or (form.family == "grey" and (most < 2**14 or most - least < 2**12))
    return replace(form, low_range=low and form.levels != Levels())


def measure_levels(frames: Iterable[Frame]) -> Levels:
    """Find the stretch for data that ignores its scale: 12 bits in 16, or floats above 1."""
    samples = []
    for frame in frames:
        step = max(1, min(frame.height, frame.width) // 256)
        count = 1 if frame.form.family == "yuv" else frame.form.colours
        scale = frame.form.peak or 1
        samples += [plane[::step, ::step].ravel() / scale for plane in frame.planes[:count]]
    values = np.concatenate(samples)
    # Maps often mark missing data with the type's extreme, in place of NaN.
    values = values[np.abs(values) < np.finfo(values.dtype).max]
    if not values.size:
        return Levels()
    black, middle, white = map(float, np.percentile(values, [0.1, 50, 99.9]))
    if white == black:  # A few bright specks are all there is to follow.
        black, white = float(values.min()), float(values.max())
    if white == black and not 0 <= black <= 1:
        return Levels(black, black + max(1, abs(black) * 2**-40))
    if white == black or (black > -0.1 and white < 1.1 and white - black > 0.3):
        return Levels()
    # Linear light leaves most of a picture near black, so lift its median to a quarter.
    median = min(max((middle - black) / (white - black), 0.03), 0.25)
    return Levels(black, white, float(np.log(0.25) / np.log(median)))
