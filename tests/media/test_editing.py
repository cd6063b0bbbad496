"""What an editor needs: ProRes and DNxHR, PCM sound, timecode and tags."""

import json
from fractions import Fraction

import av
import pytest
from clips import decode, error, opened, pan, pitch, read_audio, read_video, tone, write_video

from slowmo.errors import UsageError
from slowmo.media.inputs import open_clip
from slowmo.media.timecode import converted, frame_number, label

NTSC = Fraction(30000, 1001)


def run(cli, source, output, *options):
    result = cli("interpolate", source, "-o", output, "--quality", "fast", "--json", *options)
    return json.loads(result.stdout)["not_carried"]


@pytest.mark.parametrize(
    ("options", "profile", "layout"),
    [
        (["--codec", "prores"], "HQ", "yuv422p10le"),
        (["--profile", "proxy"], "Proxy", "yuv422p10le"),
        (["--codec", "prores", "--profile", "422 LT"], "LT", "yuv422p10le"),
        (["--profile", "4444xq"], "XQ", "yuv444p12le"),
        (["--codec", "dnxhr"], "DNXHR HQ", "yuv422p"),
        (["--profile", "hqx"], "DNXHR HQX", "yuv422p10le"),
        (["--codec", "DNxHR", "--profile", "444"], "DNXHR 444", "yuv444p10le"),
    ],
)
def test_each_profile_is_written_with_pcm_sound(cli, options, profile, layout):
    write_video("in.mp4", pan([0, 4], size=(120, 256)), sound={"eng": tone(0.08)})
    run(cli, "in.mp4", "out.mov", "--factor", 2, *options)
    with opened("out.mov") as container:
        assert container.streams.video[0].profile == profile
        assert container.streams.audio[0].codec_context.name == "pcm_s24le"
    assert decode("out.mov")[0].format.name == layout
    most = 4 if profile == "Proxy" else 3  # It has a fifth of the bit rate.
    assert error(read_video("out.mov", "gray")[::2], read_video("in.mp4", "gray")) < most


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("out.mov", ["--codec", "prores", "--profile", "hqx"], "choose proxy, lt"),
        ("out.mp4", ["--profile", "hq"], "for prores and dnxhr"),
        ("out.mov", ["--profile", "hq", "--crf", 20], "--crf"),
        ("out.mov", ["--codec", "dnxhr"], "at least 256x120"),
    ],
)
def test_a_profile_that_cannot_be_is_refused(cli, here, output, options, cause):
    write_video("in.mp4", pan([0, 4]))
    status = 1 if "dnxhr" in options else 2
    assert cause in cli("interpolate", "in.mp4", "-o", output, *options, status=status).stderr
    assert [path.name for path in here.iterdir()] == ["in.mp4"]


@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_s24le", "pcm_f32le"])
def test_a_ramp_keeps_pcm_at_its_depth(cli, codec):
    write_video("in.mov", pan(range(5)), sound={"eng": tone(0.2)}, audio_codec=codec)
    run(cli, "in.mov", "out.mov", "--ramp", "0=1,0.1=2")
    with opened("out.mov") as container:
        assert container.streams.audio[0].codec_context.name == codec
    assert pitch(read_audio("out.mov")[0]) == pytest.approx(440, abs=5)


@pytest.mark.parametrize(("rate", "an_hour"), [(NTSC, 107_892), (2 * NTSC, 215_784)])
def test_drop_frame_labels_count_every_frame_once(rate, an_hour):
    assert label(an_hour, rate, True) == "01:00:00;00"
    assert frame_number("00:01:00;01", rate, True) is None
    assert all(frame_number(label(n, rate, True), rate, True) == n for n in range(0, 40_000, 7))


@pytest.mark.parametrize(
    ("first", "rate", "frames", "new_rate", "expected"),
    [
        ("10:00:00:12", 25, 0, 100, "10:00:00:48"),
        ("23:59:59:24", 25, 2, 25, "00:00:00:01"),
        ("00:00:59;29", NTSC, 1, 2 * NTSC, "00:01:00;04"),
        ("00:01:00;02", NTSC, 0, 60, "00:01:00:04"),
        ("01:00:00:15", NTSC, 0, 2 * NTSC, "01:00:00:30"),
    ],
)
def test_a_timecode_is_valid_at_the_new_rate(first, rate, frames, new_rate, expected):
    assert converted(first, Fraction(rate), frames / Fraction(rate), Fraction(new_rate)) == expected


@pytest.mark.parametrize("output", ["out.mov", "out.mp4", "out.mkv"])
def test_the_timecode_is_kept_and_follows_the_start(cli, output):
    write_video("in.mov", pan(range(6)), NTSC, tags={"timecode": "01:00:59;28"})
    assert run(cli, "in.mov", output, "--factor", 2, "--start", "01:01:00;03") == []
    with opened(output) as container:
        tags = {**container.metadata, **container.streams.video[0].metadata}
    assert tags.get("timecode", tags.get("TIMECODE")) == "01:01:00;06"
    assert len(decode(output)) == 6


def test_a_timecode_that_no_track_can_hold_is_named(cli):
    write_video("in.mov", pan(range(2)), 60, tags={"timecode": "01:00:00:00"})
    assert run(cli, "in.mov", "out.mov", "--factor", 5) == ["the timecode"]


@pytest.mark.parametrize(
    ("timecode", "cause"), [("00:59:59:00", "starts at 01:00:00:00"), ("01:00:00:25", "No frame")]
)
def test_a_timecode_that_is_no_frame_of_the_clip_is_refused(here, timecode, cause):
    write_video("in.mov", pan(range(2)), tags={"timecode": "01:00:00:00"})
    with open_clip("in.mov") as clip, pytest.raises(UsageError, match=cause):
        clip.time_of(timecode)


@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.mkv"])
def test_keep_metadata_carries_every_tag(cli, output):
    tags = {
        "com.apple.quicktime.location.ISO6709": "+48.85+002.29/",
        "com.maker.Lens": "35 mm",
        "title": "Take 1",
    }
    write_video("in.mov", pan([0, 4]), tags=tags, muxer_options={"movflags": "use_metadata_tags"})
    assert run(cli, "in.mov", output, "--factor", 2, "--keep-metadata") == []
    with opened(output) as container:
        found = {key.lower(): value for key, value in container.metadata.items()}
    assert {key: found.get(key.lower()) for key in tags} == tags


@pytest.mark.parametrize(
    ("output", "options", "kept"),
    [("out.webm", [], True), ("out.mp4", [], True), ("out.mov", ["--codec", "prores"], False)],
)
def test_the_stereo_layout_is_kept_or_named(cli, output, options, kept):
    write_video("in.mkv", pan([0, 4]), tags={"stereo_mode": "top_bottom"})
    losses = run(cli, "in.mkv", output, "--factor", 2, *options)
    assert losses == ["the stereoscopic layout tag"] * (not kept)
    with av.open(output) as container:
        frame = next(container.decode(video=0))
        layout = frame.side_data.get("STEREO3D")
        assert (layout and bytes(layout)[0]) == (2 if kept else None)
