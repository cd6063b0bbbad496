"""The commands as users run them: in their own process, at 720p, with the compiled kernels."""

import json
import subprocess
import sys

import clips
import numpy as np
import pytest
import tifffile
from clips import error, pan, read_video, write_images, write_video
from PIL import Image

HD = (720, 1280)


def slowmo(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "slowmo", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
def test_a_pan_at_720p_comes_out_at_its_true_places(here, quality):
    write_video("in.mp4", pan(range(0, 48, 16), size=HD))
    slowmo("interpolate", "in.mp4", "--factor", 4, "--quality", quality, "--lossless")
    made, truth = read_video("in_4x.mp4"), pan(range(0, 36, 4), size=HD)
    assert len(made) == 12
    source_error = error(made[0], truth[0])
    assert max(map(error, made[:9], truth, strict=True)) < source_error + 0.5


def test_cuts_repeats_sound_and_subtitles_at_720p_in_segments(here):
    pictures = pan([0, 12, 24, 24, 48, 60], size=HD) + pan(range(0, 48, 12), 1, HD)
    tracks = {"sound": {"eng": clips.beeps(0.4, [0.2])}, "subtitles": {"eng": [(0.1, 0.3, "Hi")]}}
    write_video("in.mkv", pictures, **tracks)
    options = "--slow", 2, "--segment", 8, "--lossless", "--json"
    report = json.loads(slowmo("interpolate", "in.mkv", *options))
    assert (report["repeats"], report["cuts"]) == ([0.12], [0.24])
    made = read_video("in_2x.mkv")
    assert len(made) == 20
    assert error(made[6], pan([36], size=HD)[0]) < 3
    assert error(made[13], pan([6], 1, HD)[0]) < 3
    assert clips.beep_times("in_2x.mkv") == pytest.approx([0.44], abs=0.06)
    assert [cue[2] for cue in clips.read_cues("in_2x.mkv")] == ["Hi"]


def test_stacks_folders_and_animations_are_read_and_written(here):
    pictures = pan(range(0, 16, 4))
    stack = np.array(pictures, "uint16") * 16
    tifffile.imwrite("stack.tif", stack, photometric="rgb", compression="lzw")
    write_images("photos", pictures, [f"{n}.jpg" for n in range(4)])
    first, *rest = map(Image.fromarray, pictures)
    first.save("moving.webp", save_all=True, append_images=rest, duration=40, lossless=True)
    slowmo("interpolate", "stack.tif", "photos", "moving.webp")
    assert np.array_equal(tifffile.imread("stack_2x.tif")[::2], stack)
    assert error(read_video("photos_2x.mp4")[3], pan([6])[0]) < 6
    with Image.open("moving_2x.webp") as animation:
        animation.seek(3)
        assert error(animation.convert("RGB"), pan([6])[0]) < 6


def test_the_other_commands_run(here):
    write_video("in.mp4", pan(range(0, 24, 2)))
    slowmo("adapt", "in.mp4", "--steps", 2)
    slowmo("bench", "in.mp4", "--model", "in_adapted.safetensors", "--json", "scores.json")
    assert "in_adapted" in (here / "scores.json").read_text()
    slowmo("motion", "in.mp4")
    assert len(list(here.glob("in_motion/flow/*.flo"))) == 11
    assert "h264: ok" in slowmo("doctor")
