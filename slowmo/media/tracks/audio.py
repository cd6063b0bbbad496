"""Carrying an audio track: copied where its timing is unchanged, and otherwise re-made."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from slowmo.media.read.demux import fraction
from slowmo.media.tracks.layouts import AudioEncoding
from slowmo.media.tracks.wsola import Tape, stretch
from slowmo.timeline import TimeMap

_PCM = ("pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_s32le", "pcm_f32le")
_EVERYWHERE = ("aac", "mp3", "ac3", "eac3", "alac")
COPIED_CODECS = {
    ".mp4": (*_EVERYWHERE, "opus", "flac"),
    ".mov": (*_EVERYWHERE, *_PCM),
    ".mkv": (*_EVERYWHERE, *_PCM, "opus", "vorbis", "flac", "mp2", "dts", "truehd"),
    ".webm": ("opus", "vorbis"),
}
PACKED_KINDS = (".mp4", ".mov")
"""These play samples one after another, so a gap must be filled with silence."""
_PRIMING_SECONDS = Fraction(1, 10)
_PTS_SLACK_SECONDS = Fraction(1, 25)
"""Timestamps that stray less than this from the sample count are rounding, not a gap."""


def has_gaps(source: Iterator[av.Packet]) -> bool:
    """Whether the pts stray from where playing the packets back to back would put them."""
    expected, drift = None, 0
    for packet in source:
        if packet.pts is not None and expected is not None and abs(packet.pts - expected) > 1:
            drift += packet.pts - expected
            if abs(drift) * fraction(packet.time_base) > _PTS_SLACK_SECONDS:
                return True
        timed = packet.pts is not None and packet.duration
        expected = (packet.pts or 0) + (packet.duration or 0) if timed else None
    return False


def copy_audio(source: Iterator[av.Packet], origin: Fraction) -> Iterator[av.Packet]:
    expected, last = 0, None
    for packet in source:
        time_base = fraction(packet.time_base)
        pts = expected if packet.pts is None else packet.pts - round(origin / time_base)
        expected = pts + (packet.duration or 0)
        if expected * time_base > -_PRIMING_SECONDS:
            # Muxers refuse the repeated pts that live recorders write.
            last = pts if last is None else max(pts, last + 1)
            packet.pts = packet.dts = last
            yield packet


def add_audio_encoder(output: OutputContainer, encoding: AudioEncoding, source_rate: int) -> Any:
    rate = encoding.rate(source_rate)
    stream: Any = output.add_stream(
        encoding.encoder, rate, dict(encoding.options), layout=encoding.layout
    )
    if encoding.encoder == "flac":
        stream.codec_context.format = "s32"
    stream.codec_context.bit_rate = encoding.bit_rate(rate)
    return stream


def _decoded(source: Iterator[av.Packet]) -> Iterator[Any]:
    for packet in source:
        try:
            yield from packet.decode()
        except av.FFmpegError:
            # Players fall silent for a bad packet; recordings often open on one.
            continue


def _blocks(
    source: Iterator[av.Packet], origin: Fraction, layout: av.AudioLayout, rate: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Samples at their place on the clip's clock, whatever their layout changes to."""
    position: int | None = None
    resampler, resampled = av.AudioResampler(), None
    for frame in _decoded(source):
        setup = (frame.format.name, frame.layout.name, frame.sample_rate)
        if setup != resampled:
            # Naming another layout would mix the channels, so only a change of count does.
            target = frame.layout if frame.layout.nb_channels == layout.nb_channels else layout
            resampler, resampled = av.AudioResampler("flt", target, rate), setup
        if frame.pts is not None:
            claimed = round((frame.pts * fraction(frame.time_base) - origin) * rate)
            if position is None or abs(claimed - position) > _PTS_SLACK_SECONDS * rate:
                position = claimed
        frame.pts = None
        for block in resampler.resample(frame):
            samples = block.to_ndarray().reshape(-1, layout.nb_channels).T
            # Encoders refuse what is not a number.
            yield position or 0, np.nan_to_num(samples, posinf=1, neginf=-1)
            position = (position or 0) + block.samples


def retime_audio(
    source: Iterator[av.Packet],
    origin: Fraction,
    time_map: TimeMap,
    duration: Fraction,
    encoder: av.AudioStream,
) -> Iterator[av.Packet]:
    """Encoded packets that last `duration` output seconds."""
    rate, layout = encoder.codec_context.sample_rate, encoder.codec_context.layout
    tape = Tape(_blocks(source, origin, layout, rate), layout.nb_channels)

    def source_position(sample: int) -> int:
        return round(time_map.source_time(Fraction(sample, rate)) * rate)

    written = 0
    for samples in stretch(tape, source_position, round(duration * rate), rate):
        frame = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1).copy(), "flt", layout.name)
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), written
        written += frame.samples
        yield from encoder.encode(frame)
    yield from encoder.encode(None)
