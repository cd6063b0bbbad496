"""Which track is the picture, what part of it shows, and how it plays."""

import json
import struct
from fractions import Fraction
from pathlib import Path

import av
import clips
import numpy as np
import pytest
from clips import opened, write_video
from PIL import Image

from slowmo.errors import UsageError
from slowmo.media.clip import check_input_fps
from slowmo.media.inputs import open_clip

PAN = clips.pan(range(0, 12, 2))


def save_animation(name, pictures=PAN, **options):
    first, *rest = map(Image.fromarray, pictures)
    first.save(name, save_all=True, append_images=rest, duration=40, **options)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])
def test_the_moving_track_wins_over_a_larger_still(cli, name):
    still = write_video("still.mp4", clips.pan([0], size=(128, 192)))
    with (
        av.open(name, "w") as output,
        opened(still) as large,
        opened(write_video("moving.mp4", PAN)) as small,
    ):
        copies = [output.add_stream_from_template(each.streams[0]) for each in (large, small)]
        copies[0].disposition = av.stream.Disposition.default
        for source, copy in zip((large, small), copies, strict=True):
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = copy
                output.mux(packet)
    report = json.loads(cli("interpolate", name, "-o", "out.mp4", "--json").stdout)
    assert clips.read_video("out.mp4").shape == (12, 64, 96, 3)
    assert ["track 0" in loss for loss in report["not_carried"]] == [True]


@pytest.mark.parametrize("alpha", [False, True])
def test_an_animated_avif_is_read_as_its_frames(cli, alpha):
    pictures = [np.dstack([each, each[..., 0]]) for each in PAN] if alpha else PAN
    save_animation("in.avif", pictures, quality=95)
    options = ["-o", "out.mp4", "--factor", 1, "--json"]
    report = json.loads(cli("interpolate", "in.avif", *options).stdout)
    assert clips.positions(clips.read_video("out.mp4")) == pytest.approx(range(0, 12, 2), abs=0.2)
    assert report["not_carried"] == ["transparency"] * alpha


def crop_mp4(data, left, right, top, bottom):
    """Add a clean aperture box. The index is last in the file, so no frame moves."""
    size = (96 - left - right, 1, 64 - top - bottom, 1)
    box = struct.pack(">I4s8i", 40, b"clap", *size, left - right, 2, top - bottom, 2)
    data = bytearray(data)
    entry = data.rindex(b"avc1") - 4
    end = entry + int.from_bytes(data[entry : entry + 4])
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.rindex(parent) - 4
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + len(box)).to_bytes(4)
    return data[:end] + box + data[end:]


@pytest.mark.parametrize("name", ["cropped.mp4", "cropped.mkv"])
@pytest.mark.parametrize("margins", [(8, 4, 2, 10), (2, 5, 4, 1)])
def test_margins_that_the_container_hides_stay_hidden(cli, name, margins):
    whole = write_video("whole.mp4", PAN)
    Path("cropped.mp4").write_bytes(crop_mp4(whole.read_bytes(), *margins))
    with av.open("cropped.mkv", "w") as output, opened("cropped.mp4") as source:
        copy = output.add_stream_from_template(source.streams[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = copy
            output.mux(packet)
    cli("interpolate", name, "-o", "out.mkv", "--lossless")
    left, right, top, bottom = margins
    made, true = (clips.planes(clips.decode(path)[0]) for path in ("out.mkv", whole))
    assert np.array_equal(made[0], true[0][top:-bottom, left:-right])
    assert np.array_equal(
        made[1], true[1][top // 2 :, left // 2 :][: len(made[1]), : len(made[1].T)]
    )


@pytest.mark.parametrize(
    ("name", "options", "plays"),
    [
        ("in.gif", {}, 1),
        ("in.gif", {"loop": 0}, 0),
        ("in.gif", {"loop": 2}, 3),
        ("in.png", {"loop": 0}, 0),
        ("in.png", {"loop": 2}, 2),
    ],
)
def test_how_often_an_animation_plays(here, name, options, plays):
    save_animation(name, **options)
    with open_clip(name) as clip:
        assert clip.info.plays == plays


def test_another_input_rate_is_refused_for_a_video_but_not_for_images(here):
    with open_clip(clips.write_images("images", PAN), Fraction(5)) as clip:
        check_input_fps(clip, Fraction(5))
    with open_clip(write_video("in.mp4", PAN), Fraction(5)) as clip:
        check_input_fps(clip, Fraction(25))
        with pytest.raises(UsageError, match=r"own rate of 25 fps.*--slow 5 "):
            check_input_fps(clip, Fraction(5))
