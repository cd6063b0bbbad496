"""Reading what travels beside a decoded frame: orientation, chroma siting and HDR data."""

import struct
from dataclasses import replace
from fractions import Fraction

import av

from slowmo.media.clip import StreamInfo
from slowmo.media.pixels import format_of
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
_CHROMA_SITES = {1: "left", 3: "topleft", 5: "left"}
"""By FFmpeg's chroma location. Its scaler takes an unknown one for the centre."""


def stream_info(frame: av.VideoFrame, pixel_aspect: Fraction = ONE) -> StreamInfo:
    data = {kind.name: bytes(frame.side_data[kind]) for kind in frame.side_data}
    form = format_of(frame)
    if form.subsampling != (1, 1):
        form = replace(form, chroma_site=_CHROMA_SITES.get(frame.chroma_location, "center"))
    matrix = mastering = light = None
    if "DISPLAYMATRIX" in data:
        matrix = struct.unpack_from("9i", data["DISPLAYMATRIX"])
    if "MASTERING_DISPLAY_METADATA" in data:
        *numbers, has_primaries, has_luminance = struct.unpack_from(
            "22i", data["MASTERING_DISPLAY_METADATA"]
        )
        if has_primaries and has_luminance:
            mastering = tuple(map(Fraction, numbers[::2], numbers[1::2], strict=True))
    if "CONTENT_LIGHT_LEVEL" in data:
        light = struct.unpack_from("2I", data["CONTENT_LIGHT_LEVEL"])
    return StreamInfo(
        frame.width,
        frame.height,
        form,
        pixel_aspect,
        None if matrix is None or matrix[:5] == _UPRIGHT else matrix,
        mastering,
        light,
        tuple(name for kind, name in _EXTRAS.items() if kind in data),
        icc_profile=data.get("ICC_PROFILE"),
        stereo_mode=_STEREO_MODES.get(struct.unpack_from("2i", data.get("STEREO3D", bytes(8)))),
    )
