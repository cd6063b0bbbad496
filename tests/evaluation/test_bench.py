import base64
import io
import json
import math
import os
import re
import shutil
import subprocess
import sys
import weakref
from fractions import Fraction
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.filters import gaussian
from typer.testing import CliRunner

import slowmo
from slowmo.cli.app import app
from slowmo.evaluation.chart import line_chart
from slowmo.evaluation.methods import BASELINES, engines, stream
from slowmo.evaluation.trial import hidden_frames
from slowmo.evaluation.worst import worst_box
from slowmo.frame import Frame, PixelFormat
from slowmo.media.clip import Clip, StreamInfo
from slowmo.media.inputs import open_clip
from slowmo.media.writers import save
from slowmo.model import checkpoint

TEXTURE = gaussian(np.random.default_rng(0).random((64, 400, 3)), 2, channel_axis=2)
TEXTURE = ((TEXTURE - TEXTURE.min()) / np.ptp(TEXTURE) * 255).astype(np.uint8)
UCF101 = ("frame_00", "frame_01_gt", "frame_02")
MIDDLEBURY = ("frame10", "frame10i11", "frame11")


def run(*arguments):
    return CliRunner().invoke(app, ["bench", *map(str, arguments)])


def flat(*levels):
    return [np.full((32, 48, 3), level, np.uint8) for level in levels]


def pan(offsets):
    return [TEXTURE[:, x : x + 96] for x in offsets]


def write_video(path, arrays, rate=24):
    frames = [Frame.from_array(array) for array in arrays]
    info = StreamInfo(frames[0].width, frames[0].height, frames[0].form)
    save(path, frames, info, Fraction(rate), lossless=True)
    return path


def write_images(folder, names, arrays, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in zip(names, arrays, strict=True):
        Image.fromarray(array).save(folder / f"{name}{suffix}", lossless=True)
    return folder


def psnr(error):
    return 20 * math.log10(255 / error)


def test_triplets_of_both_layouts_score_known_errors(tmp_path):
    write_images(tmp_path / "set" / "1", UCF101, flat(100, 104, 120), ".webp")
    write_images(tmp_path / "set" / "more" / "Venus", MIDDLEBURY, flat(50, 58, 70))
    result = run(tmp_path / "set", "--factor", 8, "--json", tmp_path / "scores.json")
    (found,) = json.loads((tmp_path / "scores.json").read_text())["data"]
    copy, blend = found["methods"]["copy"], found["methods"]["blend"]
    assert list(found["methods"]) == ["slowmo", "copy", "blend"]
    assert (found["frames"], found["factor"]) == (2, 2)
    assert [clip["name"] for clip in found["clips"]] == ["1", "more/Venus"]
    assert copy["psnr"] == pytest.approx((psnr(4) + psnr(8)) / 2)
    assert copy["luma_psnr"] == pytest.approx(copy["psnr"], abs=1e-3)
    assert copy["mean_absolute_error"] == copy["rms_error"] == 6
    assert copy["mean_colour_distance"] == pytest.approx(6 * math.sqrt(3))
    assert blend["mean_absolute_error"] == 4
    assert re.search(r"copy +33\.08", result.stdout)


@pytest.mark.parametrize(
    ("factor", "length", "limit", "hidden"),
    [(2, 3, None, [1]), (3, 9, None, [1, 2, 4, 5]), (4, 20, 12, [1, 2, 3, 5, 6, 7])],
)
def test_exactly_the_frames_between_kept_ones_are_scored(tmp_path, factor, length, limit, hidden):
    video = write_video(tmp_path / "fade.mkv", flat(*range(0, 10 * length, 10)))
    heard = []
    (result,) = slowmo.bench(
        video, factor=factor, frames=limit, built_in=False, progress=lambda *n: heard.append(n)
    )
    assert result.clips[0].frame_numbers.tolist() == hidden
    assert heard[-1] == (len(hidden), len(hidden))
    assert result.score("blend").psnr == 100
    errors = {t: score.rms_error for t, score in result.score_by_t("copy").items()}
    assert errors == {step / factor: 10 * step for step in range(1, factor)}


def test_clips_count_equally_and_image_folders_are_clips(tmp_path):
    write_video(tmp_path / "a.mkv", flat(0, 2, 4, 6, 8, 10, 12))
    write_images(tmp_path / "b", ["f9", "f10", "f11"], flat(0, 10, 20))
    write_images(tmp_path, ["cover"], flat(0))
    (result,) = slowmo.bench(tmp_path, built_in=False, baseline="copy")
    assert [(clip.name, clip.frames) for clip in result.clips] == [("a.mkv", 3), ("b", 1)]
    assert result.score("copy").rms_error == 6


def test_a_model_is_scored_on_what_interpolate_writes(tmp_path):
    speeding_up = pan([n * n // 6 for n in range(13)])
    arrays = [*speeding_up, *(255 - array[::-1] for array in pan(range(200, 208)))]
    whole, thin = write_video(tmp_path / "whole.mkv", arrays), tmp_path / "thin.mkv"
    write_video(thin, arrays[::4], rate=6)
    slowmo.interpolate(thin, tmp_path / "out.mkv", factor=4, lossless=True)
    with open_clip(tmp_path / "out.mkv") as clip:
        written = [frame.to_array().astype(float) for frame in clip]
    (result,) = slowmo.bench(whole, factor=4, baseline="none")
    expected = [np.abs(written[n] - arrays[n]).mean() for n in range(20) if n % 4]
    scored = result.clips[0].tracks["slowmo"].column("mean_absolute_error")
    assert scored == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("suffix", "channels"), [(".mkv", [0, 1, 2]), (".y4m", [0, 1, 2]), (".mkv", [0, 1, 2, 0])]
)
def test_minterpolate_follows_a_pan_up_to_the_last_pair(tmp_path, suffix, channels):
    arrays = [array[..., channels] for array in pan(range(0, 14, 2))]
    video = write_video(tmp_path / f"pan{suffix}", arrays)
    (result,) = slowmo.bench(video, built_in=False, baseline=["minterpolate", "blend"])
    tracks = result.clips[0].tracks
    assert result.frames == 3
    assert (tracks["minterpolate"].column("psnr") > tracks["blend"].column("psnr") + 4).all()


def test_sharpness_shows_that_blending_pulses(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(5, 64, 64, 3), dtype=np.uint8)
    (result,) = slowmo.bench(write_video(tmp_path / "noise.mkv", noise), factor=4, built_in=False)
    assert result.score("copy").sharpness == pytest.approx(1, abs=0.03)
    assert result.true_sharpness == pytest.approx(1, abs=0.03)
    for t, score in result.score_by_t("blend").items():
        assert score.sharpness == pytest.approx(math.hypot(t, 1 - t), abs=0.03)


def test_several_models_and_qualities_share_one_table(tmp_path):
    torch.manual_seed(0)
    other = tmp_path / "[bold]rife.safetensors"
    other.write_bytes(checkpoint.to_bytes(checkpoint.build("rife")))
    video = write_video(tmp_path / "pan.mkv", pan([0, 2, 4]))
    result = run(video, "--model", other, "--quality", "fast", "--quality", "best")
    names = [line.split("  ")[0] for line in result.stdout.splitlines()[3:9]]
    expected = [f"{model} ({level})" for model in ("slowmo", other) for level in ("fast", "best")]
    assert names == [*expected, "copy", "blend"]


def test_with_no_path_the_sample_is_used():
    (result,) = slowmo.bench(frames=3)
    assert (result.name, result.frames) == ("the built-in sample", 1)
    assert result.score("blend").psnr > result.score("copy").psnr
    assert result.ms_per_frame("slowmo") > result.ms_per_frame("copy") > 0


def test_the_frames_held_do_not_grow_with_length():
    alive = weakref.WeakSet()

    class Pan(Clip):
        rate, info = Fraction(24), StreamInfo(96, 64, PixelFormat())

        def frames(self, start=0):
            for array in pan(range(121)):
                frame = Frame.from_array(array.copy())
                alive.add(marker := Marker())
                weakref.finalize(frame.planes[0], lambda held: None, marker)
                yield frame

    class Marker:
        """Lives as long as a frame's pixels do."""

    methods = {"slowmo": partial(stream, engines([None], ["fast"], "cpu", "auto")["slowmo"])}
    methods |= BASELINES
    held = [len(alive) for _ in hidden_frames(Pan(), 2, None, methods)]
    assert len(held) == 60
    assert max(held) < 30


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


MARKUP_NAME = "<b title='x'>a&amp;b\".mkv"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("<i>clips")
    arrays = flat(*range(0, 130, 10))
    arrays[6] = flat(255)[0]
    write_video(folder / MARKUP_NAME, arrays)
    write_video(folder / "plain.mkv", flat(*range(5)))
    path = folder / "report.html"
    slowmo.bench(folder, factor=4, built_in=False, baseline="blend", report=path)
    return path


def test_the_report_is_self_contained_and_shows_the_worst_frame_first(report):
    page = Page(report.read_text())
    assert page.tags.count("svg") == 5
    assert not {"script", "link", "b"} & set(page.tags)
    assert all(link.startswith("data:image/png;base64,") for link in page.links)
    headings = [text for text in page.texts if ", frame " in text]
    assert (len(headings), headings[0]) == (4, f"{MARKUP_NAME}, frame 6")
    truth, blend = (
        np.array(Image.open(io.BytesIO(base64.b64decode(link.split(",")[1]))))
        for link in page.links[1:3]
    )
    assert (truth == 255).all() and (blend == 60).all()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_file_names_as_text(report, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", f"--user-data-dir={tmp_path}", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    shown = subprocess.run(
        ["chromium", *flags, report.as_uri()], capture_output=True, text=True, timeout=120
    )
    page = Page(shown.stdout)
    assert MARKUP_NAME in page.texts
    assert page.tags.count("img") == 12 and "b" not in page.tags


@pytest.mark.parametrize("seed", range(5))
def test_the_detail_shown_holds_the_damage(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(20, 900, 2)
    truth = np.zeros((height, width, 3), np.uint8)
    made, y, x = truth.copy(), random.integers(height - 16), random.integers(width - 16)
    made[y : y + 16, x : x + 16] = 200
    left, top, right, bottom = worst_box(made, truth)
    assert 0 <= left <= x <= right - 16 <= width - 16
    assert 0 <= top <= y <= bottom - 16 <= height - 16


def test_a_chart_of_a_long_clip_stays_small():
    frames = np.arange(200_000)
    assert len(line_chart("PSNR", "frame", frames, {"copy": 30 + np.sin(frames / 999)})) < 10_000


def test_outputs_replace_nothing_unasked_and_never_an_input(tmp_path):
    video, scores = write_video(tmp_path / "in.mkv", flat(0, 1, 2)), tmp_path / "scores.json"
    scores.write_text("mine")
    assert run(video, "--no-built-in", "--json", scores).exit_code == 1
    assert scores.read_text() == "mine"
    assert run(video, "--no-built-in", "--json", scores, "--overwrite").exit_code == 0
    assert json.loads(scores.read_text())["data"][0]["frames"] == 1
    refused = run(tmp_path, "--no-built-in", "--report", video, "--overwrite")
    assert refused.exit_code == 1 and "would replace" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("missing.mp4", 1, "does not exist"),
        ("empty", 1, "holds no videos"),
        ("short.mkv --factor 4", 1, "at least 5 frames"),
        ("partial", 1, "lacks frame_02"),
        ("tiny.mkv --baseline minterpolate", 1, "at least 32 pixels"),
        ("floats.tif --baseline minterpolate", 1, "can't take the floats"),
        ("short.mkv --model short.mkv", 1, "not a usable model"),
        ("short.mkv --factor 1", 2, "--factor"),
        ("short.mkv --frames 2", 2, "at least 3"),
        ("short.mkv --baseline rife", 2, "choose copy, blend, minterpolate"),
        ("short.mkv --no-built-in --baseline none", 2, "nothing to score"),
        ("short.mkv --report out.json", 2, "same file"),
    ],
)
def test_bad_input_gets_one_sentence_and_no_file(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    write_video("short.mkv", flat(0, 1, 2))
    write_video("tiny.mkv", [array[:16, :16] for array in flat(0, 1, 2)])
    write_video("floats.tif", np.float32(flat(0, 1, 2)))
    write_images(tmp_path / "partial", UCF101[:2], flat(0, 1))
    before = set(tmp_path.iterdir())
    result = run(*arguments.split(), "--json", "out.json")
    assert result.exit_code == status
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert set(tmp_path.iterdir()) == before


def test_the_python_name_can_be_called_again_once_the_package_is_imported():
    code = "import slowmo\nfor _ in 'ab': print(slowmo.bench(frames=3, built_in=False)[0].frames)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "1"]


def test_action_is_scored_where_most_moves_and_swing_within_each_interval(tmp_path):
    stripes = np.tile(np.arange(80) % 2, (64, 1))
    # One block of the twenty flashes, and the stripes all over grow and shrink.
    arrays = [(100 + depth * stripes).astype("uint8") for depth in (20, 22, 16, 20)]
    arrays[1][16:32, 16:32] = 150
    arrays[2][16:32, 16:32] = 150
    clip = write_images(tmp_path / "clip", "abcd", arrays)
    files = {"json": tmp_path / "s.json", "report": tmp_path / "r.html"}
    (result,) = slowmo.bench(clip, factor=3, built_in=False, baseline="copy", **files)
    expected = 10 * math.log10(255**2 / np.mean([50**2, 30**2]))
    assert result.score("copy").action_psnr == pytest.approx(expected, abs=0.01)
    assert result.sharpness_swing("copy") == pytest.approx(0, abs=1e-6)
    assert result.true_sharpness_swing == pytest.approx(0.3, abs=0.03)
    stored = json.loads(files["json"].read_text())["data"][0]["methods"]["copy"]
    assert (stored["action_psnr"], stored["sharpness_swing"]) == pytest.approx(
        (expected, 0), abs=0.01
    )
    assert f"<td>{expected:.2f}</td>" in files["report"].read_text()
    assert "<th>swing</th>" in files["report"].read_text()
