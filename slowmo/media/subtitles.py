"""Carrying a subtitle track: its cues retimed, and rewritten if the container needs that."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer

from slowmo.media.demux import fraction
from slowmo.timeline import TimeMap

TEXT_CODECS = ("ass", "ssa", "subrip", "srt", "webvtt", "mov_text", "text")
COPIED_CODECS = {
    ".mp4": ("mov_text",),
    ".mov": ("mov_text",),
    ".mkv": ("ass", "subrip", "webvtt", "hdmv_pgs_subtitle", "dvd_subtitle", "dvb_subtitle"),
    ".webm": ("webvtt",),
}
_TEXT_ENCODERS = {".mp4": "mov_text", ".mov": "mov_text", ".mkv": "subrip", ".webm": "webvtt"}
_MILLISECOND = Fraction(1, 1000)


def add_text_encoder(output: OutputContainer, source: Any, kind: str) -> Any:
    source.codec_context.open(strict=False)
    stream: Any = output.add_stream(_TEXT_ENCODERS[kind], time_base=_MILLISECOND)
    stream.codec_context.subtitle_header = source.codec_context.subtitle_header
    return stream


def rewrite_text(source: Iterator[Any], encoder: Any) -> Iterator[av.Packet]:
    for packet in source:
        cue = packet.stream.codec_context.decode2(packet)
        if cue is not None and len(cue):
            rewritten = encoder.codec_context.encode_subtitle(cue)
            rewritten.time_base, rewritten.pts = packet.time_base, packet.pts
            rewritten.duration = packet.duration
            yield rewritten


def retime_cues(
    source: Iterator[av.Packet], origin: Fraction, time_map: TimeMap, duration: Fraction
) -> Iterator[av.Packet]:
    last = -1
    for packet in source:
        if packet.pts is None:
            continue
        tick = fraction(packet.time_base)
        start = packet.pts * tick - origin
        # A picture subtitle has no length: a later packet clears it.
        end = start + ((packet.duration or 0) * tick or _MILLISECOND)
        if shown := time_map.interval(start, end, duration):
            # Cues may start together, but MP4 needs their stamps to differ.
            last = max(round(shown[0] / _MILLISECOND), last + 1)
            packet.time_base, packet.pts, packet.dts = _MILLISECOND, last, last
            if packet.duration:
                packet.duration = max(1, round(shown[1] / _MILLISECOND) - last)
            yield packet
