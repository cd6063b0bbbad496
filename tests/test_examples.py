import runpy
import sys
from pathlib import Path

import clips
import numpy as np
import pytest
import tifffile
from clips import frame_times, pan, write_video

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(here, monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def test_phone_slow_motion(example):
    write_video("in.mov", pan(range(6)), 30, sound={"eng": clips.tone(0.2)}, display=(90,))
    example("phone_slow_motion.py", "in.mov", "out.mp4")
    frames, (samples, _) = clips.decode("out.mp4"), clips.read_audio("out.mp4")
    assert (len(frames), frames[0].rotation) == (24, 90)
    assert len(samples) / clips.SAMPLE_RATE == pytest.approx(0.8, abs=1 / 30)
    assert clips.pitch(samples) == pytest.approx(440, abs=2)


def test_speed_ramp(example):
    write_video("in.mp4", pan(range(10)), 12)
    example("speed_ramp.py", "in.mp4", "out.mp4", "0.4")
    assert len(frame_times("out.mp4")) == 10 + 1.75 * 12


def test_raise_frame_rate(example):
    write_video("in.mp4", pan(range(8)), 16)
    example("raise_frame_rate.py", "in.mp4", "out.mp4")
    assert frame_times("out.mp4") == pytest.approx(np.arange(12) / 24)


def test_deep_stack(example):
    stack = np.array(pan([0, 2, 4]), "uint16")[..., 0] * 16
    tifffile.imwrite("in.tif", stack, photometric="minisblack")
    example("deep_stack.py", "in.tif", "out.tif")
    result = tifffile.imread("out.tif")
    assert len(result) == 12 and np.array_equal(result[::4], stack)
