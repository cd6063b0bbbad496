"""Sound at any rate, in any layout and with gaps comes out whole and on time."""

import json
import subprocess
import sys
from fractions import Fraction

import av
import clips
import numpy as np
import pytest
from clips import SAMPLE_RATE, opened, write_video


def write_with_audio(name, samples, layout, codec, rate=SAMPLE_RATE, gaps=()):
    """`samples` is channels x time. Blocks that start within a gap are left out."""
    plain = write_video("plain.mkv", clips.pan([0]) * (5 * samples.shape[1] // rate), 5)
    with av.open(name, "w") as output, opened(plain) as source:
        picture = output.add_stream_from_template(source.streams.video[0])
        stream = output.add_stream(codec, rate, layout=layout)
        packets = []
        for at in range(0, samples.shape[1], 1024):
            block = np.float32(samples[:, at : at + 1024]).T.reshape(1, -1).copy()
            frame = av.AudioFrame.from_ndarray(block, "flt", layout)
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), at
            packets += stream.encode(frame)
        for packet in packets + stream.encode(None):
            if not any(start <= packet.pts * packet.time_base < end for start, end in gaps):
                output.mux(packet)
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = picture
            output.mux(packet)


def pitches(count):
    return [400 + 100 * channel for channel in range(count)]


def write_tones(name, layout, codec):
    hertz = pitches(av.AudioLayout(layout).nb_channels)
    write_with_audio(name, np.array([clips.tone(0.4, each) / 2 for each in hertz]), layout, codec)
    return hertz


def heard(path, hertz):
    """Which of the pitches sound in each channel, and the layout's name."""
    resampler = av.AudioResampler("flt")
    with opened(path) as container:
        frames = [each for f in container.decode(audio=0) for each in resampler.resample(f)]
    layout = frames[0].layout
    samples = np.hstack([f.to_ndarray() for f in frames]).reshape(-1, layout.nb_channels)
    levels = np.abs(np.fft.rfft(samples[4800:14400].T * np.hanning(9600))) / 2400
    found = [[h for h in hertz if own[h // 5 - 8 : h // 5 + 9].max() > 0.04] for own in levels]
    return found, layout.name


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
@pytest.mark.parametrize("slow", [1, 2])
@pytest.mark.parametrize(
    "layout",
    "2.1 3.0 3.1 4.0 quad 5.0 5.1 6.0 6.1 7.1 7.1(wide) 7.1.4 1C 2C 3C 4C 6C 8C 16C".split(),  # noqa: SIM905
)
def test_every_channel_comes_out_on_its_own(cli, layout, slow, name):
    source = "in.mkv" if layout.endswith("C") else "in.mov"
    hertz = write_tones(source, layout, "pcm_s16le")
    options = ["--slow", slow, "--fps", 2.5, "--json"]
    lost = json.loads(cli("interpolate", source, "-o", name, *options).stdout)["not_carried"]
    found, written = heard(name, hertz)
    assert found == [[each] for each in hertz]
    moved = not layout.endswith("C") and written.replace("(side)", "") != layout
    assert [loss.startswith("the speaker positions") for loss in lost] == [True] * moved


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
@pytest.mark.parametrize(("layout", "codec"), [("3.1", "flac"), ("4.0", "aac"), ("quad", "ac3")])
def test_compressed_channels_stay_apart(cli, layout, codec, name):
    hertz = write_tones("in.mkv", layout, codec)
    cli("interpolate", "in.mkv", "-o", name, "--factor", 1)
    assert heard(name, hertz)[0] == [[each] for each in hertz]


def test_more_channels_than_can_be_encoded_are_named(cli):
    write_tones("in.mkv", "8C", "pcm_s16le")
    with open("in.mkv", "r+b") as file:  # Matroska's element for the count of channels.
        file.seek(file.read().index(b"\x9f\x81\x08") + 2)
        file.write(bytes([80]))
    report = json.loads(cli("interpolate", "in.mkv", "-o", "out.mp4", "--json").stdout)
    assert report["not_carried"] == ["audio track 1 (pcm_s16le)"]


def beep_after_silence(rate):
    times = np.arange(2 * rate) / rate
    return (np.sin(2 * np.pi * 1000 * times) * (abs(times - 1.62) < 0.02))[None]


def test_a_beep_after_silence_does_not_hang_the_encoder(here):
    """In a process of its own, since nothing can interrupt the encoder."""
    rates = (8000, 16000, 22050)
    for rate in rates:
        write_with_audio(f"{rate}.mkv", beep_after_silence(rate), "mono", "pcm_s16le", rate)
    job = f"import slowmo\nfor r in {rates}: slowmo.interpolate(f'{{r}}.mkv', f'{{r}}.mp4')"
    subprocess.run([sys.executable, "-c", job], check=True, timeout=300)
    for rate in rates:
        assert clips.beep_times(f"{rate}.mp4") == pytest.approx([1.62], abs=0.01)


@pytest.mark.parametrize("name", ["out.mp4", "out.mov --lossless", "out.mkv --lossless", "o.webm"])
@pytest.mark.parametrize("rate", [4000, 7350, 37800, 192000, 768000])
def test_any_sample_rate_is_carried(cli, rate, name):
    write_with_audio("in.mkv", beep_after_silence(rate), "mono", "pcm_s16le", rate)
    cli("interpolate", "in.mkv", "--factor", 1, "--start", 1, "-o", *name.split())
    assert clips.beep_times(name.split()[0]) == pytest.approx([0.62], abs=0.015)


def test_samples_that_are_not_numbers_become_silence(cli):
    samples = beep_after_silence(SAMPLE_RATE)
    samples[0, 1000] = np.nan
    write_with_audio("in.mkv", samples, "mono", "pcm_f32le")
    cli("interpolate", "in.mkv", "-o", "out.mp4", "--factor", 1)
    assert clips.beep_times("out.mp4") == pytest.approx([1.62], abs=0.01)


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
@pytest.mark.parametrize("codec", ["pcm_s16le", "aac", "flac", "libopus"])
@pytest.mark.parametrize("gaps", [[(0.5, 1)], [(n / 10, n / 10 + 0.02) for n in range(1, 14)]])
def test_audio_after_a_gap_keeps_its_time(cli, gaps, codec, name):
    write_with_audio("in.mkv", beep_after_silence(SAMPLE_RATE), "mono", codec, gaps=gaps)
    cli("interpolate", "in.mkv", "-o", name, "--factor", 1)
    with opened(name) as result:
        frames = list(result.decode(audio=0))
    if name.endswith((".mp4", ".mov")):  # Their players count samples.
        assert clips.beep_times(name) == pytest.approx([1.62], abs=0.05)
    else:
        levels = [np.abs(frame.to_ndarray().astype(float)) for frame in frames]
        loud = max(level.max() for level in levels) / 2
        frame, level = next(
            pair for pair in zip(frames, levels, strict=True) if pair[1].max() > loud
        )
        assert frame.time + np.argmax(level > loud) / SAMPLE_RATE == pytest.approx(1.6, abs=0.05)
