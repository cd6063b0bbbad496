"""ImageJ and OME stacks with slices and channels, and images with times of their own."""

import json
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import tifffile
from clips import error, pan, positions, read_images, read_video, scenery, write_images, write_video
from PIL import Image
from PIL.ExifTags import IFD, Base

from slowmo.errors import SlowmoError, UsageError
from slowmo.media.inputs import open_clip
from slowmo.media.write.encoding import Request, choose_encoding
from slowmo.media.write.segment import append_segment, open_segment
from slowmo.media.writers import open_writer, save

SIZES = {"Z": 3, "C": 2}
NAMES = ["DAPI", "GFP µ"]


def cells(axes, places=(0, 4, 8), dtype="uint16"):
    """Each image has a texture of its own, and the channels differ a lot in brightness."""
    inner = [axis for axis in axes if axis not in "TYX"]
    data = np.empty((len(places), *(SIZES[axis] for axis in inner), 64, 96), dtype)
    for seed, index in enumerate(np.ndindex(data.shape[1:-2])):
        gain = 3000 if dict(zip(inner, index, strict=True)).get("C") else 200
        for t, x in enumerate(places):
            data[t, *index] = gain * scenery(x, 0, seed)[..., 1]
    return np.moveaxis(data, 0, axes.index("T"))


def write_imagej(data, axes, **options):
    labels = {"Labels": NAMES * (data[..., 0, 0].size // 2)} if "C" in axes else {}
    metadata = {"axes": axes, "unit": "um", "spacing": 1.5, "finterval": 30, **labels}
    tifffile.imwrite("in.tif", data, imagej=True, resolution=(4, 5), metadata=metadata, **options)


def write_ome(data, axes):
    metadata = {"axes": axes, "PhysicalSizeX": 0.25, "PhysicalSizeZ": 1.5, "TimeIncrement": 30}
    metadata |= {"TimeIncrementUnit": "min", "Channel": {"Name": NAMES[: 1 + ("C" in axes)]}}
    tifffile.imwrite("in.tif", data, ome=True, photometric="minisblack", metadata=metadata)


def doubled(cli, data, axes, *options):
    """Check the pixels of a run, and return its report."""
    result = cli("interpolate", "in.tif", "-o", "out.tif", "--factor", 2, "--json", *options)
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "T" + axes.replace("T", "")
        made = file.asarray()
    source = np.moveaxis(data, axes.index("T"), 0)
    assert made.dtype == data.dtype and np.array_equal(made[::2], source)
    truth = np.moveaxis(cells(axes, [2], data.dtype), axes.index("T"), 0)[0]
    for index in np.ndindex(truth.shape[:-2]):
        assert error(made[1][index], truth[index]) < error(source[0][index], truth[index]) / 4
    return json.loads(result.stdout)


@pytest.mark.parametrize("axes", ["TYX", "TCYX", "TZYX", "TZCYX"])
def test_an_imagej_stack_keeps_its_axes_scale_and_names(cli, axes):
    write_imagej(data := cells(axes), axes)
    assert doubled(cli, data, axes)["not_carried"] == []
    with tifffile.TiffFile("out.tif") as file:
        found = file.imagej_metadata
        assert (found["unit"], found["spacing"], found["finterval"]) == ("um", 1.5, 15)
        assert file.pages.first.resolution == (4, 5)
        assert found.get("Labels") == (NAMES * (found["images"] // 2) if "C" in axes else None)


@pytest.mark.parametrize(
    ("axes", "dtype"), [("TZYX", "uint16"), ("TZCYX", "float32"), ("CTZYX", "int32")]
)
def test_an_ome_stack_keeps_its_axes_scale_and_names(cli, axes, dtype):
    write_ome(data := cells(axes, dtype=dtype), axes)
    assert doubled(cli, data, axes)["not_carried"] == []
    with tifffile.TiffFile("out.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeZ"]) == (0.25, 1.5)
    assert (pixels["TimeIncrement"], pixels["TimeIncrementUnit"]) == (15, "min")
    assert [c["Name"] for c in np.atleast_1d(pixels["Channel"])] == NAMES[: 1 + ("C" in axes)]


def test_the_interval_follows_slowness_and_a_ramp_has_none(cli):
    write_imagej(cells("TCYX"), "TCYX")
    cli("interpolate", "in.tif", "-o", "slow.tif", "--slow", 3)
    result = cli("interpolate", "in.tif", "-o", "ramp.tif", "--ramp", "0=1,0.1=2", "--json")
    assert "frame interval" in json.loads(result.stdout)["not_carried"][0]
    with tifffile.TiffFile("slow.tif") as slow, tifffile.TiffFile("ramp.tif") as ramp:
        assert slow.imagej_metadata["finterval"] == 10 and "finterval" not in ramp.imagej_metadata


def test_without_time_the_slices_are_the_frames(cli):
    write_imagej(cells("TCYX"), "ZCYX")
    cli("interpolate", "in.tif", "-o", "out.tif", "--factor", 2)
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.series[0].shape[:2]) == ("ZCYX", (6, 2))
        assert file.imagej_metadata["spacing"] == 0.75


def test_video_shows_the_projection_and_says_so(cli):
    write_imagej(cells("TZCYX"), "TZCYX")
    result = cli("interpolate", "in.tif", "-o", "out.mp4", "--factor", 2, "--json")
    assert any("projection" in loss for loss in json.loads(result.stdout)["not_carried"])
    assert read_video("out.mp4").shape == (6, 64, 96, 3) and read_video("out.mp4").std() > 10
    assert ".tif" in cli("interpolate", "in.tif", "-o", "x.mkv", "--lossless", status=2).stderr


@pytest.mark.parametrize("truncate", [False, True])
def test_a_stack_is_whole_after_segments(here, truncate):
    write_imagej(data := cells("TZCYX"), "TZCYX", truncate=truncate)
    with open_clip("in.tif") as clip:
        job = clip.info, choose_encoding(Request(".tif"), clip.info, None), clip.rate
        with open_writer(Path("out.tif"), *job, frame_count=3) as writer:
            for number in range(3):
                with open_segment(Path(str(number)), *job) as segment:
                    segment.write(next(clip.frames(number / clip.rate)))
                append_segment(Path(str(number)), writer, clip.info)
    assert np.array_equal(tifffile.imread("out.tif"), data)


def test_a_stack_cut_short_needs_salvage_and_keeps_its_whole_frames(here):
    write_imagej(data := cells("TCYX"), "TCYX")
    Path("cut.tif").write_bytes(Path("in.tif").read_bytes()[: -data[0, 0].nbytes - 2000])
    with pytest.raises(SlowmoError, match="--salvage"), open_clip("cut.tif"):
        pytest.fail("It opened.")
    with open_clip("cut.tif", salvage=True) as clip:
        assert np.array_equal([frame.planes[1:] for frame in clip], data[:2])


def test_memory_stays_flat_on_a_stack_ten_times_as_long(here):
    def peak(count):
        write_imagej(np.tile(cells("TZCYX", [0]), (count, 1, 1, 3, 3)), "TZCYX")
        tracemalloc.start()
        with open_clip("in.tif") as clip:
            save("out.tif", clip, clip.info, clip.rate, overwrite=True)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(50) < 1.2 * peak(5)


def spans(clip):
    return [(frame.time * clip.rate, frame.duration * clip.rate) for frame in clip]


def test_numbers_in_names_give_times_and_otherwise_a_gap_is_noted(here):
    write_images("in", pan(range(4)), [f"cam2_{n:03}.png" for n in (10, 12, 18, 20)])
    with open_clip("in", times="numbers") as clip:
        assert spans(clip) == [(0, 1), (1, 3), (4, 1), (5, 1)] and not clip.notes
        assert next(clip.frames(3 / clip.rate)).time == 1 / clip.rate
        assert clip.rewind(5 / clip.rate, 2) <= 1 / clip.rate
    with open_clip("in") as clip:
        assert "between cam2_012.png and cam2_018.png" in clip.notes[0]
        assert clip.duration == 4 / clip.rate


def test_listed_images_with_a_long_gap_move_evenly(cli):
    numbers = [0, 1, 2, 10, 11]
    write_images("in", pan(numbers), [f"{n}.png" for n in numbers])
    files = [f"in/{n}.png" for n in numbers]
    cli("interpolate", *files, "-o", "out/", "--times", "numbers", "--fps", 24)
    assert positions(read_images("out"))[:12] == pytest.approx(range(12), abs=0.3)
    assert "gap between 2.png" in cli("interpolate", "in", "-o", "x.mp4", "--factor", 2).stderr


def test_exif_times_count_parts_of_a_second_and_time_zones(here):
    taken = [
        ("01:59:59", "5", "+01:00"),
        ("01:59:59", "75", "+01:00"),
        ("03:00:00", "25", "+02:00"),
    ]
    for number, (time, digits, zone) in enumerate(taken):
        tags = Image.Exif()
        tags.get_ifd(IFD.Exif).update(
            {
                Base.DateTimeOriginal: f"2024:03:31 {time}",
                Base.SubsecTimeOriginal: digits,
                Base.OffsetTimeOriginal: zone,
            }
        )
        Image.fromarray(pan([number])[0]).save(f"{number}.jpg", exif=tags)
    with open_clip(["0.jpg", "1.jpg", "2.jpg"], times="exif") as clip:
        assert spans(clip) == [(0, 1), (1, 2), (3, 1)]


def test_a_list_times_a_stack_and_sets_its_interval(here):
    write_ome(cells("TCYX"), "TCYX")
    with open_clip("in.tif", times=[Fraction(n) for n in (5, 7, 13)]) as clip:
        assert spans(clip) == [(0, 1), (1, 3), (4, 1)] and clip.info.stack.interval == 2


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("in", {"times": "exif"}, "no EXIF time"),
        ("in", {"times": "numbers"}, "just one number"),
        ("in", {"times": "clock"}, "numbers, exif or a list"),
        ("in", {"times": [0, 1]}, "2 times and in has 3"),
        ("in", {"times": [0, 1, 1]}, "c.png is no later"),
        ("in", {"times": [0, 1, 10**9]}, "usual gaps late"),
        ("in", {"fields": "telecine"}, "for video"),
        ("in.mp4", {"times": "numbers"}, "for images"),
        (["in/a.png", "in.mp4"], {}, "not an image"),
    ],
)
def test_bad_times_and_lists_are_refused(here, source, options, cause):
    write_images("in", pan(range(3)), ["a.png", "b.png", "c.png"])
    write_video("in.mp4", pan(range(3)))
    with pytest.raises(UsageError, match=cause), open_clip(source, **options):
        pytest.fail("It opened.")
