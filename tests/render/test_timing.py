"""Frame counts, rates and even motion, through real files."""

import json
from fractions import Fraction
from pathlib import Path

import av
import clips
import numpy as np
import pytest
from clips import frame_times, pan, positions, read_video, write_video

PIXEL = 0.35
"""How far from its true place a pan may be."""


@pytest.mark.parametrize("factor", [2, 8])
def test_count_and_duration_with_no_black_tail(cli, factor):
    write_video("in.mp4", pan(range(0, 30, 3)))
    cli("interpolate", "in.mp4", "--factor", factor)
    frames = read_video(f"in_{factor}x.mp4")
    assert len(frames) == 10 * factor
    assert frames.mean((1, 2, 3)).min() > 80
    with clips.opened(f"in_{factor}x.mp4") as result:
        assert result.duration == 400_000


def test_a_single_frame_is_held(cli):
    write_video("in.mp4", pan([0]))
    cli("interpolate", "in.mp4", "-o", "out.mkv", "--factor", 4, "--lossless")
    assert np.array_equal(read_video("out.mkv"), read_video("in.mp4").repeat(4, 0))


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts", "in.avi", "in.h264", "in.flv"])
def test_source_frames_pass_untouched_from_any_container(cli, name):
    write_video(name, pan(range(0, 24, 2)), Fraction(30000, 1001))
    cli("interpolate", name, "-o", "out.mp4", "--factor", 3, "--lossless")
    assert np.array_equal(read_video("out.mp4")[::3], read_video(name))
    assert np.allclose(frame_times("out.mp4"), np.arange(36) * 1001 / 90000)


@pytest.mark.parametrize(("rate", "fps"), [(25, 60), (16, 24), (25, 75), (25, 125), (25, 175)])
def test_a_steady_pan_takes_equal_steps(cli, rate, fps):
    write_video("in.mp4", pan(range(0, 40, 4)), rate)
    cli("interpolate", "in.mp4", "-o", "out.mp4", "--fps", fps)
    expected = np.arange(10 * fps // rate) * 4 * rate / fps
    assert positions(read_video("out.mp4")) == pytest.approx(expected, abs=PIXEL)


def test_an_hour_does_not_drift(cli):
    count, rate = 86_314, Fraction(24000, 1001)
    with open("in.y4m", "wb") as file:
        file.write(b"YUV4MPEG2 W2 H2 F24000:1001 Ip Cmono\n")
        file.write((b"FRAME\n" + b"\x20" * 4) * (count - 1) + b"FRAME\n" + b"\xe0" * 4)
    cli("interpolate", "in.y4m", "-o", "out.y4m", "--fps", 60, "--start", "59:50")
    values = read_video("out.y4m", "gray")[:, 0, 0]
    assert 3590 + np.argmax(values == 0xE0) / 60 == pytest.approx((count - 1) / rate, abs=1 / 60)
    assert 3590 + len(values) / 60 == pytest.approx(count / rate, abs=1 / 60)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])
def test_variable_rate_comes_out_constant_with_flashes_on_their_beeps(cli, name):
    times = [n / 30 for n in range(30)] + [1 + n / 15 for n in range(15)]
    pictures = [picture // 2 for picture in pan(round(30 * time) for time in times)]
    flashes = [15, 33, 42]
    for number in flashes:
        pictures[number] = np.full_like(pictures[0], 255)
    sound = clips.beeps(2, [times[number] - 0.02 for number in flashes])
    write_video(name, pictures, 30, times=times, sound={"eng": sound}, options={"bf": "0"})
    cli("interpolate", name, "-o", "out.mp4")
    shown = frame_times("out.mp4")
    assert np.allclose(np.diff(shown), 1 / 60)
    white = read_video("out.mp4").mean((1, 2, 3)) > 250
    assert shown[white] == pytest.approx(clips.beep_times("out.mp4"), abs=1 / 60)


@pytest.mark.parametrize(("claimed", "live"), [(1000, "0"), (90_000, "0"), (25, "1")])
def test_the_rate_comes_from_the_pts(cli, claimed, live):
    times, options = np.arange(10) / 25, {"live": live}
    write_video("in.mkv", pan(range(10)), claimed, times=times, codec="ffv1", muxer_options=options)
    report = json.loads(cli("interpolate", "in.mkv", "--json").stdout)
    assert (report["fps"], len(frame_times(report["output"]))) == ("50", 20)


def test_a_long_gap_stands(cli):
    times = [0, 0.1, 0.2, 5.2, 5.3, 5.4]
    write_video("in.mkv", pan(range(0, 24, 4)), 10, times=times)
    cli("interpolate", "in.mkv", "-o", "out.mkv", "--lossless")
    frames = read_video("out.mkv")
    assert len(frames) == 110
    assert (frames[4:103] == read_video("in.mkv")[2]).all()


def test_a_last_frame_that_lasts_long_keeps_its_time(cli):
    images = [clips.Image.fromarray(picture) for picture in pan([0, 2, 4])]
    images[0].save("in.gif", save_all=True, append_images=images[1:], duration=[100, 100, 2000])
    cli("interpolate", "in.gif", "-o", "out.mkv", "--lossless")
    frames = read_video("out.mkv")
    assert len(frames) == 44
    assert (frames[4:] == frames[4]).all()


def test_start_and_end_give_the_same_frames_as_the_whole(cli):
    write_video("in.mp4", pan(range(150)), options={"g": "10"})
    options = ["--lossless", "--factor", 2, "--quality", "fast"]
    cli("interpolate", "in.mp4", "-o", "wide.mkv", "--start", 4.6, *options)
    cli("interpolate", "in.mp4", "-o", "part.mkv", "--start", 5.2, "--end", "0:05.6", *options)
    part = read_video("part.mkv")
    assert np.array_equal(part, read_video("wide.mkv")[30:50])
    assert np.array_equal(part[::2], read_video("in.mp4")[130:140])


def test_a_ramp_moves_the_picture_along_the_map(cli):
    write_video("in.mp4", pan(range(0, 30, 3)), 10)
    cli("interpolate", "in.mp4", "--ramp", "0.2=1,0.6=5")
    source = np.linspace(0, 1, 1001)
    output = np.cumsum(np.interp(source, [0.2, 0.6], [1, 5])) / 1000
    expected = 30 * np.interp(np.arange(34) / 10, output, source)
    assert positions(read_video("in_ramp.mp4")) == pytest.approx(expected, abs=PIXEL)


def test_a_loop_has_no_jump_at_the_loop_point(cli):
    angles = np.arange(8) * np.pi / 4
    orbit = [clips.scenery(10 + 6 * np.sin(angle), 0) for angle in angles]
    write_video("in.mp4", map(clips.to_bytes, orbit))
    cli("interpolate", "in.mp4", "-o", "out.mp4", "--factor", 4, "--loop")
    expected = 10 + 6 * np.sin(np.arange(32) * np.pi / 16)
    assert positions(read_video("out.mp4")) == pytest.approx(expected, abs=0.6)


def test_the_shutter_blurs_along_the_motion(cli):
    clips.write_images("in", pan(range(0, 60, 12)))
    cli("interpolate", "in", "-o", "out/", "--factor", 1, "--shutter", 360)
    inner = np.s_[:, 20:-20]
    blurred = np.mean(pan(np.arange(18.25, 30, 0.5)), 0)[inner]
    result = clips.read_images("out")
    assert len(result) == 5
    assert clips.error(result[2][inner], blurred) < clips.error(pan([24])[0][inner], blurred) / 4


def test_joined_transport_streams_play_through(cli):
    for name, size, beep in (("a.ts", (64, 96), 0.2), ("b.ts", (32, 48), 0.4)):
        write_video(name, pan(range(25), size=size), sound={"eng": clips.beeps(1, [beep])})
    Path("in.ts").write_bytes(Path("a.ts").read_bytes() + Path("b.ts").read_bytes())
    cli("interpolate", "in.ts", "-o", "out.mp4", "--factor", 1)
    assert read_video("out.mp4").shape == pytest.approx((50, 64, 96, 3), abs=2)
    assert clips.beep_times("out.mp4") == pytest.approx([0.22, 1.42], abs=0.06)


def test_a_recording_that_begins_between_keyframes_starts_at_its_first_picture(cli):
    whole = write_video("whole.ts", pan(range(30)), options={"g": "10", "crf": "8"})
    with av.open(whole) as container:
        begin = [packet.pos for packet in container.demux(video=0)][4]
    data = whole.read_bytes()
    Path("in.ts").write_bytes(data[: 3 * 188] + data[begin:])
    cli("interpolate", "in.ts", "-o", "out.mkv", "--factor", 1, "--lossless")
    assert np.array_equal(read_video("out.mkv"), read_video(whole)[10:])
