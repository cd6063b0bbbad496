"""A job in segments gives what an unbroken one does, and keeps its work through any failure."""

import json
import os
import random
import signal
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import clips
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from long_jobs_support import INPUTS, SIZE, command, content, wait_until, write_eventful

import slowmo
from slowmo.job.partition import assign, runs_in
from slowmo.media.inputs import open_clip
from slowmo.media.read import video
from slowmo.model import checkpoint
from slowmo.render.report import Observer

WORK = Path(".slowmo-out.mkv.work")
SHORT = clips.pan(range(0, 8, 2), size=SIZE)
JOB = {"factor": 6, "lossless": True, "segment": 8}
"""Three segments from `SHORT`."""


class Watcher(Observer):
    """Counts the frames made, and acts after one of them."""

    def __init__(self, frame=None, act=None):
        self.frame, self.act, self.count = frame, act, 0

    def advanced(self):
        self.count += 1
        if self.count == self.frame:
            self.act()


def press_ctrl_c():
    raise KeyboardInterrupt


def interrupted(source="in.mp4", after=10, **options):
    with pytest.raises(KeyboardInterrupt):
        slowmo.interpolate(
            source, "out.mkv", observer=Watcher(after, press_ctrl_c), **JOB | options
        )
    assert not Path("out.mkv").exists()


def finish(source="in.mp4", **options):
    watcher = Watcher()
    report = slowmo.interpolate(source, "out.mkv", observer=watcher, **JOB | options)
    assert report.resumed + watcher.count == report.frames
    return report


@pytest.fixture
def short(here):
    clips.write_video("in.mp4", SHORT)


@pytest.mark.parametrize("name", INPUTS)
def test_a_resumed_job_equals_an_unbroken_one(here, name):
    write_eventful(name)
    whole = slowmo.interpolate(name, "whole.mkv", lossless=True)
    assert whole.cuts and whole.repeats
    interrupted(name, random.Random(name).randrange(10, whole.frames), factor=2)
    resumed = finish(name, factor=2)
    assert resumed.resumed and content("out.mkv") == content("whole.mkv")
    assert (resumed.cuts, resumed.repeats) == (whole.cuts, whole.repeats)
    assert set(os.listdir()) == {name, "whole.mkv", "out.mkv"}


def described(path):
    with clips.opened(path) as container:
        stream = container.streams.video[0]
        context, frame = stream.codec_context, next(container.decode(stream))
        tags = (context.codec_tag, context.extradata, stream.sample_aspect_ratio, frame.rotation)
        return (*tags, frame.format.name, frame.color_trc, container.duration)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("out.mp4", {}),
        ("out.mkv", {"codec": "h264"}),
        ("out.mp4", {"codec": "hevc"}),
        ("out.mp4", {"codec": "av1"}),
        ("out.mov", {}),
        ("out.webm", {}),
        ("out.gif", {}),
    ],
)
def test_lossy_segments_join_into_the_same_kind_of_file(here, name, options):
    pictures = [np.dstack([p, p[..., 0]]) for p in clips.pan([0, 4], size=(64, 64))]
    tags = {"sample_aspect_ratio": Fraction(2), "display": (90,)}
    clips.write_video("in.mov", pictures, codec="png", pixel_format="rgba", **tags)
    whole = f"whole_{name}"
    slowmo.interpolate("in.mov", whole, factor=9, **options)
    slowmo.interpolate("in.mov", name, factor=9, segment=8, **options)
    assert described(name) == described(whole)
    assert np.array_equal(clips.frame_times(name), clips.frame_times(whole))
    decoder = "libvpx-vp9" if name.endswith(".webm") else None
    joined, unbroken = (clips.read_video(path, "rgba", decoder) for path in (name, whole))
    assert max(map(clips.error, joined, unbroken, strict=True)) < 4


@pytest.mark.parametrize("name", ["out.y4m", "out.tif", "out/"])
def test_pictures_join_into_the_same_bytes(here, name):
    tifffile.imwrite("in.tif", np.stack(SHORT[:2]).astype("uint16") * 200, photometric="rgb")

    def made(**options):
        slowmo.interpolate("in.tif", name, factor=9, overwrite=True, **options)
        files = sorted(Path(name).iterdir()) if name.endswith("/") else [Path(name)]
        return [(path, path.read_bytes()) for path in files]

    assert made(segment=8) == made()


def test_stretched_audio_is_made_in_one_piece(here):
    clips.write_video("in.mp4", SHORT, sound={"eng": clips.tone(0.16)})
    slowmo.interpolate("in.mp4", "whole.mkv", slow=6, lossless=True)
    interrupted(slow=6)
    assert finish(slow=6).resumed == 8 and content("out.mkv") == content("whole.mkv")


def test_a_killed_process_is_continued_and_keeps_others_out_while_it_lives(cli, short):
    arguments = ["in.mp4", "-o", "out.mkv", "--lossless", "--slow=40", "--segment=8"]
    with subprocess.Popen(command(*arguments, "--quiet")) as process:
        try:
            wait_until(lambda: any(WORK.glob("*.json")), process)
            process.send_signal(signal.SIGSTOP)
            for rival in (arguments, arguments[:3]):
                assert "Another slowmo" in cli("interpolate", *rival, status=1).stderr
        finally:
            process.kill()
    result = cli("interpolate", *arguments, "--json")
    assert "Continuing" in result.stderr and json.loads(result.stdout)["resumed"] >= 8
    assert sorted(os.listdir()) == ["in.mp4", "out.mkv"]
    slowmo.interpolate("in.mp4", "whole.mkv", slow=40, lossless=True)
    assert content("out.mkv") == content("whole.mkv")


def test_a_disk_that_fills_at_the_join_costs_no_frames(short):
    resource = pytest.importorskip("resource")
    interrupted()
    room = max(path.stat().st_size for path in WORK.iterdir()) * 3 // 2
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(slowmo.SlowmoError, match="free space"):
            finish()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.suffix for path in WORK.iterdir()} == {".json", ".segment"}
    assert finish().resumed == 24


@pytest.mark.parametrize("ending", ["segment", "json"])
def test_what_a_power_cut_left_as_zeros_is_made_again(short, ending):
    slowmo.interpolate("in.mp4", "whole.mkv", **JOB)
    interrupted(after=20)
    victim = min(WORK.glob(f"*.{ending}"))
    victim.write_bytes(victim.read_bytes()[:-30] + bytes(30))
    assert finish().resumed == 8 and content("out.mkv") == content("whole.mkv")


def test_work_from_an_input_of_the_same_name_size_and_date_is_not_used(here):
    status = clips.write_video("in.y4m", SHORT, codec="rawvideo").stat()
    interrupted("in.y4m")
    assert (
        clips.write_video("in.y4m", SHORT[::-1], codec="rawvideo").stat().st_size == status.st_size
    )
    os.utime("in.y4m", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert finish("in.y4m").resumed == 0 and not WORK.exists()


def test_work_from_another_model_of_the_same_name_is_not_used(short):
    Path("model").write_bytes(checkpoint.built_in_model().read_bytes())
    interrupted(model="model")
    Path("model").write_bytes(checkpoint.to_bytes(checkpoint.build("slowmo")))
    assert finish(model="model").resumed == 0


@pytest.mark.parametrize(
    "change", [{"quality": "fast"}, {"loop": True}, {"slow": 2}, {"codec": "h264"}], ids=str
)
def test_work_with_other_settings_is_not_used(short, change):
    interrupted()
    assert finish(**change).resumed == 0 and not WORK.exists()


def test_a_mistyped_run_that_is_stopped_does_not_destroy_the_work(short):
    interrupted()
    interrupted(factor=7)
    Path("in.mp4").rename("moved.mp4")
    assert finish("moved.mp4", overwrite=True).resumed == 8


def test_an_input_that_changes_during_the_job_is_noticed(short):
    with pytest.raises(slowmo.SlowmoError, match="changed"):
        toucher = Watcher(10, lambda: os.utime("in.mp4", (1, 1)))
        slowmo.interpolate("in.mp4", "out.mkv", observer=toucher, **JOB)


def test_damage_in_kept_work_is_still_reported(here):
    path = clips.write_video("in.mp4", clips.pan(range(5), size=SIZE), options={"g": "1"})
    with av.open(path) as container:
        place = [packet.pos for packet in container.demux()][2]
    path.write_bytes(path.read_bytes()[:place] + b"\xff" * 8 + path.read_bytes()[place + 8 :])
    rival = Watcher(30, Path("out.mkv").touch)
    with pytest.raises(slowmo.SlowmoError, match="exists"):
        slowmo.interpolate("in.mp4", "out.mkv", observer=rival, salvage=True, **JOB)
    with pytest.raises(slowmo.SlowmoError, match="--salvage"):
        finish(overwrite=True)
    report = finish(overwrite=True, salvage=True)
    assert (report.resumed, report.damage) == (30, "has damaged frames")


def test_clean_up_spares_what_is_not_ours(short):
    interrupted()
    (WORK / "notes.json").write_text("precious")
    finish()
    assert os.listdir(WORK) == ["notes.json"]


def test_a_short_clip_is_encoded_in_one_go(short):
    seen = []
    watcher = Watcher(90, lambda: seen.extend(path.suffix for path in WORK.iterdir()))
    slowmo.interpolate("in.mp4", "out.mkv", factor=25, observer=watcher)
    assert sorted(seen) == ["", ".part"] and not WORK.exists()


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts"])
def test_a_late_start_seeks(here, monkeypatch, name):
    clips.write_video(name, clips.pan(range(200), size=SIZE), options={"g": "10"})
    real, read = video.packets, []

    def counted(*arguments):
        for packet in real(*arguments):
            read.append(packet.pos)
            yield packet

    with open_clip(name) as clip:
        expected = [(frame.time, frame.planes[0].tobytes()) for frame in clip][190:]
        monkeypatch.setattr(video, "packets", counted)
        found = [(f.time, f.planes[0].tobytes()) for f in clip.frames(Fraction(190, 25))]
    assert found == expected and len(read) <= 40


def test_a_late_start_in_joined_broadcast_files(here):
    halves = [clips.pan(range(30), seed, SIZE) for seed in (0, 2)]
    parts = [clips.write_video("part.ts", h, options={"g": "5"}).read_bytes() for h in halves]
    Path("in.ts").write_bytes(b"".join(parts))
    with open_clip("in.ts") as clip:
        whole = [(frame.time, frame.planes[0].tobytes()) for frame in clip]
        for first in (22, 52):
            late = clip.frames(Fraction(first, 25))
            assert [(f.time, f.planes[0].tobytes()) for f in late] == whole[first:]


@given(st.sets(st.integers(0, 300)), st.integers(1, 16))
def test_every_missing_segment_is_dealt_once_and_evenly(numbers, workers):
    missing = [range(8 * n, 8 * n + 8) for n in sorted(numbers)]
    assigned = assign(missing, workers)
    runs = [run for part in assigned for run in runs_in(part)]
    assert sorted(n for run in runs for n in range(run[0].start, run[-1].stop)) == [
        n for segment in missing for n in segment
    ]
    assert len(assigned) == workers and len(assigned[0]) - len(assigned[-1]) <= 4
