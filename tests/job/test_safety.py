"""Bad input gets one sentence, and nothing is lost."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import clips
import numpy as np
import pytest
import tifffile
from clips import pan, read_video, write_images, write_video

SOURCE = pan(range(20))
COMMAND = [sys.executable, "-m", "slowmo", "interpolate"]


@pytest.fixture
def refused(cli, here):
    """Run a command that must fail with one line and change nothing; return the line."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in here.rglob("*")}

    def run(*arguments, status=1):
        before = contents()
        said = cli("interpolate", "--quiet", *arguments, status=status).stderr
        assert contents() == before
        assert said.startswith("Error: ") and said.count("\n") == 1
        return said

    return run


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])


NOISE = np.random.default_rng(0).integers(0, 255, (12, 64, 64, 3), "uint8")
CUT_FILES = {
    "in.mp4": {"muxer_options": {"movflags": "faststart"}},
    "fragmented.mp4": {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}, "gop_size": 3},
    "in.mkv": {},
    "live.mkv": {"muxer_options": {"live": "1"}},
    "in.avi": {},
    "in.ts": {},
    "in.y4m": {"codec": "rawvideo"},
    "in.gif": {"codec": "gif", "pixel_format": "rgb8"},
    "in.flv": {},
    "in.apng": {"codec": "apng", "pixel_format": "rgb24"},
}


@pytest.mark.parametrize("name", CUT_FILES)
def test_a_file_cut_in_half_is_refused_unless_salvaged(cli, refused, name):
    halve(write_video(name, NOISE, **CUT_FILES[name]))
    assert "--salvage" in refused(name)
    assert "Salvaged" in cli("interpolate", name, "-o", "out.mp4", "--salvage").stderr
    assert 4 <= len(read_video("out.mp4")) <= 18


def test_a_browser_recording_that_stops_on_a_blocks_first_byte_is_whole(cli):
    path = write_video("in.mkv", SOURCE[:3], **CUT_FILES["live.mkv"])
    path.write_bytes(path.read_bytes() + b"\xa3")
    cli("interpolate", "in.mkv")
    assert len(read_video("in_2x.mkv")) == 6


def test_an_mp4_cut_between_packets_is_refused(refused):
    path = write_video("in.mp4", NOISE, **CUT_FILES["in.mp4"])
    with av.open(path) as container:
        boundary = [packet.pos for packet in container.demux()][6]
    path.write_bytes(path.read_bytes()[:boundary])
    assert "ends early" in refused("in.mp4")


def test_an_mp4_that_lost_its_index(refused):
    halve(write_video("in.mp4", NOISE))
    assert "ends early" in refused("in.mp4")
    assert "index" in refused("in.mp4", "--salvage")


def test_damage_in_the_middle_is_refused_unless_salvaged(cli, refused):
    path = write_video("in.mp4", NOISE)
    with av.open(path) as container:
        place = [packet.pos for packet in container.demux()][6]
    data = path.read_bytes()
    path.write_bytes(data[:place] + b"\xff" * 8 + data[place + 8 :])
    assert "damaged frames" in refused("in.mp4")
    cli("interpolate", "in.mp4", "--salvage")
    assert len(read_video("in_2x.mp4")) == 24


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_stack_cut_in_half(cli, refused, compression):
    tifffile.imwrite("in.tif", NOISE, photometric="rgb", compression=compression)
    halve(Path("in.tif"))
    assert "--salvage" in refused("in.tif")
    cli("interpolate", "in.tif", "-o", "out.tif", "--salvage", "--factor", 1)
    saved = tifffile.imread("out.tif").reshape(-1, *NOISE.shape[1:])
    assert np.array_equal(saved, NOISE[: len(saved)])


@pytest.mark.parametrize("ending", ["png", "jpg"])
def test_a_damaged_image_is_named_or_bridged(cli, refused, ending):
    folder = write_images("in", SOURCE[:3], [f"{n}.{ending}" for n in range(3)])
    halve(folder / f"1.{ending}")
    assert f"1.{ending}" in refused("in")
    cli("interpolate", "in", "--salvage")
    assert len(read_video("in_2x.mp4")) == 6


def test_a_timestamp_that_would_make_days_of_video(refused):
    write_video("in.mkv", SOURCE[:3], times=[0, 0.04, 400_000], codec="ffv1")
    assert "timestamps" in refused("in.mkv")


def test_files_with_no_video(refused):
    Path("empty.mp4").touch()
    Path("text.mp4").write_text("Dear diary, nothing moved today.\n" * 100)
    Path("nothing").mkdir()
    with av.open("sound.mp4", "w") as output:
        output.mux(list(clips._add_audio(output, "aac", "eng", clips.tone(0.2), 0)))
    assert "is empty" in refused("empty.mp4")
    assert "not a video" in refused("text.mp4")
    assert "only sound" in refused("sound.mp4")
    assert "does not exist" in refused("missing.mp4")
    assert "no image" in refused("nothing")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
        ("folder/0.png", "ffconcat version 1.0\nfile other.ts\n"),
    ],
)
def test_a_playlist_opens_nothing_else(refused, name, text):
    Path(name).parent.mkdir(exist_ok=True)
    other = write_video(Path(name).with_name("other.ts"), SOURCE)
    Path(name).write_text(text)
    if not name.endswith(".png"):
        assert len(read_video(name)) == len(read_video(other))
    assert "not a" in refused(Path(name).parts[0])


def test_images_of_mixed_size(refused):
    write_images("in", [SOURCE[0], SOURCE[1][:32]])
    assert "1.png is 96x32" in refused("in")


def test_a_frame_that_is_too_large(refused):
    write_images("in", [np.zeros((2, 16385), "uint8")])
    Path("in.y4m").write_bytes(b"YUV4MPEG2 W16386 H2 F25:1 Cmono\nFRAME\n" + bytes(2 * 16386))
    tifffile.imwrite("in.tif", np.zeros((2, 16385), "uint8"))
    for name in ("in", "in.y4m", "in.tif"):
        assert "16384" in refused(name)


@pytest.mark.parametrize(
    "options",
    [
        *(["--factor", value] for value in ("0", "-2", "nan", "inf", "1025", "1/0", "1e999999999")),
        ["--slow", "0"],
        ["--fps", "fast"],
        ["--fps", "30000"],
        ["--ramp", "1=2,0=1"],
        ["--ramp", "0=0"],
        ["--ramp", "slow"],
        ["--ramp", "0=2", "--slow", "2"],
        ["--start", "2", "--end", "1"],
        ["--start", "60"],
        ["--start", "-1"],
        ["--shutter", "361"],
        ["--input-fps", "0"],
        ["--codec", "prores", "-o", "out.mp4"],
        ["--crf", "99"],
        ["--crf", "nan"],
        ["--crf", "10", "--lossless"],
        ["-o", "out.docx"],
        ["-o", "-", "--json"],
        ["-o", "out.mp4", "in.mp4"],
    ],
    ids=" ".join,
)
def test_wrong_usage(refused, options):
    write_video("in.mp4", SOURCE[:2])
    assert refused("in.mp4", *options, status=2).rstrip().endswith(".")


def test_an_existing_file_is_replaced_only_on_request(cli, refused):
    write_video("in.mp4", SOURCE[:2])
    Path("in_2x.mp4").write_text("precious")
    assert "--overwrite" in refused("in.mp4")
    cli("interpolate", "in.mp4", "--overwrite")
    assert len(read_video("in_2x.mp4")) == 4


def test_the_input_is_never_replaced(refused):
    write_video("in.mp4", SOURCE[:2])
    Path("link.mp4").symlink_to("in.mp4")
    os.link("in.mp4", "hard.mp4")
    write_images("frames", SOURCE[:2], ["000000.png", "000001.png"])
    for name in ("in.mp4", "frames/../in.mp4", "link.mp4", "hard.mp4"):
        assert "would replace" in refused("in.mp4", "-o", name, "--overwrite")
    for source in ("frames", "frames/000000.png"):
        assert "would replace" in refused(source, "-o", "frames/", "--overwrite")


def test_results_never_replace_each_other_or_another_input(cli):
    for name, count in (("a.mp4", 1), ("a.avi", 2), ("b.mp4", 1), ("b_2x.mp4", 3)):
        write_video(name, SOURCE[:count])
    cli("interpolate", "a.mp4", "a.avi", "b.mp4", "b_2x.mp4", "--overwrite", status=1)
    assert [len(read_video(name)) for name in ("a_2x.mp4", "b_2x.mp4")] == [2, 3]


def test_only_a_folder_of_our_own_images_is_replaced(cli, refused):
    write_video("in.mp4", SOURCE[:2])
    cli("interpolate", "in.mp4", "-o", "out/", "--factor", 3)
    assert "--overwrite" in refused("in.mp4", "-o", "out/")
    cli("interpolate", "in.mp4", "-o", "out/", "--overwrite")
    assert len(list(Path("out").iterdir())) == 4
    Path("out/diary.txt").write_text("precious")
    assert "other files" in refused("in.mp4", "-o", "out/", "--overwrite")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_leaves_the_existing_file(here, sent):
    write_video("in.mp4", SOURCE)
    Path("out.y4m").write_text("precious")
    arguments = ["in.mp4", "-o", "out.y4m", "--factor", "1000", "--overwrite"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(p.stat().st_size for p in here.glob(".*/*")):
            time.sleep(0.02)
        process.send_signal(sent)
        said = process.stderr.read()
    assert Path("out.y4m").read_text() == "precious"
    assert "Traceback" not in said
    if sent != signal.SIGKILL:
        assert (process.returncode, sorted(os.listdir())) == (130, ["in.mp4", "out.y4m"])


@pytest.mark.parametrize("name", ["out.mkv", "out.tif", "out/"])
def test_a_full_disk_leaves_nothing(refused, name):
    resource = pytest.importorskip("resource")
    write_video("in.mp4", SOURCE[:1] * 20)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        said = refused("in.mp4", "-o", name, "--lossless")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "free space" in said
