"""Carrying a subtitle track: its cues retimed, and rewritten if the container needs that."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple, cast

import av
from av.container import OutputContainer
from av.subtitles.subtitle import SubtitleSet

from slowmo.media.read.demux import fraction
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
_ASS_FIELDS_BEFORE_TEXT = 8


class _Cue(NamedTuple):
    start: Fraction
    end: Fraction
    line: bytes
    """An ASS event, which is what FFmpeg decodes all text subtitles to."""


def add_text_encoder(output: OutputContainer, source: Any, kind: str) -> Any:
    source.codec_context.open(strict=False)
    stream: Any = output.add_stream(_TEXT_ENCODERS[kind], time_base=_MILLISECOND)
    stream.codec_context.subtitle_header = source.codec_context.subtitle_header
    return stream


def _with_valid_text(packet: Any) -> av.Packet:
    """FFmpeg refuses a cue that is not UTF-8."""
    data, counted = bytes(packet), packet.stream.codec_context.name == "mov_text"
    text = data[2 : 2 + int.from_bytes(data[:2])] if counted else data
    valid = text.decode(errors="replace").encode()
    if valid == text:
        return cast(av.Packet, packet)
    return av.Packet(len(valid).to_bytes(2) + valid if counted else valid)


def _cues(source: Iterator[Any]) -> Iterator[_Cue]:
    for packet in source:
        if packet.pts is None:
            continue
        time_base = fraction(packet.time_base)
        start = packet.pts * time_base
        end = start + ((packet.duration or 0) * time_base or _MILLISECOND)
        with suppress(av.FFmpegError):  # A broken cue must not cost the video.
            for part in packet.stream.codec_context.decode2(_with_valid_text(packet)) or ():
                yield _Cue(start, end, part.ass)


def _one_at_a_time(cues: Iterator[_Cue]) -> Iterator[_Cue]:
    """Cues that overlap become one for each span in which the same lines show."""
    showing: list[_Cue] = []
    now = Fraction(0)
    for cue in chain(cues, [None]):
        while showing and (cue is None or now < cue.start):
            until = min([each.end for each in showing] + ([cue.start] if cue else []))
            texts = (each.line.split(b",", _ASS_FIELDS_BEFORE_TEXT)[-1] for each in showing[1:])
            yield _Cue(now, until, rb"{\r}\N".join([showing[0].line, *texts]))
            now, showing = until, [each for each in showing if each.end > until]
        if cue is not None and not showing:
            now = cue.start
        if cue is not None and cue.end > now:
            showing.append(cue)


def rewrite_text(source: Iterator[Any], encoder: Any) -> Iterator[av.Packet]:
    cues = _cues(source)
    # MP4 shows one cue at a time, and would push back those that overlap.
    for start, end, line in _one_at_a_time(cues) if encoder.name == "mov_text" else cues:
        with suppress(av.FFmpegError):
            packet = encoder.codec_context.encode_subtitle(SubtitleSet.create(line, 0, 0))
            packet.time_base, packet.pts = _MILLISECOND, round(start / _MILLISECOND)
            packet.duration = max(1, round(end / _MILLISECOND) - packet.pts)
            yield packet


def retime_cues(
    source: Iterator[av.Packet], origin: Fraction, time_map: TimeMap, duration: Fraction
) -> Iterator[av.Packet]:
    last = -1
    for packet in source:
        if packet.pts is None:
            continue
        time_base = fraction(packet.time_base)
        start = packet.pts * time_base - origin
        # A picture subtitle has no length: a later packet clears it.
        end = start + ((packet.duration or 0) * time_base or _MILLISECOND)
        if shown := time_map.interval(start, end, duration):
            # Cues may start together, but MP4 needs their pts to differ.
            last = max(round(shown[0] / _MILLISECOND), last + 1)
            packet.time_base, packet.pts, packet.dts = _MILLISECOND, last, last
            if packet.duration:
                packet.duration = max(1, round(shown[1] / _MILLISECOND) - last)
            yield packet
