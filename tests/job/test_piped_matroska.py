"""`-o - --format mkv`."""

import subprocess
from pathlib import Path

import clips
import numpy as np
import pytest
from long_jobs_support import SIZE, command

import slowmo
from slowmo.media.inputs import open_clip
from slowmo.render.report import Observer


def piped(cli, source, *options):
    result = cli("interpolate", source, "-o", "-", "--format", "mkv", *options)
    Path("out.mkv").write_bytes(result.stdout_bytes)


def planes_of(path):
    with open_clip(path) as clip:
        return clip.info.form, [[plane.tobytes() for plane in frame.planes] for frame in clip]


def test_it_carries_the_files_frames_with_sound_and_subtitles_in_step(cli):
    sound, cues = {"eng": clips.beeps(2, [0.5, 1.5])}, {"eng": [(1.625, 1.875, "late")]}
    clips.write_video("in.mp4", clips.pan(range(10), size=SIZE), 5, sound=sound, subtitles=cues)
    piped(cli, "in.mp4", "--slow", 2)
    cli("interpolate", "in.mp4", "--slow", 2, "-o", "file.y4m")
    assert planes_of("out.mkv")[1] == planes_of("file.y4m")[1]
    assert clips.beep_times("out.mkv") == pytest.approx([1.04, 3.04], abs=0.025)
    assert clips.read_cues("out.mkv") == [(3.25, 3.75, "late")]
    with clips.opened("out.mkv") as container:
        assert (container.duration, container.streams.video[0].name) == (4_000_000, "rawvideo")
        times = [float(p.pts * p.time_base) for p in container.demux() if p.size]
    assert max(np.maximum.accumulate(times) - times) < 0.25


@pytest.mark.parametrize("layout", ["yuv420p10le", "yuv444p", "gray16le", "yuva420p"])
def test_it_keeps_every_value_and_the_colour_tags(cli, layout):
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 16}
    pictures = clips.pan(range(2), size=SIZE)
    clips.write_video("in.mkv", pictures, codec="ffv1", pixel_format=layout, **tags)
    piped(cli, "in.mkv", "--factor", 1)
    assert planes_of("out.mkv") == planes_of("in.mkv")


def test_rgb_keeps_its_colours_and_a_codec_can_be_named(cli):
    pictures = clips.pan(range(2), size=SIZE)
    clips.write_images(Path("frames"), pictures)
    piped(cli, "frames", "--factor", 1)
    assert clips.error(clips.read_video("out.mkv"), np.array(pictures)) < 1.5
    piped(cli, "frames", "--codec", "h264")
    with open_clip("out.mkv") as clip:
        assert (clip.codec, len(list(clip))) == ("h264", 4)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turn_stays_a_tag_and_a_mirroring_is_applied(cli, mirrored):
    clips.write_video("in.mp4", clips.pan(range(2), size=SIZE), display=(90, mirrored))
    piped(cli, "in.mp4", "--factor", 1)
    with open_clip("out.mkv") as clip:
        assert (clip.info.swaps_sides, clip.info.width) == (not mirrored, SIZE[not mirrored])


def test_frames_do_not_wait_for_the_first_subtitle(here, capfdbinary):
    cues, received = {"eng": [(3.8, 3.9, "late")]}, []
    clips.write_video("in.mkv", clips.pan([0] * 20, size=SIZE), 5, subtitles=cues)

    class Reader(Observer):
        def advanced(self):
            received.append(len(capfdbinary.readouterr().out))

    slowmo.interpolate("in.mkv", "-", format="mkv", factor=1, observer=Reader())
    assert sum(received[:12]) > 5 * SIZE[0] * SIZE[1] * 1.5


@pytest.mark.parametrize("kind", ["mkv", "y4m"])
def test_a_closed_pipe_ends_quietly(here, kind):
    path = clips.write_video("in.mkv", clips.pan([0] * 100), sound={"eng": clips.tone(4)})
    words = command(path, "-o", "-", "--format", kind, "--quiet", "--frame-list", "list.csv")
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert len(process.stdout.read(100_000)) == 100_000
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert list(here.iterdir()) == [here / path]
