"""What a dry run foretells, and what a frame list records."""

import csv
import json
from pathlib import Path

import clips
import numpy as np
import pytest
from long_jobs_support import SIZE, content, write_eventful
from PIL import Image

import slowmo
from slowmo.render.report import Observer


class Interrupter(Observer):
    count = 0

    def advanced(self):
        self.count += 1
        if self.count == 20:
            raise KeyboardInterrupt


def test_a_dry_run_writes_nothing_and_its_cuts_can_be_given_back(cli, here):
    write_eventful("in.mp4")
    line = ["interpolate", "in.mp4", "-o", "new/out.mkv", "--slow", 2, "--lossless"]
    line += ["--frame-list", "list.csv"]
    told = cli(*line, "--dry-run")
    foretold = json.loads(cli(*line, "--dry-run", "--json").stdout)
    assert [path.name for path in here.iterdir()] == ["in.mp4"]
    assert told.stdout == "1.0\n" and "5 repeated frames" in told.stderr
    made = json.loads(cli(*line, "--json").stdout)
    for key in ("output", "frames", "fps", "codec", "cuts", "repeats", "not_carried"):
        assert foretold[key] == made[key]
    assert foretold["expected_bytes"] == pytest.approx(Path("new/out.mkv").stat().st_size, rel=0.25)
    assert foretold["expected_seconds"] > 0 and made["expected_seconds"] is None
    Path("cuts.txt").write_text(told.stdout)
    slowmo.interpolate("in.mp4", "again.mkv", slow=2, lossless=True, cuts="cuts.txt")
    assert content("again.mkv") == content("new/out.mkv")


def test_a_dry_run_points_at_the_moment_that_motion_does_not_explain(here):
    pictures = np.array(clips.pan(range(10)))
    clips.write_images("clean", pictures)
    pictures[6:, 10:40, 20:60] = 255 - pictures[6:, 10:40, 20:60]
    clips.write_images("changing", pictures)
    assert slowmo.interpolate("clean", dry_run=True).doubtful == []
    report = slowmo.interpolate("changing", dry_run=True, cuts="off", input_fps=10)
    assert report.doubtful[0] == 0.5


@pytest.mark.parametrize(("count", "ending"), [(1, ".gif"), (2, "/"), (3, ".tif")])
def test_a_dry_run_of_very_few_frames(here, count, ending):
    clips.write_images("in", clips.pan(range(count), size=SIZE))
    report = slowmo.interpolate("in", f"out{ending}", factor=1, dry_run=True)
    assert report.frames == count and report.expected_bytes > 0


@pytest.mark.parametrize(("options", "told"), [({}, True), ({"fps": 120}, False)])
def test_slowing_high_speed_footage_mentions_fps(here, options, told):
    clips.write_video("in.mp4", clips.pan(range(3), size=SIZE), 240)
    notes = slowmo.interpolate("in.mp4", slow=4, **options).notes
    assert any("--fps" in note for note in notes) == told


def test_a_frame_list_tells_source_new_and_held_frames_apart(here):
    clips.write_images("in", clips.pan([0, 2, 4, 6]) + clips.pan([0, 2], seed=2))
    slowmo.interpolate("in", input_fps=10, slow=2, ends="hold", repair=1, frame_list="list.csv")
    with open("list.csv", newline="") as file:
        times, source_times, kinds, confidences = zip(*list(csv.reader(file))[1:], strict=True)
    assert np.array(times, float) == pytest.approx(np.arange(12) / 10)
    assert np.array(source_times, float) == pytest.approx(np.arange(12) / 20)
    assert " ".join(kinds) == "source new new new source new source held source new source held"
    assert all(0.5 < float(confidence) <= 1 for confidence in confidences)


def test_a_resumed_job_lists_the_same_frames_and_only_when_it_is_whole(here):
    write_eventful("in.mp4")
    slowmo.interpolate("in.mp4", "whole.mkv", frame_list="whole.csv", start=0.6)
    job = {"segment": 8, "frame_list": "list.csv", "start": 0.6}
    with pytest.raises(KeyboardInterrupt):
        slowmo.interpolate("in.mp4", "out.mkv", observer=Interrupter(), **job)
    assert not Path("list.csv").exists()
    assert slowmo.interpolate("in.mp4", "out.mkv", **job).resumed == 14
    assert Path("list.csv").read_text() == Path("whole.csv").read_text()


@pytest.mark.parametrize(("width", "resumed"), [(8, 16), (16, 0)])
def test_work_is_reused_only_for_a_mask_with_the_same_content(here, width, resumed):
    clips.write_video("in.mp4", clips.pan(range(3), size=SIZE))
    for name, marked in (("first.png", 8), ("second.png", width)):
        Image.fromarray(np.indices(SIZE)[1] < marked).save(name)
    job = {"factor": 8, "segment": 8}
    with pytest.raises(KeyboardInterrupt):
        slowmo.interpolate("in.mp4", mask="first.png", observer=Interrupter(), **job)
    assert slowmo.interpolate("in.mp4", mask="second.png", **job).resumed == resumed
