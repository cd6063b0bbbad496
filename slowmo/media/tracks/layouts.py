"""Choosing an audio encoder that keeps every channel of a layout, with settings it can meet."""

import re
from dataclasses import dataclass, field

import av

MOST_CHANNELS = 64
"""The resampler's limit."""

_FLAC_MOST_CHANNELS = 8
_USUAL_RATE, _LEAST_RATE, _MOST_RATE = 48_000, 8_000, 384_000
_BITS_PER_CHANNEL_SECOND = 96_000
_MOST_BITS_PER_SAMPLE = 2
"""Given more, FFmpeg's AAC encoder can search for ever for a frame that fits."""

# Players treat these pairs alike, and each encoder knows only one of the two.
_SAME_SPEAKERS = {
    **{"1 channels": "mono", "2 channels": "stereo", "downmix": "stereo"},
    **{"quad(side)": "quad", "5.0(side)": "5.0", "5.1(side)": "5.1"},
}
# AAC's other layouts need a program config element, which decoders read differently.
_AAC_LAYOUTS = ("mono", "stereo", "3.0", "4.0", "5.0")
# AAC keeps only the bass of an LFE channel, which is all that these codecs have there.
_AAC_LFE_LAYOUTS, _BASS_ONLY_LFE = ("5.1", "7.1"), ("aac", "aac_latm", "ac3", "eac3", "dts")
_XIPH_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
_OPUS_WITHOUT_POSITIONS = {"mapping_family": "255"}


@dataclass(frozen=True)
class AudioEncoding:
    encoder: str
    layout: str
    """Its channels are the source's, in the same order: nothing is mixed."""
    options: dict[str, str] = field(default_factory=dict)

    def rate(self, source_rate: int) -> int:
        rates = av.Codec(self.encoder, "w").audio_rates or range(_MOST_RATE + 1)
        return source_rate if source_rate >= _LEAST_RATE and source_rate in rates else _USUAL_RATE

    def bit_rate(self, rate: int) -> int:
        each = min(_BITS_PER_CHANNEL_SECOND, _MOST_BITS_PER_SAMPLE * rate)
        return each * av.AudioLayout(self.layout).nb_channels


def _unlabelled(count: int) -> str:
    return f"{count} channels"


def _name(layout: av.AudioLayout) -> str:
    return "mono" if layout.nb_channels == 1 else _SAME_SPEAKERS.get(layout.name, layout.name)


def pcm_at_depth(source: av.AudioCodecContext) -> str:
    """The PCM encoder for a track's depth. Lossy sound has none, and gets 24 bits."""
    if match := re.match(r"pcm_(s16|s24|s32|f32|f64)", source.codec.canonical_name):
        return f"pcm_{match[1].replace('64', '32')}le"
    return "pcm_s16le" if source.format and source.format.bits <= 16 else "pcm_s24le"


def choose_audio_encoding(
    layout: av.AudioLayout, source_codec: str, kind: str, lossless: bool, pcm: str | None = None
) -> AudioEncoding:
    """`pcm` is an encoder that must be used."""
    name, count = _name(layout), layout.nb_channels
    if kind == ".webm" or (kind == ".mp4" and count > _FLAC_MOST_CHANNELS):
        # FFmpeg's default mapping shuffles 5.0 and 6.1, and family 1 would filter 6.1's LFE.
        if name in _XIPH_LAYOUTS and name != "6.1":
            return AudioEncoding("libopus", name, {"mapping_family": "1"} if name == "5.0" else {})
        return AudioEncoding("libopus", _unlabelled(count), _OPUS_WITHOUT_POSITIONS)
    fits_aac = name in _AAC_LAYOUTS or (name in _AAC_LFE_LAYOUTS and source_codec in _BASS_ONLY_LFE)
    if fits_aac and not lossless and not pcm:
        return AudioEncoding("aac", name)
    if " " in name:  # Ambisonics, or an order of its own.
        name = _unlabelled(count)
    is_pcm = kind == ".mov" or count > _FLAC_MOST_CHANNELS
    return AudioEncoding(pcm or ("pcm_s24le" if is_pcm else "flac"), name)


def loses_positions(source: av.AudioLayout, written: str, codec: str, kind: str) -> bool:
    """Whether the output, in the layout `written`, no longer says which speaker is which."""
    name, unlabelled = _name(source), _unlabelled(source.nb_channels)
    if name in ("mono", "stereo", unlabelled):
        return False
    return (
        written == unlabelled
        or (codec == "flac" and kind == ".mp4" and name not in _XIPH_LAYOUTS)
        or (codec.startswith("pcm_") and kind == ".mkv")
    )
