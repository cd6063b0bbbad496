"""Bringing source frames to the pixel format, size and orientation that an encoding stores."""

from dataclasses import replace

import av
import numpy as np

from slowmo.frame import Frame, cast, stretched
from slowmo.media.clip import StreamInfo
from slowmo.media.filters import Filter
from slowmo.media.pixels import Converter, tag, to_av
from slowmo.media.read.autorotate import upright
from slowmo.media.write.encoding import Encoding


def _to_integers(frame: Frame) -> Frame:
    """A frame as 16 bits, with its levels applied. Floats without any are clipped to 0..1."""
    form = frame.form
    colours = [stretched(plane, form) for plane in frame.planes[: form.colours]]
    alpha = [np.nan_to_num(plane) / (form.peak or 1) for plane in frame.planes[form.colours :]]
    planes = (cast(plane * 65535, np.dtype("uint16")) for plane in (*colours, *alpha))
    return Frame(tuple(planes), replace(form, bits=16, array_type=None))


def _on_black(frame: Frame) -> Frame:
    """Drop the alpha, so that colours which were hidden stay hidden."""
    form = frame.form
    opacity = frame.planes[-1].astype("float32") / (form.peak or 1)
    across, down = form.subsampling
    planes = []
    for index, plane in enumerate(frame.planes[:-1]):
        if form.family == "yuv" and index > 0:
            black, weight = 2 ** (form.bits - 1), opacity[::down, ::across]
        else:
            black, weight = 0 if form.full_range else 2 ** (form.bits - 4), opacity
        planes.append(cast(black + (plane.astype("float32") - black) * weight, form.dtype))
    return Frame(tuple(planes), replace(form, alpha=False))


class FrameConverter:
    """Does only the steps that the source and the encoding differ by; often none."""

    def __init__(self, source: StreamInfo, encoding: Encoding) -> None:
        target = encoding.info
        self._source, self._form = source, target.form
        self._turns = source.display_matrix != target.display_matrix
        size = (target.width, target.height)
        unturned = size[::-1] if self._turns and source.swaps_sides else size
        self._site = Filter("setparams", chroma_location=source.form.chroma_site)
        self._convert = Converter(target.form, *unturned)
        self._pack = Converter(target.form, *size, encoding.pixel_format)
        self._converts = (source.form, source.width, source.height) != (target.form, *unturned)

    def frame(self, frame: Frame) -> Frame:
        frame = frame.with_planes(frame.planes[: frame.form.colours + frame.form.alpha])
        if frame.form.is_stretched_for(self._form):
            frame = _to_integers(frame)
        if frame.form.alpha and not self._form.alpha:
            frame = _on_black(frame)
        planes = frame.planes
        if self._converts:
            (sited,) = self._site.feed(to_av(frame))
            planes = self._convert.planes(sited)
        if self._turns:
            planes = tuple(upright(plane, self._source) for plane in planes)
        return Frame(planes, self._form)

    def av_frame(self, frame: Frame) -> av.VideoFrame:
        packed = self._pack(to_av(self.frame(frame)))
        tag(packed, self._form)
        return packed
