"""What each video codec can do, and the settings that we give it."""

import re
from dataclasses import dataclass
from typing import Any

from slowmo.frame import PixelFormat
from slowmo.media.clip import StreamInfo


@dataclass(frozen=True)
class Codec:
    encoder: str
    depths: tuple[int, ...]
    settings: dict[str, str]
    """Quick ones: the encoder shares the processor with the model."""
    crf: int | None = None
    """A default that looks like the source."""
    lossless: dict[str, str] | None = None
    alpha: bool = False
    even_only: bool = False
    """Whether subsampled chroma needs even sides."""
    states_aspect: bool = False
    """Whether the stream itself holds a pixel aspect ratio, which Matroska relies on here."""
    states_hdr: bool = False
    profiles: tuple[str, ...] = ()
    """Only the codecs for editing have them."""


_X26X: dict[str, Any] = {"even_only": True, "states_aspect": True, "states_hdr": True}
_NVENC = {"preset": "p4", "rc": "vbr", "b": "0"}
_VP9 = {"deadline": "realtime", "cpu-used": "6", "row-mt": "1", "b": "0"}
_FFV1 = {"level": "3", "g": "1"}
_PRORES_PROFILES = ("proxy", "lt", "standard", "hq", "4444", "4444xq")
"""In the order of FFmpeg's numbers for them."""
FULL_CHROMA_PROFILES, EIGHT_BIT_DNXHR = ("4444", "4444xq", "444"), ("lb", "sq", "hq")
LEAST_DNXHR_SIZE = 256, 120
FRAME_PACKING = {"left_right": 3, "top_bottom": 4}
"""The stereo modes that x264 can state in the stream, and so in any container."""

CODECS = {
    "h264": Codec("libx264", (8, 10), {"preset": "veryfast"}, 18, {"qp": "0"}, **_X26X),
    "hevc": Codec(
        "libx265", (8, 10, 12), {"preset": "superfast"}, 15, {"x265-params": "lossless=1"}, **_X26X
    ),
    "av1": Codec("libsvtav1", (8, 10), {"preset": "10"}, 24, states_hdr=True),
    "vp9": Codec("libvpx-vp9", (8,), _VP9, 20, {"lossless": "1"}, alpha=True),
    # prores_ks takes over twice as long for no better a picture.
    "prores": Codec("prores_aw", (10,), {"vendor": "apl0"}, alpha=True, profiles=_PRORES_PROFILES),
    "dnxhr": Codec("dnxhd", (8, 10), {}, profiles=(*EIGHT_BIT_DNXHR, "hqx", "444")),
    "ffv1": Codec("ffv1", (8, 10, 12, 16), _FFV1, lossless=_FFV1, alpha=True),
    "h264_nvenc": Codec("h264_nvenc", (8,), _NVENC, 20, even_only=True, states_aspect=True),
    "hevc_nvenc": Codec("hevc_nvenc", (8, 10), _NVENC, 22, even_only=True, states_aspect=True),
    "av1_nvenc": Codec("av1_nvenc", (8, 10), _NVENC, 26),
}


_OTHER_NAMES = {
    "h264": ("avc", "avc1", "x264", "libx264"),
    "hevc": ("h265", "hvc1", "hev1", "x265", "libx265"),
    "av1": ("av01", "svtav1", "libsvtav1"),
    "vp9": ("vp09", "libvpxvp9"),
    "prores": ("proresks", "proresaw"),
    "dnxhr": ("dnxhd", "dnx"),
    "ffv1": (),
}


def canonical_name(typed: str) -> str:
    """Our name for a codec, such as `h264` for `H.264`. An unknown name is left as it is."""
    bare, nvenc = re.subn("nvenc", "", re.sub(r"[\W_]", "", typed.lower()))
    known = (name for name, others in _OTHER_NAMES.items() if bare in (name, *others))
    return next((name + "_nvenc" * nvenc for name in known), typed)


def canonical_profile(typed: str) -> str:
    """Such as `hq` for `ProRes 422 HQ`."""
    bare = re.sub(r"^(apple)?(prores|dnxhr)?(422)?", "", re.sub(r"[\W_]", "", typed.lower()))
    return {"": "standard", "xq": "4444xq"}.get(bare, bare)


def default_profile(name: str, form: PixelFormat) -> str | None:
    """The least that keeps the source's alpha, chroma and depth."""
    if name == "prores":
        return "4444" if form.alpha or form.subsampling == (1, 1) else "hq"
    if name == "dnxhr":
        return "444" if form.subsampling == (1, 1) else "hqx" if form.bits > 8 else "hq"
    return None


def _hdr_parameters(name: str, info: StreamInfo) -> list[str]:
    """HDR10 data in each encoder's own spelling. AV1 takes decimals and the others whole units."""
    display_key, light_key = {
        "h264": ("mastering-display", "cll"),
        "hevc": ("master-display", "max-cll"),
        "av1": ("mastering-display", "content-light"),
    }[name]
    parameters = []
    if info.mastering_display:
        units = [50_000] * 8 + [10_000] * 2
        values = [
            f"{float(value):.5f}" if name == "av1" else round(value * unit)
            for value, unit in zip(info.mastering_display, units, strict=True)
        ]
        display = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values)
        parameters.append(f"{display_key}={display}")
    if info.content_light:
        parameters.append("{}={},{}".format(light_key, *info.content_light))
    return parameters


def options(
    name: str, info: StreamInfo, crf: float | None, lossless: bool, profile: str | None = None
) -> dict[str, str]:
    codec = CODECS[name]
    chosen = dict(codec.settings)
    if lossless and codec.lossless:
        chosen |= codec.lossless
    elif codec.crf is not None:
        quality = codec.crf if crf is None else crf
        if name == "av1" or name.endswith("_nvenc"):
            quality = max(quality, 1)  # To these encoders, 0 means their own default.
        fractional = name in ("h264", "hevc")
        chosen["cq" if name.endswith("_nvenc") else "crf"] = str(
            quality if fractional else round(quality)
        )
    if info.form.subsampling != (1, 1):
        chosen["chroma_sample_location"] = info.form.chroma_site
    if profile:
        chosen["profile"] = (
            f"dnxhr_{profile}" if name == "dnxhr" else str(codec.profiles.index(profile))
        )
    if codec.states_hdr:
        key = {"h264": "x264-params", "hevc": "x265-params", "av1": "svtav1-params"}[name]
        parameters = [*filter(None, [chosen.get(key)]), *_hdr_parameters(name, info)]
        if name == "h264":
            parameters.append("sync-lookahead=0")  # It only holds more frames, 13 MB each in HD.
            # Its AVX-512 rate control differs from run to run, and so would a resumed job's frames.
            parameters.append("cpu-independent=1")
            if info.stereo_mode in FRAME_PACKING:
                parameters.append(f"frame-packing={FRAME_PACKING[info.stereo_mode]}")
        if name == "hevc":
            # Looking ahead doubles its memory, which at 4K is a gigabyte.
            parameters.append("log-level=none:rc-lookahead=1:bframes=0")
            # Or the header would describe the machine, and segments from two could not be joined.
            parameters.append("info=0")
        if parameters:
            chosen[key] = ":".join(parameters)
    return chosen
