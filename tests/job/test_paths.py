"""The path that is checked is the one written, and a failure names its real cause."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import clips
import numpy as np
import pytest
import tifffile
from clips import pan, read_video, write_images, write_video

import slowmo
from slowmo.render.report import Observer

SOURCE = pan(range(0, 24, 2), size=(32, 48))
WRITERS = [
    ["interpolate", "in.mp4", "-o", "{}.mp4"],
    ["motion", "in.mp4", "-o", "{}"],
    ["bench", "in.mp4", "--json", "{}.json"],
    ["bench", "in.mp4", "--report", "{}.html"],
    ["adapt", "in.mp4", "--steps=1", "-o", "{}.safetensors"],
    ["train", "in.mp4", "--steps=1", "--batch=2", "--crop=32", "-o", "{}.safetensors"],
]


def tree():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("command", [*WRITERS, ["demo", "-o", "{}.mp4"]], ids=" ".join)
def test_a_path_through_a_missing_folder_replaces_nothing(cli, command):
    write_video("in.mp4", SOURCE)
    kept = Path(command[-1].format("kept"))
    if not kept.suffix:
        kept.mkdir()
        kept /= "photo.jpg"
    kept.write_text("precious")
    before = tree()
    cli(*command[:-1], command[-1].format("missing/../kept"), status=1)
    assert tree() == before


@pytest.mark.parametrize(
    "command",
    [
        ["interpolate", "in.mp4", "-o", "missing/../in.mp4"],
        ["interpolate", "in", "-o", "missing/../in/"],
        ["interpolate", "in", "-o", "in/000001.tif"],
        ["motion", "in", "-o", "missing/../in"],
        ["bench", "in.mp4", "--json", "missing/../in.mp4"],
        ["bench", "in", "--json", "in/000001.tif"],
    ],
    ids=" ".join,
)
def test_no_input_is_replaced_even_on_request(cli, command):
    write_video("in.mp4", SOURCE)
    write_images("in", SOURCE[:3], [f"{n:06d}.tif" for n in range(3)])
    before = tree()
    assert "would replace" in cli(*command, "--overwrite", status=1).stderr
    assert tree() == before


@pytest.mark.parametrize("command", WRITERS, ids=" ".join)
def test_a_tilde_means_the_home_folder(cli, here, monkeypatch, command):
    Path("home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(here / "home"))
    write_video("home/in.mp4", SOURCE)
    cli(command[0], "~/in.mp4", *command[2:-1], command[-1].format("~/out"))
    assert os.listdir() == ["home"]
    assert Path(command[-1].format("home/out")).exists()


@pytest.mark.parametrize(
    ("name", "settings", "options", "output"),
    [
        ("in.mkv", {}, [], "in_2x.mkv"),
        ("in.MOV", {"muxer": "mov"}, [], "in_2x.mov"),
        ("in.webm", {"codec": "libvpx-vp9"}, [], "in_2x.webm"),
        ("in.y4m", {"codec": "rawvideo"}, [], "in_2x.y4m"),
        ("in.gif", {"codec": "gif", "pixel_format": "rgb8"}, ["--slow", 3], "in_3x.gif"),
        ("in.avi", {}, [], "in_2x.mp4"),
        ("in.apng", {"codec": "apng", "pixel_format": "rgba"}, [], "in_2x.apng"),
        ("in.avi", {"codec": "png", "pixel_format": "rgba"}, [], "in_2x.mkv"),
        ("in.webm", {"codec": "libvpx-vp9"}, ["--codec", "h264"], "in_2x.mp4"),
        ("in.mp4", {}, ["--codec", "prores"], "in_2x.mov"),
        ("in.mkv", {}, ["--factor", 50], "in_50x.mp4"),
    ],
)
def test_the_default_output_keeps_the_container_if_it_can(cli, name, settings, options, output):
    write_video(name, SOURCE[:3], **settings)
    assert json.loads(cli("interpolate", name, "--json", *options).stdout)["output"] == output
    assert clips.error(read_video(output)[0], read_video(name)[0]) < 4


def test_a_folder_stays_a_folder_if_video_would_lose_its_values(cli):
    write_images("plain", SOURCE[:3])
    deep = [picture[..., 0].astype("uint16") * 9 for picture in SOURCE[:3]]
    write_images("deep", deep)
    tifffile.imwrite("stack.tiff", np.array(deep), photometric="minisblack")
    cli("interpolate", "plain", "deep", "stack.tiff")
    assert len(read_video("plain_2x.mp4")) == 6
    assert np.array_equal(clips.read_images("deep_2x", "gray16le")[::2], deep)
    assert np.array_equal(tifffile.imread("stack_2x.tiff")[::2], deep)


def test_an_over_long_name_does_not_end_a_batch(cli):
    nearly = write_video("n" * 250 + ".mp4", SOURCE[:2])
    write_video("last.mp4", SOURCE[:2])
    said = cli("interpolate", "x" * 300 + ".mp4", nearly, "last.mp4", status=1).stderr
    assert said.count("name too long") == 2
    assert len(read_video("last_2x.mp4")) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="an open file can't be moved")
def test_moving_the_input_midway_is_named_as_the_cause(here):
    class Mover(Observer):
        def starting(self, report):
            Path("in.mp4").rename("moved.mp4")

    write_video("in.mp4", SOURCE)
    with pytest.raises(slowmo.SlowmoError, match=r"in\.mp4 was moved or deleted"):
        slowmo.interpolate("in.mp4", segment=8, observer=Mover())


def test_the_output_is_staged_in_a_folder_with_ordinary_permissions(here):
    """On Windows a file takes its permissions from the folder that it is made in."""
    modes = []

    class Looker(Observer):
        def starting(self, report):
            modes.extend(stat.S_IMODE(path.stat().st_mode) for path in here.glob(".*/*.part"))

    write_video("in.mp4", SOURCE[:2])
    slowmo.interpolate("in.mp4", observer=Looker())
    Path("plain").mkdir()
    assert modes == [stat.S_IMODE(Path("plain").stat().st_mode)]


@pytest.mark.parametrize("command", ["interpolate", "motion"])
def test_a_rate_for_a_video_is_refused_with_the_way_to_get_it(cli, command):
    write_video("in.mp4", SOURCE[:2], 30)
    assert "--slow 2" in cli(command, "in.mp4", "--input-fps", 15, status=2).stderr


HUNG_ENCODER = """
import ctypes
from slowmo.cli.app import main
from slowmo.media.writers import VideoWriter

def hang(self):
    lock, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
    libc.pthread_mutex_lock(lock)
    print(flush=True)
    libc.pthread_mutex_lock(lock)

VideoWriter.finish = hang
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="hangs by means of glibc")
def test_ctrl_c_stops_a_job_that_hangs_in_native_code(here):
    write_video("in.mp4", SOURCE[:2])
    command = [sys.executable, "-c", HUNG_ENCODER, "interpolate", "in.mp4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert [name for name, content in tree().items() if content] == ["in.mp4"]
