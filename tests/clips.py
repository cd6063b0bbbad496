"""Small clips with known answers, written and read without the package's own code."""

import functools
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

HEIGHT, WIDTH = 64, 96
SAMPLE_RATE = 48_000
_CANVAS = 512


@functools.cache
def _spectrum(seed):
    random = np.random.default_rng(seed)
    radius = np.hypot(np.fft.fftfreq(_CANVAS)[:, None], np.fft.rfftfreq(_CANVAS))
    shape = np.exp(-((radius / 0.2) ** 2)) / (radius + 0.02) ** 1.3
    noise = random.normal(size=(4, _CANVAS, _CANVAS))
    spectrum = np.fft.rfft2(noise[:1] + 0.4 * noise[1:]) * shape
    return spectrum / np.fft.irfft2(spectrum).std(), random.uniform(0.38, 0.62, 3)


@functools.lru_cache(64)
def _canvas(seed, x, y):
    spectrum, tint = _spectrum(seed)
    phase = np.fft.fftfreq(_CANVAS)[:, None] * y + np.fft.rfftfreq(_CANVAS) * x
    detail = np.fft.irfft2(spectrum * np.exp(2j * np.pi * phase))
    return (tint + 0.14 * np.moveaxis(detail, 0, 2)).clip(0, 1).astype("float32")


def scenery(x=0.0, y=0.0, seed=0, size=(HEIGHT, WIDTH)):
    """Float RGB: a window at (x, y) on an endless texture."""
    rows, columns = (
        (np.arange(n) + int(at // 1)) % _CANVAS for n, at in zip(size, (y, x), strict=True)
    )
    return _canvas(seed, x % 1, y % 1)[rows][:, columns]


def to_bytes(picture):
    return np.rint(picture * 255).clip(0, 255).astype("uint8")


def pan(positions, seed=0, size=(HEIGHT, WIDTH)):
    return [to_bytes(scenery(x, 0, seed, size)) for x in positions]


def position(picture, seed=0, near=range(-8, 140)):
    """Where along x a picture of the scenery was taken, to a small part of a pixel."""
    picture = np.atleast_3d(picture).mean(2)
    height, width = picture.shape
    inner = picture[4:-4, 20:-20]
    inner = (inner - inner.mean()) / inner.std()
    strip = scenery(near[0], 0, seed, (height, width + len(near))).mean(2)[4:-4]
    likeness = []
    for offset in range(len(near)):
        window = strip[:, offset + 20 : offset + width - 20]
        likeness.append(((window - window.mean()) / window.std() * inner).mean())
    best = int(np.argmax(likeness[1:-1])) + 1
    left, middle, right = likeness[best - 1 : best + 2]
    return near[best] + (left - right) / (2 * (left - 2 * middle + right))


def positions(pictures, seed=0):
    return np.array([position(picture, seed) for picture in pictures])


def tone(seconds, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE)


def beeps(seconds, times, length=0.04):
    sound = np.zeros(round(seconds * SAMPLE_RATE))
    for time in times:
        beep = tone(length, 1000)
        sound[round(time * SAMPLE_RATE) :][: len(beep)] = beep
    return sound


_ASS_HEADER = b"""[Script Info]
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize
Style: Default,Arial,16

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


def _add_cues(output, codec, language, cues):
    stream = output.add_stream(codec, time_base=Fraction(1, 1000))
    stream.codec_context.subtitle_header = _ASS_HEADER
    stream.metadata["language"] = language

    def packets():
        for number, (start, end, text) in enumerate(cues):
            line = f"{number},0,Default,,0,0,0,,{text}".encode()
            cue = av.subtitles.subtitle.SubtitleSet.create(line, 0, round(1000 * (end - start)))
            packet = stream.codec_context.encode_subtitle(cue)
            packet.stream, packet.time_base = stream, Fraction(1, 1000)
            packet.pts = packet.dts = round(1000 * start)
            yield packet

    return packets()


def _add_audio(output, codec, language, samples, start):
    stream = output.add_stream(codec, SAMPLE_RATE, layout="mono")
    stream.metadata["language"] = language

    def packets():
        frame = av.AudioFrame.from_ndarray(samples[None].astype("float32"), "fltp", "mono")
        frame.sample_rate, frame.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
        frame.pts = round(start * SAMPLE_RATE)
        yield from stream.encode(frame) + stream.encode(None)

    return packets()


def write_video(
    path,
    pictures,
    rate=25,
    *,
    times=None,
    codec="libx264",
    pixel_format="yuv420p",
    options=None,
    muxer=None,
    muxer_options=None,
    sound=None,
    audio_codec="aac",
    audio_start=0,
    subtitles=None,
    chapters=(),
    tags=None,
    display=None,
    **context,
):
    """`sound` and `subtitles` map languages to samples and to (start, end, text) cues."""
    rate = Fraction(rate)
    time_base = 1 / rate if times is None else Fraction(1, 90_000)
    if options is None:
        options = {"crf": "8", "preset": "veryfast"} if codec == "libx264" else {}
    name = str(Path(path).absolute())
    with av.open(name, "w", muxer, container_options=muxer_options or {}) as output:
        stream = output.add_stream(codec, rate, dict(options), time_base=time_base)
        frames = [_video_frame(picture) for picture in pictures]
        context |= {"width": frames[0].width, "height": frames[0].height, "pix_fmt": pixel_format}
        for key, value in context.items():
            setattr(stream.codec_context, key, value)
        if display:
            stream.set_display_rotation(*display)
        text_codec = "mov_text" if name.endswith((".mp4", ".mov")) else "subrip"
        feeds = [
            _add_audio(output, audio_codec, *track, audio_start) for track in (sound or {}).items()
        ]
        feeds += [_add_cues(output, text_codec, *track) for track in (subtitles or {}).items()]
        output.metadata.update(tags or {})
        output.set_chapters(
            [
                {"id": n + 1, "start": round(start * 1000), "end": round(end * 1000)}
                | {"time_base": Fraction(1, 1000), "metadata": {"title": title}}
                for n, (start, end, title) in enumerate(chapters)
            ]
        )
        output.start_encoding()
        packets = []
        for number, frame in enumerate(frames):
            frame.pts = number if times is None else round(times[number] / time_base)
            frame.time_base = time_base
            packets += stream.encode(frame)
        packets += stream.encode(None)
        for packet in packets:
            packet.duration = round(1 / (rate * time_base))
        packets += [packet for feed in feeds for packet in feed]
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return Path(path)


def _video_frame(picture):
    if isinstance(picture, av.VideoFrame):
        return picture
    layout = {
        (3, 1): "rgb24",
        (4, 1): "rgba",
        (3, 2): "rgb48le",
        (1, 1): "gray",
        (1, 2): "gray16le",
    }
    channels = np.atleast_3d(picture).shape[2]
    return av.VideoFrame.from_ndarray(
        np.ascontiguousarray(picture), layout[channels, picture.itemsize]
    )


def write_images(folder, pictures, names=None):
    folder = Path(folder)
    folder.mkdir()
    for number, picture in enumerate(pictures):
        path = folder / (names[number] if names else f"{number}.png")
        if picture.dtype == "uint8":
            Image.fromarray(picture).save(path)
        else:
            layout = "rgb48be" if picture.ndim == 3 else "gray16be"
            write_video(path, [picture], codec="png", pixel_format=layout, muxer="image2pipe")
    return folder


def opened(path):
    return av.open(str(Path(path).absolute()))


def decode(path, decoder=None):
    with opened(path) as container:
        if decoder is None:
            return list(container.decode(video=0))
        context = av.CodecContext.create(decoder, "r")
        return [frame for packet in container.demux(video=0) for frame in context.decode(packet)]


def read_video(path, layout="rgb24", decoder=None):
    flags = av.video.reformatter.Interpolation
    accurate = flags.BICUBIC | flags.ACCURATE_RND | flags.FULL_CHR_H_INT
    frames = decode(path, decoder)
    return np.stack([f.to_ndarray(format=layout, interpolation=accurate) for f in frames])


def read_images(folder, layout="rgb24"):
    return np.concatenate([read_video(path, layout) for path in sorted(Path(folder).iterdir())])


def planes(frame):
    dtype = "uint8" if frame.format.components[0].bits == 8 else "uint16"
    return [np.frombuffer(p, dtype).reshape(p.height, -1)[:, : p.width] for p in frame.planes]


def frame_times(path):
    with opened(path) as container:
        packets = (packet for packet in container.demux(video=0) if packet.size)
        return np.array(sorted(float(packet.pts * packet.time_base) for packet in packets))


def read_audio(path, track=0):
    """The first channel at 48 kHz, and the time of its first sample."""
    resampler = av.AudioResampler("fltp", rate=SAMPLE_RATE)
    with opened(path) as container:
        frames = list(container.decode(audio=track))
    start = frames[0].time
    for frame in frames:
        frame.pts = None
    blocks = [block for frame in [*frames, None] for block in resampler.resample(frame)]
    return np.concatenate([block.to_ndarray()[0] for block in blocks]), start


def beep_times(path):
    """The middle of each burst of sound."""
    samples, start = read_audio(path)
    loud = np.flatnonzero(np.abs(samples) > 0.2)
    bursts = np.split(loud, np.flatnonzero(np.diff(loud) > SAMPLE_RATE // 20) + 1)
    return np.array([start + (burst[0] + burst[-1]) / 2 / SAMPLE_RATE for burst in bursts])


def pitch(samples):
    spectrum = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 4 * SAMPLE_RATE))
    return np.argmax(spectrum) / 4


def read_cues(path, track=0):
    cues = []
    with opened(path) as container:
        for packet in container.demux(subtitles=track):
            for cue in packet.decode() if packet.size else ():
                start, length = (float(n * packet.time_base) for n in (packet.pts, packet.duration))
                cues.append((start, start + length, cue.dialogue.decode()))
    return cues


def error(first, second):
    return np.abs(np.asarray(first, "float64") - second).mean()
