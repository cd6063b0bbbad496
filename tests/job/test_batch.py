"""Which inputs are one clip, and which a batch."""

import json
from pathlib import Path

import clips
import numpy as np
import pytest
import tifffile
from long_jobs_support import SIZE
from PIL import Image

import slowmo

PICTURES = clips.pan([0, 2, 4], size=SIZE)


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.fixture
def videos(here):
    clips.write_images("videos", PICTURES[:1], ["cover.jpg"])
    for name in ("a.mp4", "b.MOV"):
        clips.write_video(f"videos/{name}", PICTURES, muxer="mp4")


@pytest.mark.parametrize(
    ("given", "order"), [("1 10 2", [0, 1, 2]), ("10 2 1", [2, 1, 0]), ("10 2", [2, 1])]
)
def test_images_keep_their_order_unless_a_wildcard_gave_it(cli, given, order):
    clips.write_images("in", PICTURES, ["1.png", "2.png", "10.png"])
    cli("interpolate", *(f"in/{name}.png" for name in given.split()), "-o", "out/")
    assert np.array_equal(clips.read_images("out")[::2], np.array(PICTURES)[order])


def test_images_are_named_after_the_first_and_shared_among_workers(here):
    files = sorted(clips.write_images("in", PICTURES).iterdir())
    report = slowmo.interpolate(files, factor=8, segment=8, device="cpu,cpu")
    assert report.output.endswith("0_8x.mp4") and len(clips.decode(report.output)) == 24


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_a_still_is_not_made_an_animation_unasked(here, name):
    Image.fromarray(PICTURES[0]).save(name)
    assert slowmo.interpolate(name).output == "a_2x.mp4"


def test_several_stacks_are_a_batch(here):
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(name, np.array(PICTURES), photometric="rgb")
    assert [report.frames for report in slowmo.interpolate(["a.tif", "b.tif"])] == [6, 6]


def test_a_folder_of_images_with_a_video_in_it_is_a_clip(here):
    clips.write_images("in", PICTURES)
    clips.write_video("in/preview.mp4", PICTURES[:2])
    assert slowmo.interpolate("in", "out.mp4").frames == 6


@pytest.mark.parametrize("inputs", [["videos"], ["videos/*.mp4", "videos/*.MOV", "videos/*.mkv"]])
def test_a_rerun_makes_only_what_is_missing(cli, videos, inputs):
    def run():
        given = [path for pattern in inputs for path in Path().glob(pattern)]
        printed = cli("interpolate", *given, "--format", "MKV", "--skip-existing", "--json").stdout
        return [json.loads(line)["skipped"] for line in printed.splitlines()]

    assert run() == [False, False]
    Path("videos/b_2x.mkv").unlink()
    assert run() == [True, False]
    assert names("videos") == ["a.mp4", "a_2x.mkv", "b.MOV", "b_2x.mkv", "cover.jpg"]


def test_two_inputs_with_one_output_name_are_not_taken_as_finished(cli, videos):
    Path("videos/b.MOV").rename("videos/a.mov")
    line = ["interpolate", "videos", "-o", "out", "--format", ".mkv", "--skip-existing"]
    for _ in range(2):
        assert "videos/a.mp4: Writing" in cli(*line, status=1).stderr


def test_format_puts_one_input_into_a_folder(cli, videos):
    cli("interpolate", "videos/a.mp4", "-o", "out/", "--format", "webm")
    assert names("out") == ["a_2x.webm"]


@pytest.mark.parametrize("options", ["-o out.mp4", "--repair 1", "--frame-list list.csv"])
def test_a_batch_refuses_what_is_for_one_clip(cli, videos, options):
    assert len(cli("interpolate", "videos", *options.split(), status=2).stderr.splitlines()) == 1
    assert names(".") == ["videos"] and len(names("videos")) == 3
