"""Reading what travels beside a decoded frame: orientation and HDR data."""

import struct
from fractions import Fraction

import av

from slowmo.media.clip import Picture
from slowmo.media.pixels import form_of
from slowmo.timeline import ONE

_UPRIGHT = (1 << 16, 0, 0, 0, 1 << 16)
_EXTRAS = {
    "DOVI_RPU_BUFFER": "Dolby Vision's per-frame data (its base layer is kept)",
    "DYNAMIC_HDR_PLUS": "HDR10+ per-frame data",
    "A53_CC": "closed captions inside the video stream",
    "ICC_PROFILE": "the ICC profile",
    "STEREO3D": "the stereoscopic layout tag",
    "SPHERICAL": "the 360-degree projection tag",
}


def _side_data(frame: av.VideoFrame) -> dict[str, bytes]:
    try:
        return {kind.name: bytes(frame.side_data[kind]) for kind in frame.side_data}
    except ValueError:  # av 18 refuses the lot if one kind is newer than it knows.
        return {}


def picture_of(frame: av.VideoFrame, pixel_aspect: Fraction = ONE) -> Picture:
    data = _side_data(frame)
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
    return Picture(
        frame.width,
        frame.height,
        form_of(frame),
        pixel_aspect,
        None if matrix is None or matrix[:5] == _UPRIGHT else matrix,
        mastering,
        light,
        tuple(name for kind, name in _EXTRAS.items() if kind in data),
    )
