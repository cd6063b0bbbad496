"""Every kind of file, in and out."""

import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import clips
import numpy as np
import pytest
import tifffile
from clips import error, pan, read_images, read_video, write_images, write_video

from slowmo.frame import Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.writers import save
from slowmo.model import checkpoint

SOURCE = pan([0, 2, 4, 6])


def piped(data, *arguments):
    command = [sys.executable, "-m", "slowmo", "interpolate", "-", *arguments]
    return subprocess.run(command, input=data, capture_output=True)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(("out.mp4", codec) for codec in ("h264", "hevc", "av1", "vp9")),
        *(("out.mov", codec) for codec in ("h264", "hevc", "prores")),
        *(("out.mkv", codec) for codec in ("h264", "hevc", "av1", "vp9", "prores", "ffv1")),
        *(("out.webm", codec) for codec in ("vp9", "av1")),
        *(
            pytest.param("out.mp4", codec, marks=pytest.mark.cuda)
            for codec in ("h264_nvenc", "hevc_nvenc")
        ),
    ],
)
def test_each_codec_is_written_and_read(cli, name, codec, capfd):
    write_video("in.mp4", pan([0, 2], size=(160, 192)))
    cli("interpolate", "in.mp4", "-o", name, "--codec", codec, "--quiet", "--factor", 1)
    assert capfd.readouterr().err == ""
    with clips.opened(name) as result:
        assert result.streams.video[0].codec_context.codec.canonical_name == codec.split("_")[0]
    cli("interpolate", name, "-o", "again.y4m", "--factor", 1)
    assert error(read_video("again.y4m"), read_video("in.mp4")) < 5


@pytest.mark.parametrize("name", ["out.y4m", "out.gif", "out.tif", "out/", "OUT.MOV", "a/b/c.mp4"])
def test_each_format_is_written_and_read(cli, name):
    write_video("in.mp4", SOURCE, 10)
    cli("interpolate", "in.mp4", "-o", name)
    cli("interpolate", name, "-o", "again.mkv", "--input-fps", 20, "--factor", 1, "--lossless")
    assert clips.frame_times("again.mkv") == pytest.approx(np.arange(8) / 20)
    assert error(read_video("again.mkv")[::2], read_video("in.mp4")) < 5


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        *((layout, "out.mp4") for layout in ("yuv420p", "yuv422p10le", "yuv420p12le", "bgr0")),
        *((layout, "out.mkv") for layout in ("yuv410p", "yuva420p", "gray", "bgra", "ya8")),
        *((layout, "out.mkv") for layout in ("gray12le", "gbrp10le", "yuv444p16le")),
        ("yuv420p", "out.webm"),
        ("yuv420p10le", "out.y4m"),
    ],
)
def test_lossless_keeps_every_value(cli, layout, name):
    write_video("in.mkv", SOURCE[:2], codec="ffv1", pixel_format=layout)
    cli("interpolate", "in.mkv", "-o", name, "--lossless")
    for made, true in zip(clips.decode(name)[::2], clips.decode("in.mkv"), strict=True):
        layout = "rgba" if layout in ("bgr0", "bgra", "ya8") else layout
        for planes in zip(
            *(clips.planes(f.reformat(format=layout)) for f in (made, true)), strict=True
        ):
            assert np.array_equal(*planes)


def test_lossless_refuses_what_it_cannot_keep(cli):
    write_images("in", [np.dstack([SOURCE[0], SOURCE[0][..., 0]])])
    assert ".mkv" in cli("interpolate", "in", "-o", "out.mp4", "--lossless", status=1).stderr


def test_crf_sets_the_quality(cli):
    write_video("in.mp4", SOURCE)
    errors = []
    for crf in (10, 40):
        cli("interpolate", "in.mp4", "-o", "out.mp4", "--crf", crf, "--factor", 1, "--overwrite")
        errors.append(error(read_video("out.mp4"), read_video("in.mp4")))
    assert errors[0] < errors[1] / 2


def test_hevc_in_mp4_has_the_tag_that_apple_players_need(cli):
    write_video("in.mp4", SOURCE[:1])
    cli("interpolate", "in.mp4", "--codec", "hevc")
    assert b"hvc1" in Path("in_2x.mp4").read_bytes()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_hevc_clips_too_short_to_reorder(cli, count):
    write_video("in.mp4", SOURCE[:1] * count)
    cli("interpolate", "in.mp4", "--codec", "hevc", "--factor", 1)
    assert clips.frame_times("in_1x.mp4") == pytest.approx(np.arange(count) / 25)


def test_float_frames_are_never_called_lossless_in_a_video(cli):
    tifffile.imwrite("in.tif", clips.scenery()[..., 0])
    assert ".tif" in cli("interpolate", "in.tif", "-o", "out.mkv", "--lossless", status=1).stderr
    assert "clipped to 0..1" in cli("interpolate", "in.tif", "-o", "out.mkv").stderr


def test_nvenc_without_a_gpu_is_explained(cli):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("there is a GPU")
    write_video("in.mp4", SOURCE)
    assert "NVIDIA" in cli("interpolate", "in.mp4", "--codec", "h264_nvenc", status=1).stderr


def test_a_gif_is_never_faster_than_browsers_play(cli):
    write_video("in.mp4", SOURCE)
    assert "50 fps" in cli("interpolate", "in.mp4", "-o", "out.gif", "--factor", 8).stderr
    assert clips.frame_times("out.gif") == pytest.approx(np.arange(8) / 50)


def test_y4m_streams_through_pipes(here):
    data = write_video("in.y4m", SOURCE, codec="rawvideo").read_bytes()
    Path("out.y4m").write_bytes(piped(data, "-o", "-", "--factor", "3").stdout)
    assert np.array_equal(read_video("out.y4m")[::3], read_video("in.y4m"))
    assert len(read_video("out.y4m")) == 12


def test_a_pipe_that_ends_inside_a_frame_is_an_error(here):
    result = piped(
        write_video("in.y4m", SOURCE, codec="rawvideo").read_bytes()[:-99], "-o", "o.mp4"
    )
    assert (result.returncode, list(here.iterdir())) == (1, [here / "in.y4m"])
    assert b"ends early" in result.stderr


def test_a_piped_mp4_with_its_index_last_keeps_its_audio(here):
    noise = np.random.default_rng(0).integers(0, 255, (2, 480, 480, 3), "uint8")
    data = write_video("in.mp4", noise, 2, sound={"eng": clips.tone(1)}).read_bytes()
    assert data.index(b"moov") > 300_000
    assert piped(data, "-o", "out.mp4").returncode == 0
    assert len(read_video("out.mp4")) == 4
    assert clips.pitch(clips.read_audio("out.mp4")[0]) == pytest.approx(440, abs=1)


@pytest.mark.parametrize("stem", ["take:1 [b] 100%d é", "concat:a|b", "12:30", "-x"])
def test_odd_names_just_work(cli, stem):
    write_video(f"{stem}.mp4", SOURCE[:1])
    assert stem in cli("interpolate", "--", f"{stem}.mp4").stderr
    assert len(read_video(f"{stem}_2x.mp4")) == 2


def test_images_are_read_in_natural_order_among_other_files(cli):
    names = ["shot 1.png", "shot 2.PNG", "Shot 10.png", "shot 11 %d.png"]
    folder = write_images("100%d", SOURCE, names)
    for clutter in ("Thumbs.db", "._shot 1.png", ".DS_Store", "notes.txt"):
        (folder / clutter).write_bytes(b"\0\5\26\7")
    cli("interpolate", folder, "-o", "out/", "--factor", 1)
    assert np.array_equal(read_images("out"), SOURCE)


@pytest.mark.parametrize("ending", ["JPG", "webp", "bmp", "tiff"])
def test_other_image_types(cli, ending):
    pictures = pan([0, 2], size=(600, 64))
    folder = write_images("in", pictures, [f"{n}.{ending}" for n in range(2)])
    cli("interpolate", "in", "-o", "out/", "--factor", 1)
    assert error(read_images("out")[0], clips.Image.open(folder / f"0.{ending}")) < 1


def test_images_that_an_optimiser_saved_in_different_pixel_formats(cli):
    grey = np.full_like(SOURCE[0], 90)
    folder = write_images("in", [grey[..., 0], SOURCE[0]])
    clips.Image.fromarray(SOURCE[1]).quantize().save(folder / "2.png")
    cli("interpolate", "in", "-o", "out/", "--factor", 1)
    expected = [grey, SOURCE[0], clips.Image.open(folder / "2.png").convert("RGB")]
    assert np.array_equal(read_images("out"), expected)


def test_photos_are_turned_as_their_exif_says(cli):
    Path("in").mkdir()
    exif = clips.Image.Exif()
    exif[0x0112] = 6
    clips.Image.fromarray(SOURCE[0]).save("in/0.jpg", exif=exif, quality=98)
    cli("interpolate", "in", "-o", "out/")
    assert error(read_images("out")[0], np.rot90(SOURCE[0], -1)) < 4


@pytest.mark.parametrize(
    "saved",
    [
        {"compression": "lzw"},
        {"byteorder": ">"},
        {"imagej": True},
        {"imagej": True, "truncate": True},
    ],
)
def test_stacks_as_programs_save_them(cli, saved):
    stack = np.array(SOURCE, "uint16")[..., 0] * 200
    tifffile.imwrite("in.tif", stack, photometric="minisblack", **saved)
    cli("interpolate", "in.tif", "-o", "out.tif", "--factor", 1)
    assert np.array_equal(tifffile.imread("out.tif"), stack)


def test_several_inputs_load_the_model_once_and_survive_a_bad_one(cli, monkeypatch):
    loads, load = [], checkpoint.load
    monkeypatch.setattr(checkpoint, "load", lambda path: loads.append(path) or load(path))
    write_video("a.mp4", SOURCE)
    Path("bad.mp4").write_text("not a video")
    write_video("c.mkv", SOURCE)
    result = cli("interpolate", "a.mp4", "bad.mp4", "c.mkv", "-o", "out/", "--json", status=1)
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    assert [report.get("frames") for report in reports] == [8, None, 8]
    assert "bad.mp4" in reports[1]["error"]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a_2x.mp4", "c_2x.mkv"]
    assert len(loads) == 1


def test_a_large_gif_keeps_a_thin_lines_colour_and_a_photographs_look(here):
    drawing = np.full((540, 960, 3), 255, "uint8")
    drawing[102] = 200, 0, 0
    (photograph,) = pan([0], size=(540, 960))
    frames = list(map(Frame.from_array, (drawing, photograph)))
    save("out.gif", frames, StreamInfo(960, 540, frames[0].form), Fraction(10))
    found = read_video("out.gif")
    assert error(found[0][102], drawing[102]) < 1.5 and error(found[1], photograph) < 6
