"""Between FFmpeg's pixel formats and our planes, copying and converting only where needed."""

from typing import Any, Literal

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from slowmo.frame import UNSPECIFIED, Frame, PixelFormat

RGB_MATRIX, BT709, BT601 = 0, 1, 6
_SUBSAMPLING = {
    (1, 1): "444",
    (2, 1): "422",
    (2, 2): "420",
    (1, 2): "440",
    (4, 1): "411",
    (4, 4): "410",
}
_SCALER_MATRIX = {
    1: Colorspace.ITU709,
    4: Colorspace.FCC,
    7: Colorspace.SMPTE240M,
    9: Colorspace.BT2020,
    10: Colorspace.BT2020,
}
# The scaler's default rounding darkens a picture by more than a level.
_ACCURATE = (
    Interpolation.BICUBIC
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)
_GBR_TO_RGB = (2, 0, 1, 3)


def format_of(frame: av.VideoFrame) -> PixelFormat:
    """The layout that holds everything the frame's own does, with its colour tags."""
    pixel_format = frame.format
    components = pixel_format.components
    alpha = len(components) in (2, 4) or pixel_format.has_palette
    bits = max(8, *(component.bits for component in components))
    is_float = "f32" in pixel_format.name or "f16" in pixel_format.name
    family: Literal["yuv", "rgb", "grey"] = "grey" if len(components) < 3 else "yuv"
    if pixel_format.is_rgb or pixel_format.has_palette or pixel_format.name.startswith("xyz"):
        family = "rgb"
    subsampling = (4 // pixel_format.chroma_width(4), 4 // pixel_format.chroma_height(4))
    bits = 32 if is_float else min(bits, 16)
    if alpha and family == "grey" and 8 < bits < 16:
        bits = 16
    if family == "yuv":
        full_range = frame.color_range == ColorRange.JPEG or pixel_format.name.startswith("yuvj")
    else:
        full_range = family == "rgb" or frame.color_range != ColorRange.MPEG
    return PixelFormat(
        family,
        bits,
        alpha,
        subsampling,
        full_range=full_range,
        matrix=int(frame.colorspace) if family == "yuv" else UNSPECIFIED,
        primaries=int(frame.color_primaries) or UNSPECIFIED,
        transfer=int(frame.color_trc) or UNSPECIFIED,
    )


def format_name(form: PixelFormat) -> str:
    """FFmpeg's name for a pixel format: planar, except for grey with alpha."""
    depth = {8: "", 32: "f32le"}.get(form.bits, f"{form.bits}le")
    if form.family == "grey":
        return f"ya{depth or 8}" if form.alpha else f"gray{depth}"
    alpha = "a" if form.alpha else ""
    if form.family == "rgb":
        return f"gbr{alpha}p{depth}"
    return f"yuv{alpha}{_SUBSAMPLING[form.subsampling]}p{depth}"


def plane_views(frame: av.VideoFrame, form: PixelFormat) -> list[np.ndarray]:
    """Views of a frame in `format_name(form)`, in our order."""
    packed = 2 if form.family == "grey" and form.alpha else 1
    views = []
    for plane in frame.planes:
        padded: Any = plane
        row = plane.line_size // form.dtype.itemsize
        rows = np.frombuffer(padded, form.dtype, plane.height * row).reshape(plane.height, row)
        views += [rows[:, channel : plane.width * packed : packed] for channel in range(packed)]
    return [views[i] for i in _GBR_TO_RGB[: len(views)]] if form.family == "rgb" else views


def shown_matrix(form: PixelFormat, width: int, height: int) -> int:
    """The matrix that players use: for untagged video, BT.709 if HD and otherwise BT.601."""
    if form.matrix not in (UNSPECIFIED, RGB_MATRIX):
        return form.matrix
    return BT709 if width >= 1280 or height > 576 else BT601


def _range(form: PixelFormat) -> ColorRange:
    return ColorRange.JPEG if form.full_range else ColorRange.MPEG


def tag(target: Any, form: PixelFormat) -> None:
    """Set the colour tags of a frame or a codec context."""
    target.color_range = _range(form)
    target.colorspace = RGB_MATRIX if form.family == "rgb" else form.matrix
    target.color_primaries = form.primaries
    target.color_trc = form.transfer


class Converter:
    """Brings frames to one pixel format and size. Use each from one thread."""

    def __init__(self, form: PixelFormat, width: int, height: int, name: str | None = None) -> None:
        self.form, self.width, self.height = form, width, height
        self.name = name or format_name(form)
        self._scaler = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        layout = frame.format.name.replace("yuvj", "yuv")
        if (layout, frame.width, frame.height) == (self.name, self.width, self.height):
            return frame
        source = format_of(frame)
        source_matrix = shown_matrix(source, frame.width, frame.height)
        target_matrix = source_matrix if self.form.matrix == UNSPECIFIED else self.form.matrix
        return self._scaler.reformat(
            frame,
            self.width,
            self.height,
            self.name,
            _SCALER_MATRIX.get(source_matrix, Colorspace.ITU601),
            _SCALER_MATRIX.get(target_matrix, Colorspace.ITU601),
            _ACCURATE,
            _range(source),
            _range(self.form),
            threads=1,
        )

    def planes(self, frame: av.VideoFrame) -> tuple[np.ndarray, ...]:
        return tuple(plane_views(self(frame), self.form))


class Resizer:
    """Brings frames of up to 16 bits to one size, quickly. Use each from one thread."""

    def __init__(self, form: PixelFormat, width: int, height: int) -> None:
        self._form, self._size, self._scaler = form, (width, height), VideoReformatter()

    def __call__(self, frame: Frame) -> Frame:
        if (frame.width, frame.height) == self._size:
            return frame
        method = Interpolation.BICUBIC
        resized = self._scaler.reformat(to_av(frame), *self._size, interpolation=method, threads=1)
        return frame.with_planes(plane_views(resized, self._form))


def to_av(frame: Frame) -> av.VideoFrame:
    """A fresh, tagged copy of a frame for FFmpeg."""
    form, planes = frame.form, frame.planes
    result = av.VideoFrame(frame.width, frame.height, format_name(form))
    for target, plane in zip(plane_views(result, form), planes, strict=False):
        target[:] = plane
    tag(result, form)
    return result
