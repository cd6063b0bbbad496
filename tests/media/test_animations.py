"""Animated WebP and APNG, and the profiles and tags that images keep."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from clips import error, pan, read_video, write_images
from PIL import Image, ImageCms, ImageSequence
from PIL.ExifTags import IFD, Base

from slowmo.media.inputs import open_clip
from slowmo.media.write.encoding import Request, choose_encoding
from slowmo.media.write.segment import append_segment, open_segment
from slowmo.media.writers import open_writer, save

LUMA = np.array([0.299, 0.587, 0.114, 0])
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def sprites():
    """With a hole that moves, and would leave a trail if frames were blended."""
    pictures = [np.dstack([p, np.full(p.shape[:2], 255, "uint8")]) for p in pan([0, 4, 8])]
    for number, picture in enumerate(pictures):
        picture[20:40, 40 - 4 * number : 60 - 4 * number] = 0
    return pictures


def read(path):
    with Image.open(path) as image:
        frames = ImageSequence.Iterator(image)
        pictures, delays = zip(*((np.array(f), f.info["duration"]) for f in frames), strict=True)
        return np.stack(pictures), delays, image.info


@pytest.mark.parametrize(
    ("name", "options", "most"),
    [("o.webp", [], 2), ("o.webp", ["--lossless"], 0), ("o.apng", [], 0), ("o.png", [], 0)],
)
def test_an_animation_keeps_its_alpha_timing_and_play_count(cli, name, options, most):
    first, *rest = map(Image.fromarray, sprites())
    first.save("in.png", save_all=True, append_images=rest, duration=125, loop=3)
    cli("interpolate", "in.png", "-o", name, "--factor", 3, *options)
    made, delays, info = read(name)
    assert info["loop"] == 3 and delays == pytest.approx([125 / 3] * 9, abs=1)
    assert sum(delays) == pytest.approx(375)
    assert np.array_equal(made[::3, ..., 3], np.stack(sprites())[..., 3])
    shown = np.stack(sprites())[..., 3] > 0
    assert error(made[::3][shown] @ LUMA, np.stack(sprites())[shown] @ LUMA) <= most


def test_an_apng_keeps_16_bits(here):
    pictures = [picture * np.uint16(250) for picture in pan([0, 4, 8])]
    with open_clip(write_images("in", pictures)) as clip:
        save("out.apng", clip, clip.info, Fraction(30000, 1001))
    assert np.array_equal(read_video("out.apng", "rgb48le"), pictures)


@pytest.mark.parametrize("kind", [".webp", ".apng"])
def test_segments_join_into_the_same_animation(here, kind):
    with open_clip(write_images("in", sprites())) as clip:
        save(f"whole{kind}", clip, clip.info, clip.rate)
        job = clip.info, choose_encoding(Request(kind), clip.info, None), clip.rate
        with open_writer(Path("joined"), *job) as writer:
            for number, frame in enumerate(clip):
                with open_segment(Path(str(number)), *job) as segment:
                    segment.write(frame)
                append_segment(Path(str(number)), writer, clip.info)
    assert Path("joined").read_bytes() == Path(f"whole{kind}").read_bytes()


def photos():
    tags = Image.Exif()
    tags[Base.Orientation] = 6
    tags.get_ifd(IFD.GPSInfo)[1] = "N"
    Path("in").mkdir()
    for number, picture in enumerate(pan([0, 4])):
        Image.fromarray(picture).save(f"in/{number}.jpg", icc_profile=PROFILE, exif=tags)


@pytest.mark.parametrize("name", ["out.webp", "out.apng", "out.tif", "out/"])
def test_images_keep_the_icc_profile_but_not_the_location(cli, name):
    photos()
    result = cli("interpolate", "in", "-o", name, "--factor", 2, "--json")
    assert json.loads(result.stdout)["not_carried"] == ["the location"]
    with Image.open(name + "000001.png" * name.endswith("/")) as image:
        assert image.info["icc_profile"] == PROFILE and IFD.GPSInfo not in image.getexif()


@pytest.mark.parametrize("name", ["out.webp", "out.apng"])
def test_keep_metadata_carries_exif_without_turning_twice(cli, name):
    photos()
    result = cli("interpolate", "in", "-o", name, "--factor", 2, "--keep-metadata", "--json")
    assert json.loads(result.stdout)["not_carried"] == []
    with Image.open(name) as image:
        assert image.getexif().get_ifd(IFD.GPSInfo) == {1: "N"}
        assert image.size == (64, 96) and Base.Orientation not in image.getexif()
