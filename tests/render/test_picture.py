"""What viewers see first: overlays, bars, small fast things, grain, stripes and shot ends."""

import json
from itertools import count

import numpy as np
import pytest
from clips import error, pan, read_images, scenery, to_bytes, write_images, write_video
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SIZE = (216, 384)
COUNT = 11
"""Of true frames. Every other one is hidden."""
NEW = slice(1, COUNT - 1, 2)


@pytest.fixture
def doubled(cli):
    """From true frames, of which slowmo gets the even ones, to its frames and its report."""

    folders = (f"in{n}" for n in count())

    def run(truth, *options, crf=None):
        if crf is None:
            source = write_images(next(folders), truth[::2])
        else:
            source = write_video("in.mp4", truth[::2], 24, options={"crf": str(crf)})
        result = cli("interpolate", source, "-o", "out/", "--json", "--overwrite", *options)
        return np.array(read_images("out")), json.loads(result.stdout)

    return run


def panning(step, seed=0):
    return np.array(pan(step * np.arange(COUNT), seed, SIZE))


def lettering(text, at=(60, 170), size=18, stroke=1):
    layer = Image.new("RGBA", SIZE[::-1])
    font = ImageFont.load_default(size)
    ImageDraw.Draw(layer).text(at, text, "white", font, stroke_width=stroke, stroke_fill="black")
    return np.array(layer) / 255


def over(pictures, layer, opacity=1.0):
    alpha = opacity * layer[..., 3:]
    return to_bytes(pictures / 255 * (1 - alpha) + layer[..., :3] * alpha)


@pytest.mark.parametrize(("quality", "crf"), [("balanced", None), ("balanced", 20), ("best", None)])
def test_thin_text_over_a_fast_pan_stays_whole_and_leaves_no_ghost(doubled, quality, crf):
    text = lettering("Nobody saw the ferry leave.")
    truth, ink = over(panning(8), text), text[..., 3] > 0.5
    beside = ndimage.binary_dilation(ink, iterations=16) & ~ink
    made, _ = doubled(truth, "--quality", quality, crf=crf)
    for where in (ink, beside):
        codec_error = error(made[::2, where], truth[::2, where])
        assert error(made[NEW, where], truth[NEW, where]) - codec_error < 5


def walking_past(scene, step):
    """A narrow figure before a still scene, and where it is."""
    pictures, figure = scene.copy(), np.zeros(scene.shape[:3], bool)
    for n, left in enumerate(110 + step * np.arange(COUNT)):
        figure[n, 90:210, left : left + 36] = True
        pictures[n, figure[n]] = to_bytes(0.7 * scenery(0, 0, 3, (120, 36))).reshape(-1, 3)
    return pictures, figure


@pytest.mark.parametrize(("stroke", "step", "crf"), [(1, 12, None), (1, 7, 20), (0, 12, None)])
def test_a_caption_in_a_still_scene_stays_whole_as_a_figure_passes_behind(
    doubled, stroke, step, crf
):
    text = lettering("Nobody saw the ferry leave.", (60, 140), stroke=stroke)
    truth, ink = over(walking_past(panning(0), step)[0], text), text[..., 3] > 0.9
    made, _ = doubled(truth, crf=crf)
    broken = np.abs(made[NEW, ink].astype(int) - truth[NEW, ink]).max(2) > 80
    assert broken.mean(1).max() < 0.005


def test_lettering_on_a_wall_is_not_drawn_over_a_figure_in_front_of_it(doubled):
    text = lettering("Nobody saw the ferry leave.", (60, 140))
    truth, figure = walking_past(over(panning(0), text), 7)
    hidden = (figure & (text[..., 3] > 0.5))[NEW]
    off, auto = (
        error(doubled(truth, "--overlays", kind)[0][NEW][hidden], truth[NEW][hidden])
        for kind in ("off", "auto")
    )
    assert auto < off + 0.5


def test_a_caption_changes_at_once(doubled):
    early, late = lettering("Nobody saw the ferry leave."), lettering("Then who untied it, Marta?")
    scene = panning(6)
    truth = np.concatenate([over(scene[:6], early), over(scene[6:], late)])
    ink = (early[..., 3] > 0.5) | (late[..., 3] > 0.5)
    assert error(doubled(truth)[0][5, ink], truth[5, ink]) < 10


def test_one_line_of_two_changes_at_once(doubled):
    first = lettering("Nobody saw the ferry leave.", (60, 150))
    early, late = lettering("Nobody?"), lettering("Then who untied it, Marta?")
    scene = over(panning(6), first)
    truth = np.concatenate([over(scene[:6], early), over(scene[6:], late)])
    ink = (early[..., 3] > 0.5) | (late[..., 3] > 0.5)
    assert error(doubled(truth)[0][5, ink], truth[5, ink]) < 10


def test_nothing_shows_of_a_caption_before_it_appears(doubled):
    text, truth = lettering("Then who untied it, Marta?"), walking_past(panning(0), 7)[0]
    truth[6:] = over(truth[6:], text)
    clear = (text[..., 3] > 0) & (np.arange(SIZE[1]) > 200)
    assert error(doubled(truth)[0][5, clear], truth[5, clear]) < 1


@pytest.mark.xfail(strict=True, reason="What a dense logo always covers is only cross-faded.")
def test_a_translucent_logo_stays_put_while_the_scene_passes_behind_it(doubled):
    logo = lettering("NEWS 24", (200, 40), 30, 0)
    truth, ink = over(panning(6), logo, 0.6), logo[..., 3] > 0.5
    assert error(doubled(truth)[0][NEW, ink], truth[NEW, ink]) < 8


def test_a_translucent_logo_is_not_dragged_along(doubled):
    logo = lettering("NEWS 24", (200, 40), 30, 0)
    truth, ink = over(panning(6), logo, 0.6), logo[..., 3] > 0.5
    dragged, held = (
        error(doubled(truth, "--overlays", kind)[0][NEW, ink], truth[NEW, ink])
        for kind in ("off", "auto")
    )
    assert held < dragged / 3


def test_a_mask_holds_a_plain_patch_still(doubled):
    truth, patch = panning(8), np.s_[..., 100:106, 150:230, :]
    truth[patch] = 128
    mask = np.zeros((*SIZE, 3), "uint8")
    mask[patch] = 255
    Image.fromarray(mask).save("mask.png")
    made, _ = doubled(truth, "--mask", "mask.png", "--overlays", "off")
    assert (made[patch] == 128).all()


def test_the_still_rim_of_a_turning_wheel_does_not_hold_its_spokes(doubled):
    truth, (y, x) = panning(0), np.indices(SIZE)
    radius, angle = np.hypot(x - 190, y - 108), np.arctan2(y - 108, x - 190)
    for n, picture in enumerate(truth):
        spokes = np.cos(5 * (angle - np.radians(6 * n))) > 0.85
        picture[radius < 70] = 25
        picture[(radius < 60) & (spokes | (radius > 55))] = 200
    inner = radius < 50
    off, auto = (
        error(doubled(truth, "--overlays", kind)[0][NEW, inner], truth[NEW, inner])
        for kind in ("off", "auto")
    )
    assert auto < off + 0.5


def test_black_bars_stay_black_over_a_tilt(doubled):
    truth = np.array([to_bytes(scenery(0, 4 * n, 0, SIZE)) for n in range(COUNT)])
    truth[:, :28] = truth[:, -28:] = 0
    made, _ = doubled(truth)
    assert not made[:, :28].any()
    assert not made[:, -28:].any()
    assert error(made[NEW, 28:36], truth[NEW, 28:36]) < 3


def test_a_small_fast_ball_over_detail_stays_solid(doubled):
    truth, (y, x) = panning(1), np.indices(SIZE)
    balls = np.array([np.hypot(x - 40 - 28 * n, y - 60 - 6 * n) < 4.5 for n in range(COUNT)])
    truth[balls] = (250, 240, 40)
    made, _ = doubled(truth)
    assert error(made[NEW][balls[NEW]], truth[NEW][balls[NEW]]) < 20


def test_new_frames_keep_their_neighbours_grain(doubled):
    noise = np.random.default_rng(0).normal(0, 0.025, (COUNT, *SIZE, 1))
    made, _ = doubled(to_bytes(panning(1.25) / 255 + noise))
    grain = [np.abs(ndimage.laplace(frame[..., 1].astype(float))).mean() for frame in made]
    assert np.mean(grain[NEW]) / np.mean(grain[::2]) == pytest.approx(1, abs=0.1)


def test_a_dark_pan_is_followed_and_not_faded(doubled):
    truth = to_bytes(panning(5) / 255 * 0.08)
    assert error(doubled(truth)[0][NEW], truth[NEW]) < 0.3


def test_a_shot_whose_parts_move_apart_ends_on_a_whole_frame(doubled):
    truth, front = panning(1), panning(-7, seed=3)
    truth[:, 70:150] = front[:, 70:150]
    made, _ = doubled(truth)
    assert np.array_equal(made[-1], truth[-1])


def test_a_subject_that_leaps_before_a_still_background_is_a_jump_cut(doubled):
    truth, subject = panning(0), panning(-0.5, seed=3)
    truth[:6, 40:200, 40:150] = subject[:6, 40:200, 40:150]
    truth[6:, 30:190, 220:330] = subject[6:, 30:190, 240:350]
    assert doubled(truth)[1]["cuts"] == pytest.approx([3 / 24], abs=1e-3)


@pytest.mark.parametrize("quality", ["balanced", "best"])
def test_stripes_that_move_by_most_of_a_period_go_the_cameras_way(doubled, quality):
    truth = np.array(pan(6 * np.arange(COUNT), size=(288, 512)))
    for n, picture in enumerate(truth):
        columns = np.arange(320)
        picture[60:230, 140 - 6 * n : 460 - 6 * n] = np.where(columns % 16 < 8, 200, 70)[:, None]
    made, _ = doubled(truth, "--quality", quality)
    wrong = np.abs(made[NEW].astype(int) - truth[NEW])[:, 70:220] > 65
    assert wrong.mean() < 0.002


def test_a_slow_pan_over_plain_patches_is_no_cut(doubled):
    truth = []
    for x in 0.5 * np.arange(COUNT):
        scene = scenery(x, 0, 0, SIZE)
        patches = np.sin((np.arange(SIZE[1]) + x) / 5) * np.sin(np.arange(SIZE[0]) / 5)[:, None]
        truth.append(to_bytes(0.5 + 2 * (scene - 0.5) * (6 * patches[..., None]).clip(0, 1)))
    made, report = doubled(np.array(truth))
    assert report["cuts"] == []
    assert error(made[NEW], truth[NEW]) < error(truth[:-2:2], truth[NEW]) / 2
