"""The options that steer how frames are made: ends, masks, lists of cuts, and repairs."""

import subprocess
from fractions import Fraction
from pathlib import Path

import clips
import numpy as np
import pytest
from long_jobs_support import SIZE, command
from PIL import Image

import slowmo
from slowmo.frame import PixelFormat
from slowmo.job.mask import read_mask
from slowmo.media.clip import StreamInfo


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"factor": 4}, 21),
        ({"factor": 4, "segment": 8}, 21),
        ({"factor": 1}, 6),
        ({"slow": 3, "start": 0.04, "end": 0.2}, 10),
        ({"fps": 60}, 13),
    ],
    ids=str,
)
def test_trim_ends_on_the_last_source_frame(here, options, count):
    pictures = clips.pan(range(0, 12, 2), size=SIZE)
    clips.write_images("in", pictures)
    report = slowmo.interpolate("in", "out/", input_fps=25, ends="trim", **options)
    made = clips.read_images("out")
    assert report.frames == len(made) == count
    assert np.array_equal(made[-1], pictures[4 if "end" in options else 5])


@pytest.mark.parametrize(("timing", "seconds"), [({"slow": 4}, 4.2), ({"factor": 4}, 1.05)])
def test_sound_and_subtitles_end_with_a_trimmed_picture(here, timing, seconds):
    tracks = {"sound": {"eng": clips.tone(1.2)}, "subtitles": {"eng": [(0.2, 1.2, "Hello")]}}
    clips.write_video("in.mkv", clips.pan(range(6), size=SIZE), 5, audio_codec="flac", **tracks)
    report = slowmo.interpolate("in.mkv", "out.mkv", ends="trim", **timing)
    assert report.duration == pytest.approx(seconds)
    samples, _ = clips.read_audio("out.mkv")
    assert len(samples) / clips.SAMPLE_RATE == pytest.approx(seconds, abs=0.04)
    assert clips.read_cues("out.mkv")[0][1] == pytest.approx(seconds, abs=0.002)


def test_trim_ends_on_a_last_frame_that_is_a_repeat(here):
    pictures = clips.pan([0, 0, 2, 2, 4, 4], size=SIZE)
    clips.write_images("in", pictures)
    assert slowmo.interpolate("in", "out/", ends="trim").frames == 11
    assert np.array_equal(clips.read_images("out")[-1], pictures[-1])


def test_a_pipe_is_trimmed_too(here):
    clips.write_video("in.y4m", clips.pan([0, 2, 4], size=SIZE), codec="rawvideo")
    with open("in.y4m", "rb") as source, open("out.y4m", "wb") as result:
        line = command("-", "-o", "-", "--factor", 4, "--ends", "trim", "--end", 9)
        subprocess.run(line, stdin=source, stdout=result, check=True, timeout=120)
    made = clips.read_video("out.y4m")
    assert len(made) == 9 and np.array_equal(made[-1], clips.read_video("in.y4m")[-1])


def test_hold_keeps_the_last_frame_still(cli):
    pictures = clips.pan([0, 1, 2])
    clips.write_images("in", pictures)
    cli("interpolate", "in", "-o", "out/", "--factor", 3, "--ends", "hold")
    assert (clips.read_images("out")[6:] == pictures[-1]).all()


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_a_mask_is_drawn_on_the_picture_as_shown(cli, turn):
    pictures = np.array(clips.pan(range(0, 12, 4), size=(64, 96)))
    pictures[:, :24, :32] = pictures[0, :24, :32]
    pictures[1:, :24, :32] = np.roll(pictures[0, :24, :32], 4, 1)
    clips.write_video("in.mov", pictures, codec="png", pixel_format="rgb24", display=(turn,))
    stored = np.zeros((32, 48), "uint8")
    stored[:12, :16] = 255
    Image.fromarray(np.rot90(stored, turn // 90)).save("mask.png")
    cli("interpolate", "in.mov", "-o", "out/", "--mask", "mask.png", "--cuts", "off")
    made = np.rot90(clips.read_images("out")[1], -turn // 90)[:24, :32]
    ends = pictures[:2, :24, :32].astype(int)
    assert ((made >= ends.min(0) - 1) & (made <= ends.max(0) + 1)).all()


@pytest.mark.parametrize("kind", ["bilevel", "deep", "black on clear", "opaque"])
def test_a_mask_is_its_alpha_or_its_grey(tmp_path, kind):
    marks = np.zeros((8, 16), bool)
    marks[:2, :6] = True
    level, black = marks * np.uint8(255), np.zeros(marks.shape, "uint8")
    image = {
        "bilevel": marks,
        "deep": np.where(marks, 60000, 900).astype("uint16"),
        "black on clear": np.dstack([black, black, black, level]),
        "opaque": np.dstack([level, level, level, ~black]),
    }[kind]
    Image.fromarray(image).save(tmp_path / "mask.png")
    anamorphic = StreamInfo(16, 16, PixelFormat(), pixel_aspect=Fraction(2))
    assert np.array_equal(read_mask(tmp_path / "mask.png", anamorphic), marks.repeat(2, 0))


def test_listed_cuts_replace_those_that_would_be_found(cli):
    pictures = clips.pan([0, 2, 4, 6]) + clips.pan([0, 2], seed=2)
    clips.write_images("in", pictures)
    Path("cuts.txt").write_text("0.09\n")
    cli("interpolate", "in", "-o", "out/", "--cuts", "cuts.txt", "--ends", "hold")
    made = clips.read_images("out")
    assert np.array_equal(made[3], pictures[1]) and not np.array_equal(made[7], pictures[3])
    assert slowmo.interpolate("in", "none/", cuts=[]).cuts == []


@pytest.mark.parametrize("options", [{}, {"segment": 8}], ids=str)
def test_repair_rebuilds_frames_and_keeps_the_others(here, options):
    pictures, damaged = np.array(clips.pan(range(20))), [2, *range(7, 14)]
    pictures[damaged] = 255
    clips.write_images("in", pictures)
    slowmo.interpolate("in", "out/", factor=1, repair="7-10, 2,9-13", **options)
    made = clips.read_images("out")
    assert clips.positions(made[damaged]) == pytest.approx(damaged, abs=0.3)
    assert np.array_equal(np.delete(made, damaged, 0), np.delete(pictures, damaged, 0))


def test_repair_counts_the_frames_of_a_variable_rate(here):
    steps = np.array([0, 1, 2, 4, 6, 7, 8])
    pictures = np.array(clips.pan(steps))
    pictures[4] = 0
    clips.write_video("in.mkv", pictures, times=steps / 25)
    slowmo.interpolate("in.mkv", "out/", fps=25, repair=[4], start=0.2)
    assert clips.positions(clips.read_images("out")) == pytest.approx([5, 6, 7, 8], abs=0.3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--ends never", "--ends must be auto or hold or trim"),
        ("--ends trim --loop", "only one"),
        ("--overlays on", "--overlays must be"),
        ("--fields both", "--fields must be"),
        ("--mask missing.png", "does not exist"),
        ("--mask square.png", "is 20x20, but the picture is shown as 48x32"),
        ("--mask cuts.csv", "not an image"),
        ("--mask mask.tif -o mask.tif --overwrite", "would replace"),
        ("--cuts never", "no file 'never'"),
        ("--cuts late.txt", "at 90 s, which is outside"),
        ("--cuts cuts.csv --frame-list cuts.csv --overwrite", "would replace"),
        ("--repair 2-1", "rising ranges"),
        ("--repair -1", "frame numbers"),
        ("--repair 1-999999999", "has frames 0 to 3"),
        ("--repair 0", "first frame"),
        ("--repair 3", "last frame"),
        ("--frame-list cuts.csv", "exists"),
        ("--frame-list list.txt", "ending in .csv"),
        ("--frame-list late.txt/list.csv", "can't be written"),
        ("--frame-list out/list.csv -o out/", "beside"),
        ("--format avi", "--format takes"),
        ("--format mkv -o out.mp4", "contradicts"),
        ("--format mp4 -o -", "only y4m and mkv"),
        ("--skip-existing --overwrite", "only one"),
        ("--start 00:00:00:99", "timecode"),
        ("--start 00:00:00:02 --end 0.04", "must come after"),
    ],
)
def test_a_bad_value_gets_one_sentence_and_nothing_is_written(cli, here, options, cause):
    clips.write_video("in.mp4", clips.pan(range(4), size=SIZE))
    Image.new("L", (20, 20), 255).save("square.png")
    Image.new("L", (48, 32), 255).save("mask.tif")
    Path("cuts.csv").write_text("0.08")
    Path("late.txt").write_text("1:30")
    before = {path: path.read_bytes() for path in here.iterdir()}
    about_a_file = cause in ("does not exist", "not an image", "would replace", "exists")
    status = 1 if about_a_file or "written" in cause else 2
    (line,) = cli("interpolate", "in.mp4", *options.split(), status=status).stderr.splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in here.iterdir()} == before
