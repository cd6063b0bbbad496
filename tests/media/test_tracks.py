"""Sound, subtitles, chapters and tags."""

import json
from pathlib import Path

import av
import clips
import numpy as np
import pytest
from clips import SAMPLE_RATE, beep_times, beeps, frame_times, opened, read_audio, tone, write_video

STILL = clips.pan([0]) * 25
CUES = [(0.2, 0.4, "One"), (0.6, 0.9, "Zwei")]
CHAPTERS = [(0, 0.5, "First"), (0.5, 1, "Second")]


def audio_seconds(path):
    with opened(path) as container:
        stream = container.streams.audio[0]
        return float(stream.duration * stream.time_base)


def audio_packets(path):
    with opened(path) as container:
        return [bytes(packet) for packet in container.demux(audio=0) if packet.size]


@pytest.mark.parametrize(
    ("options", "seconds"),
    [(["--slow", 4], 4), (["--ramp", "0=1,0.5=8,1=1"], 4.5), (["--slow", 0.5], 0.5)],
)
def test_retimed_audio_lasts_as_long_as_the_picture_and_keeps_its_pitch(cli, options, seconds):
    write_video("in.mp4", STILL, sound={"eng": tone(1)})
    cli("interpolate", "in.mp4", "-o", "out.mp4", *options)
    assert len(frame_times("out.mp4")) / 25 == pytest.approx(seconds, abs=1 / 25)
    assert audio_seconds("out.mp4") == pytest.approx(seconds, abs=1 / 25)
    samples = read_audio("out.mp4")[0][: round(0.95 * seconds * SAMPLE_RATE)]
    for part in np.array_split(samples, 8):
        assert clips.pitch(part) == pytest.approx(440, abs=3)
        assert part.std() == pytest.approx(0.5 / np.sqrt(2), rel=0.05)


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
def test_everything_follows_a_ramp(cli, name):
    sound = {"eng": beeps(1, [0.18, 0.78]), "deu": tone(1, 300)}
    write_video(
        "in.mkv", STILL, sound=sound, audio_codec="flac", subtitles={"fra": CUES}, chapters=CHAPTERS
    )
    cli("interpolate", "in.mkv", "-o", name, "--ramp", "0.5=1,0.5=4")
    origin = frame_times(name)[0]
    assert beep_times(name) - origin == pytest.approx([0.2, 1.7], abs=0.03)
    assert clips.pitch(read_audio(name, 1)[0]) == pytest.approx(300, abs=2)
    cues = clips.read_cues(name)
    assert [text for _, _, text in cues] == ["One", "Zwei"]
    assert np.allclose(
        [cue[:2] for cue in cues], origin + np.array([(0.2, 0.4), (0.9, 2.1)]), atol=0.002
    )
    with opened(name) as result:
        carried = (*result.streams.audio, *result.streams.subtitles)
        assert [stream.language[:2] for stream in carried] in (
            ["en", "de", "fr"],
            ["en", "ge", "fr"],
        )
        chapters = [(c["end"] * c["time_base"], c["metadata"]["title"]) for c in result.chapters()]
    assert chapters == [(0.5, "First"), (2.5, "Second")]


def test_a_part_takes_its_own_audio_cues_and_chapters(cli):
    sound = {"eng": beeps(1, [0.18, 0.68])}
    write_video("in.mp4", STILL, sound=sound, subtitles={"eng": CUES}, chapters=CHAPTERS)
    cli("interpolate", "in.mp4", "-o", "out.mp4", "--start", 0.52, "--end", 0.8)
    assert beep_times("out.mp4") == pytest.approx([0.18], abs=0.003)
    assert audio_seconds("out.mp4") == pytest.approx(0.28, abs=0.025)
    assert clips.read_cues("out.mp4") == [(pytest.approx(0.08), pytest.approx(0.28), "Zwei")]
    with opened("out.mp4") as result:
        assert [chapter["metadata"]["title"] for chapter in result.chapters()] == ["Second"]


def test_audio_whose_timing_is_unchanged_is_copied(cli):
    write_video("in.mp4", STILL, sound={"eng": tone(1)})
    cli("interpolate", "in.mp4")
    assert audio_packets("in_2x.mp4") == audio_packets("in.mp4")


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv"])
def test_lossless_audio_is_exact_where_the_speed_is_normal(cli, name):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, SAMPLE_RATE)
    write_video("in.mov", STILL, sound={"eng": noise}, audio_codec="pcm_s16le")
    cli("interpolate", "in.mov", "-o", name, "--start", 0.2, "--lossless")
    assert np.array_equal(read_audio(name)[0], read_audio("in.mov")[0][SAMPLE_RATE // 5 :])


@pytest.mark.parametrize("name", ["in.ts", "in.mkv", "in.mp4"])
@pytest.mark.parametrize(("picture_start", "audio_start"), [(5, 5.3), (5.3, 5), (6, 5)])
@pytest.mark.parametrize("slow", [1, 2])
def test_streams_that_start_apart_stay_in_step(cli, name, picture_start, audio_start, slow):
    pictures = STILL[:15] + [np.full_like(STILL[0], 255)] * 10
    sound = {"eng": beeps(2, [picture_start + 0.58 - audio_start])}
    times = picture_start + np.arange(25) / 25
    write_video(name, pictures, times=times, sound=sound, audio_start=audio_start)
    cli("interpolate", name, "-o", "out.mp4", "--slow", slow)
    flash = frame_times("out.mp4")[np.argmax(clips.read_video("out.mp4").min((1, 2, 3)) > 245)]
    assert beep_times("out.mp4") == pytest.approx([flash], abs=0.03)


def test_audio_well_outside_the_picture_is_kept(cli):
    sound = {"eng": beeps(3, [0.18, 2.68])}
    write_video("in.mkv", STILL, times=1 + np.arange(25) / 25, sound=sound, audio_codec="flac")
    cli("interpolate", "in.mkv", "-o", "out.mp4", "--slow", 2)
    assert beep_times("out.mp4") == pytest.approx([0.4, 5.4], abs=0.03)


def test_fonts_travel_from_mkv_to_mkv(cli):
    with opened(write_video("plain.mkv", STILL)) as plain, av.open("in.mkv", "w") as output:
        picture = output.add_stream_from_template(plain.streams.video[0])
        output.add_attachment("font.ttf", "font/ttf", b"glyphs")
        for packet in filter(lambda packet: packet.size, plain.demux()):
            packet.stream = picture
            output.mux(packet)
    cli("interpolate", "in.mkv", "-o", "out.mkv")
    with opened("out.mkv") as result:
        assert [font.data for font in result.streams.attachments] == [b"glyphs"]
    assert "attachment" in cli("interpolate", "in.mkv", "-o", "out.mp4").stderr


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_surround_audio_keeps_its_channels(cli, name):
    with av.open("in.mkv", "w") as output, opened(write_video("plain.mkv", STILL)) as plain:
        picture = output.add_stream_from_template(plain.streams.video[0])
        stream = output.add_stream("ac3", SAMPLE_RATE, layout="5.1(side)")
        tones = np.float32([tone(1, hertz) for hertz in (300, 400, 500, 60, 700, 800)]) / 2
        frame = av.AudioFrame.from_ndarray(tones, "fltp", "5.1(side)")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        output.mux(stream.encode(frame) + stream.encode(None))
        for packet in filter(lambda packet: packet.size, plain.demux()):
            packet.stream = picture
            output.mux(packet)
    cli("interpolate", "in.mkv", "-o", name, "--slow", 2)
    with opened(name) as result:
        channels = np.hstack([frame.to_ndarray() for frame in result.decode(audio=0)])
    pitches = [clips.pitch(channel) for channel in channels]
    assert pitches == pytest.approx([300, 400, 500, 60, 700, 800], rel=0.03, abs=8)


def test_no_audio(cli):
    write_video("in.mp4", STILL, sound={"eng": tone(1)})
    result = cli("interpolate", "in.mp4", "--no-audio")
    with opened("in_2x.mp4") as output:
        assert not output.streams.audio
    assert "Not carried" not in result.stderr


def test_what_the_output_cannot_hold_is_named_before_work_starts(cli):
    options = {"timecode": "01:00:00:00"}
    write_video("in.mov", STILL, sound={"eng": tone(1)}, subtitles={"eng": CUES}, tags=options)
    said = cli("interpolate", "in.mov", "-o", "out.y4m").stderr
    for track in ("audio track 1 (aac)", "subtitle track 2 (mov_text)", "the timecode"):
        assert said.index(track) < said.index("Wrote")
    assert json.loads(cli("interpolate", "in.mov", "--json").stdout)["not_carried"] == []


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_a_location_is_not_copied(cli, name):
    place = "+48.8584+002.2945/"
    tags = {"title": "Paris", "location": place, "com.apple.quicktime.location.ISO6709": place}
    tags |= {"comment": place}
    write_video("in.mov", STILL, tags=tags, muxer_options={"movflags": "use_metadata_tags"})
    assert place.encode() in Path("in.mov").read_bytes()
    cli("interpolate", "in.mov", "-o", name)
    with opened(name) as result:
        assert result.metadata["title"] == "Paris"
        assert not any("location" in key.lower() for key in result.metadata)
    assert b"48.8584" not in Path(name).read_bytes()


def test_dropped_tags_are_named_without_their_values(cli):
    tags = {"title": "Paris", "com.apple.quicktime.location.ISO6709": "+48.8584+002.2945/"}
    tags |= {"com.apple.quicktime.make": "Acme", "model": "Acme 3", "comment": "Acme's best"}
    write_video("in.mov", STILL[:2], tags=tags, muxer_options={"movflags": "use_metadata_tags"})
    result = cli("interpolate", "in.mov", "-o", "out.mp4", "--json")
    named = "the location, camera make, camera model and comment tags"
    assert json.loads(result.stdout)["not_carried"] == [named]
    said = cli("interpolate", "in.mov", "-o", "out.y4m").stderr
    assert "title" in said
    assert not any(value in said + result.stdout for value in ("Paris", "48.85", "Acme"))


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
@pytest.mark.parametrize("slow", [1, 2])
def test_overlapping_cues_keep_their_times(cli, name, slow):
    cues = [(0, 0.7, "SIGN"), (0.2, 0.4, "One, two"), (0.2, 0.3, "Too"), (0.6, 0.9, "Last")]
    write_video("in.mkv", STILL, subtitles={"eng": cues})
    cli("interpolate", "in.mkv", "-o", name, "--slow", slow, "--fps", 10)
    made = clips.read_cues(name)
    for time in np.arange(0.05, 1, 0.1):
        shown = [text for start, end, text in made if start <= time * slow < end]
        lines = [line for text in shown for line in text.splitlines()]
        assert lines == [text for start, end, text in cues if start <= time < end]


@pytest.mark.parametrize(
    ("source", "name"), [("in.mkv", "out.mp4"), ("in.mkv", "out.webm"), ("in.mp4", "out.mkv")]
)
def test_a_cue_that_is_not_utf8_keeps_its_time_and_the_rest_of_its_text(cli, source, name):
    cues = [(0.2, 0.4, "cafX noir"), (0.6, 0.9, "thé")]
    unchecked = {"write_crc32": "0"} if source == "in.mkv" else None
    path = write_video(source, STILL, subtitles={"fra": cues}, muxer_options=unchecked)
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    cli("interpolate", source, "-o", name, "--factor", 1)
    assert clips.read_cues(name) == [(0.2, 0.4, "caf\ufffd noir"), (0.6, pytest.approx(0.9), "thé")]


def test_tags_that_are_not_utf8_do_no_harm(cli):
    source = write_video("in.mkv", STILL, tags={"title": "cafX au lait"})
    source.write_bytes(source.read_bytes().replace(b"cafX", b"caf\xe9"))
    cli("interpolate", "in.mkv", "-o", "out.mp4")
    with opened("out.mp4") as result:
        assert result.metadata["title"].endswith(" au lait")
