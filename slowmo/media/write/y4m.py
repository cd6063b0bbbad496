"""The y4m header. FFmpeg's writer can't be told the pixel aspect ratio or chroma siting from av."""

from fractions import Fraction

from slowmo.media.clip import StreamInfo
from slowmo.media.pixels import format_name

MAGIC = b"YUV4MPEG2"
_SITES = {"left": "mpeg2", "center": "jpeg", "topleft": "paldv"}


def header(info: StreamInfo, rate: Fraction) -> bytes:
    form, aspect = info.form, info.pixel_aspect
    depth = "" if form.bits == 8 else str(form.bits)
    if form.family == "grey":
        layout = f"mono{depth}"
    else:
        layout = format_name(form)[3:6] + (depth and f"p{depth}")
    if layout == "420":
        layout += _SITES[form.chroma_site]
    fields = (
        f" W{info.width} H{info.height} F{rate.numerator}:{rate.denominator} Ip"
        f" A{aspect.numerator}:{aspect.denominator} C{layout}"
        f" XCOLORRANGE={'FULL' if form.full_range else 'LIMITED'}\n"
    )
    return MAGIC + fields.encode()
