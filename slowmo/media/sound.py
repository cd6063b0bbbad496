"""Carrying a sound track: copied where its timing is unchanged, and otherwise re-made."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from slowmo.media.demux import fraction
from slowmo.media.stretch import Tape, stretch
from slowmo.timeline import TimeMap

_PCM = ("pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_s32le", "pcm_f32le")
_EVERYWHERE = ("aac", "mp3", "ac3", "eac3", "alac")
COPIED_CODECS = {
    ".mp4": (*_EVERYWHERE, "opus", "flac"),
    ".mov": (*_EVERYWHERE, *_PCM),
    ".mkv": (*_EVERYWHERE, *_PCM, "opus", "vorbis", "flac", "mp2", "dts", "truehd"),
    ".webm": ("opus", "vorbis"),
}
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
_BITS_PER_CHANNEL_SECOND = 96_000
_PRIMING_SECONDS = Fraction(1, 10)
_STAMP_SLACK_SECONDS = Fraction(1, 25)
"""Stamps that stray less than this from the sample count are rounding, not a gap."""


def copy_sound(source: Iterator[av.Packet], origin: Fraction) -> Iterator[av.Packet]:
    expected, last = 0, None
    for packet in source:
        tick = fraction(packet.time_base)
        stamp = expected if packet.pts is None else packet.pts - round(origin / tick)
        expected = stamp + (packet.duration or 0)
        if expected * tick > -_PRIMING_SECONDS:
            # Muxers refuse the repeated stamps that live recorders write.
            last = stamp if last is None else max(stamp, last + 1)
            packet.pts = packet.dts = last
            yield packet


def add_sound_encoder(
    output: OutputContainer, source: av.AudioStream, kind: str, lossless: bool
) -> av.AudioStream:
    context = source.codec_context
    name = "libopus" if kind == ".webm" else "aac"
    if lossless and kind != ".webm":
        name = "pcm_s24le" if kind == ".mov" else "flac"
    rates = av.Codec(name, "w").audio_rates
    rate = context.sample_rate if not rates or context.sample_rate in rates else 48_000
    stream: Any = output.add_stream(name, rate, layout=LAYOUTS[context.channels])
    if name == "flac":
        stream.codec_context.format = "s32"
    stream.codec_context.bit_rate = min(_BITS_PER_CHANNEL_SECOND, 4 * rate) * context.channels
    encoder: av.AudioStream = stream
    return encoder


def _decoded(source: Iterator[av.Packet]) -> Iterator[Any]:
    for packet in source:
        try:
            yield from packet.decode()
        except (
            av.FFmpegError
        ):  # Players fall silent for a bad packet; recordings often open on one.
            continue


def _blocks(
    source: Iterator[av.Packet], origin: Fraction, layout: str, rate: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Samples at their place on the clip's clock, whatever their layout changes to."""
    position: int | None = None
    resampler, resampled = av.AudioResampler(), None
    for frame in _decoded(source):
        setup = (frame.format.name, frame.layout.name, frame.sample_rate)
        if setup != resampled:
            resampler, resampled = av.AudioResampler("fltp", layout, rate), setup
        if frame.pts is not None:
            stamped = round((frame.pts * fraction(frame.time_base) - origin) * rate)
            if position is None or abs(stamped - position) > _STAMP_SLACK_SECONDS * rate:
                position = stamped
        frame.pts = None
        for block in resampler.resample(frame):
            yield position or 0, block.to_ndarray()
            position = (position or 0) + block.samples


def retime_sound(
    source: Iterator[av.Packet],
    origin: Fraction,
    time_map: TimeMap,
    duration: Fraction,
    encoder: av.AudioStream,
) -> Iterator[av.Packet]:
    """Encoded packets that last `duration` output seconds."""
    rate, layout = encoder.codec_context.sample_rate, encoder.codec_context.layout
    tape = Tape(_blocks(source, origin, layout.name, rate), layout.nb_channels)

    def source_position(sample: int) -> int:
        return round(time_map.source_time(Fraction(sample, rate)) * rate)

    written = 0
    for samples in stretch(tape, source_position, round(duration * rate), rate):
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout.name)
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), written
        written += frame.samples
        yield from encoder.encode(frame)
    yield from encoder.encode(None)
