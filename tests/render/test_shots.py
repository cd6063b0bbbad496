"""Cuts, repeats, holds and things that must stay put."""

import json

import clips
import numpy as np
import pytest
import tifffile
from clips import error, pan, positions, read_images, read_video, write_images, write_video

PIXEL = 0.35
SIZE = (96, 160)


@pytest.fixture
def run(cli):
    """Interpolate pictures, through H.264 if given a CRF; return the frames and the report."""

    def interpolate(pictures, *options, crf=None):
        if crf is None:
            source = write_images("in", pictures)
        else:
            source = write_video("in.mp4", pictures, 24, options={"crf": str(crf)})
        result = cli("interpolate", source, "-o", "out/", "--json", "--overwrite", *options)
        return read_images("out"), json.loads(result.stdout) | {"said": result.stderr}

    return interpolate


def frame_numbers(times):
    return [round(24 * time) for time in times]


def lamp(picture, count):
    picture[10:22, 120:132] = 250 * (count % 2)


def counter(picture, count):
    picture[10:18, 110:130] = 255 * np.random.default_rng(count).integers(0, 2, (4, 5, 1)).repeat(
        2, 0
    ).repeat(4, 1)


def cursor(picture, count):
    picture[10:18, 20 + 9 * count : 26 + 9 * count] = 255


@pytest.mark.parametrize("crf", [None, 20])
@pytest.mark.parametrize("period", [2, 4])
@pytest.mark.parametrize("draw", [lamp, counter, cursor])
def test_slow_motion_beside_a_spot_that_changes_is_no_repeat(run, draw, period, crf):
    pictures = pan([0] * 20, size=SIZE)
    for number, picture in enumerate(pictures):
        picture[40:90, 20:80] = pan([0.5 * number], 1, (50, 60))[0]
        draw(picture, number // period)
    assert run(pictures, "--factor", 1, crf=crf)[1]["repeats"] == []


def test_measured_data_keeps_every_frame_unless_asked(cli):
    stack = np.random.default_rng(0).normal(2000, 3, (12, 64, 64)).astype("uint16")
    stack[6, 20:30, 20:30] += 900
    stack[2] = stack[1]
    tifffile.imwrite("in.tif", stack)
    assert json.loads(cli("interpolate", "in.tif", "--json").stdout)["repeats"] == []
    assert np.array_equal(tifffile.imread("in_2x.tif")[::2], stack)
    tifffile.imwrite("twos.tif", np.array(pan([0, 3, 3, 6, 9, 12])))
    asked = cli("interpolate", "twos.tif", "--json", "--duplicates", "replace")
    assert frame_numbers(json.loads(asked.stdout)["repeats"]) == [2]


@pytest.mark.parametrize("crf", [None, 20])
@pytest.mark.parametrize("closing", [0, 1])
def test_a_loop_saved_with_its_first_frame_again_does_not_hitch(run, closing, crf):
    angles = np.arange(8 + closing) * np.pi / 4
    orbit = [
        clips.to_bytes(clips.scenery(5 * np.cos(a).round(6), 5 * np.sin(a).round(6)))
        for a in angles
    ]
    frames, report = run(orbit, "--loop", "--factor", 4, crf=crf)
    steps = [error(a, b) for a, b in zip(frames, np.roll(frames, 1, 0), strict=True)]
    assert (len(frames), len(report["notes"])) == (32, closing)
    assert max(steps) < 1.6 * min(steps)


def test_no_frame_mixes_two_shots_and_the_pan_moves_up_to_the_cut(run):
    frames, report = run(pan(range(0, 15, 3)) + pan(range(0, 15, 3), seed=1), "--factor", 4)
    assert frame_numbers(report["cuts"]) == [5]
    assert "1 cut left sharp, at 0.21 s" in report["said"]
    for seed, shot in enumerate(np.split(frames, 2)):
        assert positions(shot, seed) == pytest.approx(np.arange(20) * 0.75, abs=PIXEL)
        assert error(shot[-1], pan([14.25], seed)[0]) < 3


def test_a_cut_is_found_behind_black_bars_and_a_caption(run):
    pictures = pan(range(0, 12, 3), 0, SIZE) + pan(range(0, 12, 3), 1, SIZE)
    caption = np.random.default_rng(0).integers(0, 2, (5, 40, 1)).repeat(2, 0).repeat(2, 1) * 255
    for picture in pictures:
        picture[:14] = picture[-14:] = 0
        picture[66:76, 40:120] = caption
    assert frame_numbers(run(pictures, crf=20)[1]["cuts"]) == [4]


def test_cuts_between_plain_colours_and_through_a_slide_show(run):
    plain = [np.full((64, 96, 3), colour, "uint8") for colour in [(200, 30, 30), (30, 30, 200)]]
    slides = [pan([0], seed)[0] for seed in (0, 2, 3)]
    _, report = run([plain[0]] * 6 + [plain[1]] * 6 + slides)
    assert frame_numbers(report["cuts"]) == [6, 12, 13, 14]


def test_the_shutter_does_not_reach_across_a_cut(run):
    stills = pan([0]) + pan([0], seed=2)
    frames, _ = run([stills[0]] * 6 + [stills[1]] * 6, "--shutter", 360, "--factor", 1)
    assert np.array_equal(frames[5:7], stills)


def whip_pan():
    return pan(np.cumsum([0, 2, 2, 10, 30, 55, 30, 10, 2, 2]), size=SIZE)


def flash(strength):
    pictures = pan(range(0, 21, 3), size=SIZE)
    pictures[3] = (pictures[3] * (1 - strength) + 255 * strength).astype("uint8")
    return pictures


def fade():
    shares = [1, 1, 0.75, 0.5, 0.25, 0, 0, 0.33, 0.66, 1, 1]
    pictures = pan(range(0, 33, 3), size=SIZE)
    return [(p * share).astype("uint8") for p, share in zip(pictures, shares, strict=True)]


@pytest.mark.parametrize("make", [whip_pan, lambda: flash(0.6), lambda: flash(1), fade])
def test_a_whip_pan_a_flash_and_a_fade_are_not_cuts(run, make):
    assert run(make(), crf=18)[1]["cuts"] == []


def test_a_flash_does_not_tear_the_frames_beside_it(run):
    pictures = flash(1)
    frames, _ = run(pictures)
    assert error(frames[5], pictures[2] / 2 + 127.5) < 1


def test_two_stills_are_told_as_a_cut_with_the_way_to_morph_them(cli, run):
    stills = pan([0]) + pan([0], seed=2)
    frames, report = run(stills)
    assert np.array_equal(frames, np.repeat(stills, 2, 0))
    assert "1 cut" in report["said"] and "--cuts off" in report["said"]
    cli("interpolate", "in", "-o", "morph/", "--cuts", "off")
    assert min(error(read_images("morph")[1], still) for still in stills) > 5


@pytest.mark.parametrize("crf", [None, 35])
@pytest.mark.parametrize(
    "shown",
    [
        [0, 1, 2, 2, 4, 5, 6],
        [0, 0, 2, 2, 4, 4, 6, 6, 8, 8],
        [0, 0, 0, 3, 3, 3, 6, 6, 6, 9, 9, 9],
        [0, 0, 2, 2, 2, 5, 5, 7, 7, 7, 10, 10, 12, 12, 12],
    ],
    ids=["dropped", "twos", "threes", "twos and threes"],
)
def test_repeats_become_even_motion(run, shown, crf):
    frames, report = run(pan(np.multiply(shown, 2), size=SIZE), crf=crf)
    assert frame_numbers(report["repeats"]) == list(np.flatnonzero(np.diff(shown) == 0) + 1)
    expected = np.arange(2 * len(shown))
    assert positions(frames) == pytest.approx(expected, abs=2 * PIXEL if crf else PIXEL)


@pytest.mark.parametrize("holds", [[2, 3] * 6, [1, 1, 1, 2] * 4], ids=["24 in 60", "24 in 30"])
def test_equal_steps_held_for_unequal_times_are_evened_out(run, holds):
    frames, _ = run(pan(np.repeat(np.arange(len(holds)) * 5, holds)))
    assert len(frames) == 2 * sum(holds)
    steps = np.diff(positions(frames))[2 * sum(holds[:3]) : -2 * sum(holds[-4:])]
    assert steps == pytest.approx(2.5 * len(holds) / sum(holds), abs=0.2)


def test_duplicates_keep_leaves_the_repeats(run):
    pictures = pan([0, 3, 3, 9])
    frames, report = run(pictures, "--duplicates", "keep")
    assert report["repeats"] == []
    assert (frames[2:5] == pictures[1]).all()


def test_a_long_hold_stays_exactly_still(run):
    pictures = pan([0, 3] + [6] * 10 + [9, 12] + [15] * 6)
    frames, report = run(pictures, "--factor", 4)
    assert report["repeats"] == []
    assert (frames[8:45] == pictures[2]).all() and (frames[56:] == pictures[-1]).all()
    assert positions(frames[44:57]) == pytest.approx(6 + 0.75 * np.arange(13), abs=PIXEL)


def test_motion_that_turns_round_is_no_repeat(run):
    assert run(pan(10 + 2 * np.sin(np.arange(14) * np.pi / 6)), crf=18)[1]["repeats"] == []


def test_a_tiny_moving_dot_is_no_repeat(run):
    pictures = pan([0] * 8, size=(180, 320))
    for number, picture in enumerate(pictures):
        picture[90:93, 100 + 2 * number : 103 + 2 * number] = 255
    frames, report = run(pictures, crf=18)
    assert report["repeats"] == []
    rows, columns = np.nonzero(frames[6].min(2)[80:100, 90:130] > 215)
    assert (rows.mean() + 80, columns.mean() + 90) == pytest.approx((91, 107), abs=0.6)


def test_an_overlay_stays_put_over_a_pan(run):
    pictures = pan(range(0, 24, 6), size=(144, 256))
    logo = np.zeros((20, 64, 3), "uint8")
    logo[4:16, 4:60] = (
        np.random.default_rng(0).integers(0, 2, (4, 14, 1)).repeat(3, 0).repeat(4, 1) * 255
    )
    for picture in pictures:
        picture[110:130, 96:160] = logo
    frames, _ = run(pictures)
    assert error(frames[3, 112:128, 98:158], logo[2:-2, 2:-2]) < 2


def test_a_fence_in_a_pan_stays_straight(run):
    def scene(x):
        picture = clips.scenery(x, size=(144, 256)).copy()
        picture[40:104, (np.arange(256) + x) % 12 < 4] = 0.95
        return clips.to_bytes(picture)

    frames, _ = run([scene(x) for x in range(0, 16, 4)])
    inner = np.s_[44:100, 16:-16]
    assert error(frames[3][inner], scene(6)[inner]) < 3


def test_cuts_are_reported_on_the_sources_clock(cli):
    write_video("in.mp4", pan(range(10)) + pan(range(10), seed=2))
    report = json.loads(cli("interpolate", "in.mp4", "--start", 0.2, "--slow", 2, "--json").stdout)
    assert report["cuts"] == [0.4]
    assert len(read_video(report["output"])) == 30
