"""Inputs for the recipes in docs/tasks.md, and checks of their outputs by other readers."""

import csv
from fractions import Fraction
from pathlib import Path

import av
import clips
import numpy as np
import pytest
import tifffile
from clips import pan, positions, write_images, write_video
from PIL import ExifTags, Image, ImageSequence

SIZE = (32, 48)
TAKEN = [0, 1, 2, 9, 10]
"""When the time-lapse's images were taken, and where its pan was then."""
CELLS = np.array([[pan([0, 2, 4], seed, SIZE)] * 3 for seed in (0, 1)], "uint16")[..., 0]
CELLS = CELLS.transpose(2, 1, 0, 3, 4) * 16
"""Time, depth, channel, y and x."""


def camera(path):
    tags = {"timecode": "01:00:00:00", "location": "+48.8577+002.2950/"}
    sound = {"sound": {"eng": clips.tone(0.28)}, "audio_codec": "pcm_s24le"}
    write_video(path, pan(range(7), size=(128, 256)), tags=tags, **sound)


def telecined(path):
    film = np.array(pan(range(0, 16, 2)))
    woven = film[[0, 1, 1, 2, 3, 4, 5, 5, 6, 7]]
    woven[:, 1::2] = film[[0, 1, 2, 3, 3, 4, 5, 6, 7, 7], 1::2]
    write_video(path, woven, Fraction(30000, 1001), codec="ffv1", pixel_format="yuv444p")


def time_lapse(path):
    path.mkdir()
    for minute, picture in zip(TAKEN, pan(TAKEN), strict=True):
        exif = Image.Exif()
        taken = f"2026:03:01 12:{minute:02d}:00"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        Image.fromarray(picture).save(path / f"IMG_{minute:04d}.jpg", quality=98, exif=exif)


def scratched(path):
    pictures = np.array(pan(range(8)))
    pictures[[2, 5, 6], :, 20:60] = 255
    write_images(path, pictures)


def imagej(path):
    metadata = {"axes": "TZCYX", "finterval": 60.0, "spacing": 2.0, "unit": "um"}
    tifffile.imwrite(path, CELLS, imagej=True, resolution=(4, 4), metadata=metadata)


def ome(path):
    metadata = {"axes": "TZCYX", "TimeIncrement": 60.0, "Channel": {"Name": ["GFP", "DAPI"]}}
    tifffile.imwrite(path, CELLS, photometric="minisblack", metadata=metadata)


INPUTS = {
    "240fps.mp4": lambda path: write_video(path, pan(range(4), size=SIZE), 240),
    "shots.mp4": lambda path: write_video(path, pan([0, 2, 4]) + pan([0, 2], seed=2), 30),
    "camera.mov": camera,
    "dvd.mkv": telecined,
    "one.png": lambda path: Image.fromarray(*pan([0])).save(path),
    "two.png": lambda path: Image.fromarray(*pan([8])).save(path),
    "lapse/": time_lapse,
    "times.csv": lambda path: path.write_text("\n".join(["minutes", *map(str, TAKEN)])),
    "scratched/": scratched,
    "cells.tif": imagej,
    "cells.ome.tif": ome,
}


def check_high_speed():
    assert clips.frame_times("240fps_2x.mp4") == pytest.approx(np.arange(8) / 30)


def check_cuts():
    assert Path("cuts.txt").read_text() == "0.1\n"
    made = clips.read_video("shots_2x.mp4")
    assert positions(made[6:8], seed=2) == pytest.approx([0, 1], abs=0.3)
    assert clips.error(made[5], made[4]) < clips.error(made[5], made[6]) / 2


def check_film():
    made = clips.read_video("dvd_60fps.mkv")
    assert positions(made[:17]) == pytest.approx(np.arange(17) * 0.8, abs=0.3)


def check_edit():
    with av.open("shot.mov") as shot, av.open("avid.mov") as avid:
        video, other = shot.streams.video[0], avid.streams.video[0]
        assert (video.codec_context.codec_tag, video.frames) == ("apcs", 16)
        assert video.metadata["timecode"] == "01:00:00:02"
        assert (other.codec_context.profile, other.frames) == ("DNXHR SQ", 14)
        for container in (shot, avid):
            assert container.streams.audio[0].codec_context.name == "pcm_s24le"
            assert ("location" in container.metadata) == (container is shot)


def check_batch():
    with av.open("smooth/pan_2x.mkv") as container:
        assert "matroska" in container.format.name
        assert len(list(container.decode(video=0))) == 24


def animated(name):
    with Image.open(name) as image:
        return positions([np.array(each.convert("RGB")) for each in ImageSequence.Iterator(image)])


def check_animations():
    assert animated("morph.webp") == pytest.approx(range(9), abs=0.3)
    there_and_back = animated("wiggle.apng")
    assert there_and_back[::2] == pytest.approx([0, 4, 8, 4], abs=0.3)
    assert there_and_back[1:] == pytest.approx(there_and_back[:0:-1], abs=0.3)


def check_time_lapse():
    assert positions(clips.read_images("even")) == pytest.approx(range(11), abs=0.3)
    made = clips.read_video("lapse.mp4")
    assert positions(made[:21]) == pytest.approx(np.arange(21) / 2, abs=0.3)
    assert np.array_equal(made, clips.read_video("listed.mp4"))


def check_repair():
    made = [np.array(Image.open(path)) for path in sorted(Path("repaired").iterdir())]
    assert clips.error(made, pan(range(8))) < 1


def check_stacks():
    with tifffile.TiffFile("cells_4x.tif") as file:
        described = file.imagej_metadata
        assert (described["finterval"], described["spacing"], described["unit"]) == (15, 2, "um")
        assert file.series[0].axes == "TZCYX" and file.pages[0].resolution == (4, 4)
        assert np.array_equal(file.asarray()[::4], CELLS)
    with open("frames.csv", newline="") as file:
        kinds = [row["kind"] for row in csv.DictReader(file)]
    assert kinds == ["source", "new", "new", "new"] * 2 + ["source"]
    with tifffile.TiffFile("cells_4x.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert [channel["Name"] for channel in pixels["Channel"]] == ["GFP", "DAPI"]
        assert pixels["TimeIncrement"] == 15 and np.array_equal(file.asarray()[::4], CELLS)


CHECKS = {
    "240fps.mp4": check_high_speed,
    "--cuts cuts.txt": check_cuts,
    "dvd.mkv": check_film,
    "camera.mov": check_edit,
    "--format mkv --skip-existing": check_batch,
    "morph.webp": check_animations,
    "--times times.csv": check_time_lapse,
    "scratched/": check_repair,
    "cells.ome.tif --factor 4": check_stacks,
}
"""Each runs after the snippet that holds these words."""
