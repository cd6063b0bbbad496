"""Reading what travels beside a decoded frame: orientation, chroma siting and HDR data."""

import struct
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import Colorspace, Interpolation

from slowmo.frame import PixelFormat
from slowmo.media.clip import StreamInfo
from slowmo.media.pixels import format_of, plane_views
from slowmo.timeline import ONE

_UPRIGHT = (1 << 16, 0, 0, 0, 1 << 16)
STEREO = "the stereoscopic layout tag"
_STEREO_MODES = {
    (1, 0): "left_right",
    (1, 1): "right_left",
    (2, 0): "top_bottom",
    (2, 1): "bottom_top",
}
"""By FFmpeg's type, and its flag for swapped eyes."""
_EXTRAS = {
    "DOVI_RPU_BUFFER": "Dolby Vision's per-frame data (its base layer is kept)",
    "DYNAMIC_HDR_PLUS": "HDR10+ per-frame data",
    "AMBIENT_VIEWING_ENVIRONMENT": "the HDR ambient viewing environment (amve)",
    "A53_CC": "closed captions inside the video stream",
    "ICC_PROFILE": "the ICC profile",
    "STEREO3D": STEREO,
    "SPHERICAL": "the 360-degree projection tag",
}


def _side_data(frame: av.VideoFrame) -> dict[str, bytes]:
    try:
        return {kind.name: bytes(frame.side_data[kind]) for kind in frame.side_data}
    except ValueError:  # av 18 refuses the lot if one kind is newer than it knows.
        return {}


def _chroma_site(frame: av.VideoFrame) -> str:
    """av 18 doesn't tell, so enlarge a known slope in a copy, which inherits the siting."""
    matrix = Colorspace.ITU601  # Any that the scaler knows.
    probe = frame.reformat(16 if frame.width != 16 else 32, 16, "yuv420p", matrix, matrix)
    slope = np.arange(8, dtype="uint8") * 16
    across, down = (plane[:, :8] for plane in plane_views(probe, PixelFormat("yuv"))[1:])
    across[:], down[:] = slope, slope[:, None]
    full = probe.reformat(format="yuv444p", interpolation=Interpolation.BILINEAR)
    # Chroma that sits on a luma sample keeps its value there.
    left, top = (plane[6, 6] == slope[3] for plane in plane_views(full, PixelFormat("yuv"))[1:])
    return "topleft" if left and top else "left" if left else "center"


def stream_info(frame: av.VideoFrame, pixel_aspect: Fraction = ONE) -> StreamInfo:
    data, form = _side_data(frame), format_of(frame)
    matrix = mastering = light = None
    if "DISPLAYMATRIX" in data:
        matrix = struct.unpack_from("9i", data["DISPLAYMATRIX"])
    if "MASTERING_DISPLAY_METADATA" in data:
        *numbers, has_primaries, has_luminance = struct.unpack_from(
            "22i", data["MASTERING_DISPLAY_METADATA"]
        )
        if has_primaries and has_luminance:
            mastering = tuple(map(Fraction, numbers[::2], numbers[1::2]))
    if "CONTENT_LIGHT_LEVEL" in data:
        light = struct.unpack_from("2I", data["CONTENT_LIGHT_LEVEL"])
    return StreamInfo(
        frame.width,
        frame.height,
        form if form.subsampling == (1, 1) else replace(form, chroma_site=_chroma_site(frame)),
        pixel_aspect,
        None if matrix is None or matrix[:5] == _UPRIGHT else matrix,
        mastering,
        light,
        tuple(name for kind, name in _EXTRAS.items() if kind in data),
        icc_profile=data.get("ICC_PROFILE"),
        stereo_mode=_STEREO_MODES.get(struct.unpack_from("2i", data.get("STEREO3D", bytes(8)))),
    )
