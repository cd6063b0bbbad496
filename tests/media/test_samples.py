"""Measured data keeps its values: wide types, missing samples, and counts low in 16 bits."""

from pathlib import Path

import clips
import numpy as np
import pytest
import tifffile
from clips import error, read_video, scenery

import slowmo

INNER = np.s_[4:-4, 12:-12]
TRUTH = np.stack([scenery(x)[..., 1] for x in range(0, 18, 3)]).astype("float64")
WIDE = [
    ("float64", 0.02, 101_325),
    ("float64", 1e-60, 0),
    ("float16", 100, 0),
    ("uint32", 1000, 2**32 - 1001),
    ("int32", 1000, -(2**30)),
    ("int64", 1000, -(2**50)),
    ("uint64", 2**20, 2**63),
]


def as_data(dtype, scale, offset):
    return (TRUTH * scale).astype(dtype) + np.array(offset, dtype)


def distance(first, second):
    return (np.maximum(first, second) - np.minimum(first, second)).astype("float64")


def interpolated(cli, stack, *options):
    tifffile.imwrite("in.tif", stack, photometric="minisblack")
    cli("interpolate", "in.tif", "-o", "out.tif", *options)
    return tifffile.imread("out.tif")


@pytest.mark.parametrize(("dtype", "scale", "offset"), WIDE)
@pytest.mark.parametrize("way", ["stack", "segments", "folder", "between"])
def test_source_frames_are_exact_and_new_ones_precise(cli, dtype, scale, offset, way):
    truth = as_data(dtype, scale, offset)
    source = truth[::2]
    if way == "between":
        result = np.stack(slowmo.Interpolator().between(source[0], source[1], [0, 0.5, 1]))
        source = source[:2]
    elif way == "folder":
        Path("in").mkdir()
        for number, page in enumerate(source):
            tifffile.imwrite(f"in/{number}.tif", page)
        cli("interpolate", "in", "-o", "out/")
        result = np.stack([tifffile.imread(path) for path in sorted(Path("out").iterdir())])
    elif way == "segments":
        result = interpolated(cli, source, "--factor", 4, "--segment", 8)[::2]
    else:
        result = interpolated(cli, source)
    assert result.dtype == dtype and np.array_equal(result[::2], source)
    assert distance(result[1], truth[1])[INNER].mean() < 0.008 * scale


def test_a_folder_of_mixed_types_keeps_every_value(cli):
    pages = [as_data("uint16", 1000, 0)[0], as_data("int32", 1000, 2**30)[1]]
    clips.write_images("in", pages[:1])
    tifffile.imwrite("in/1.tif", pages[1])
    cli("interpolate", "in", "-o", "out.tif", "--factor", 1)
    assert np.array_equal(tifffile.imread("out.tif"), pages)


@pytest.mark.parametrize("options", [(), ("--segment", 8)])
def test_a_one_bit_stack_gets_all_its_pages(cli, options):
    source = TRUTH[::2] > np.median(TRUTH)
    result = interpolated(cli, source, "--factor", 4, *options)
    assert (result.dtype, len(result)) == (bool, 12) and np.array_equal(result[::4], source)


@pytest.mark.parametrize("mark", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fixed_gap_stays_and_leaves_its_neighbours_alone(cli, dtype, mark):
    truth = as_data(dtype, 10, 280)
    truth[:, 20:40, 30:50] = truth[:, 50, 70] = mark
    result = interpolated(cli, truth[::2])
    known = np.isfinite(truth)
    assert np.array_equal(result[~known], truth[~known], equal_nan=True)
    assert 279 < result[known].min() < result[known].max() < 291


def test_a_moving_gap_moves_in_its_own_channel():
    truth = np.stack([scenery(x) + 280 for x in (0, 2, 8)])
    for picture, x in zip(truth, (0, 2, 8), strict=True):
        picture[20:40, 40 - x : 60 - x, 1] = np.nan
    made = slowmo.Interpolator().between(truth[0], truth[2], 0.25)
    assert (np.isnan(made) != np.isnan(truth[1])).sum() < 10
    assert np.nanmean(np.abs(made - truth[1])[INNER]) < 0.01


@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
@pytest.mark.parametrize(
    ("grey", "scale", "offset"),
    [(True, 4095, 0), (False, 4095, 0), (False, 1023, 0), (True, 16383, 0), (True, 600, 30_000)],
)
def test_counts_low_in_sixteen_bits_are_stretched_for_lossy_output(cli, name, grey, scale, offset):
    stack = np.stack([scenery(x) * scale + offset for x in (0, 2)]).astype("uint16")
    stack = stack[..., 1] if grey else stack
    tifffile.imwrite("in.tif", stack, photometric="minisblack" if grey else "rgb")
    assert "stretched to fit" in cli("interpolate", "in.tif", "-o", name).stderr
    low, high = np.percentile(read_video(name), [0.1, 99.9])
    assert low < 25 and high > 230


def test_counts_low_in_sixteen_bits_keep_their_values_where_they_fit(cli):
    stack = as_data("uint16", 4095, 0)
    tifffile.imwrite("in.tif", stack)
    assert "stretched" not in cli("interpolate", "in.tif", "-o", "out.mkv").stderr
    assert np.array_equal(read_video("out.mkv", "gray16le")[::2], stack)


@pytest.mark.parametrize("source", ["in", "in.mkv"])
def test_dark_photographs_and_video_stay_dark(cli, source):
    pictures = [(scenery(x) * 0.15 * 65535).astype("uint16") for x in (0, 2)]
    if source == "in":
        clips.write_images(source, pictures)
    else:
        clips.write_video(source, pictures, codec="ffv1", pixel_format="gbrp10le")
    assert "stretched" not in cli("interpolate", source, "-o", "out.mp4").stderr
    assert error(read_video("out.mp4")[0], pictures[0] / 257) < 3
