"""`slowmo play`, through real players and into a file."""

import math
import shlex
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import clips
import numpy as np
import pytest
from players import LISTENING_MPV, RECORDER, SILENT_MPV, Mpv, needs

import slowmo
from slowmo.frame import PixelFormat
from slowmo.job.playback import levels, play, producer
from slowmo.job.playback.levels import SOURCE, Governor, levels_for
from slowmo.media.clip import StreamInfo
from slowmo.media.inputs import open_clip

SIZE = (48, 64)


@pytest.fixture
def patient(monkeypatch):
    """Playback waits until a short clip is whole, however busy the machine is."""
    monkeypatch.setattr(play, "_START_SECONDS", 1000)
    monkeypatch.setattr(Governor, "review", lambda *arguments: False)


def write_film(name="in.mkv", seconds=1, rate=10):
    sound = {"eng": clips.beeps(seconds, [0.2, seconds - 0.2])}
    cues = {"eng": [(0.125, 0.25, "first"), (seconds - 0.5, seconds - 0.25, "last")]}
    pictures = clips.pan(range(0, 2 * seconds * rate, 2), size=SIZE)
    return clips.write_video(name, pictures, rate, sound=sound, subtitles=cues)


def test_with_time_to_spare_the_player_gets_the_commands_frames(cli, patient):
    write_film()
    options = ("in.mkv", "--slow", 2, "--quality", "fast")
    assert "100% fast" in cli("play", *options, "--player", shlex.join(RECORDER)).stderr
    cli("interpolate", *options, "-o", "file.mkv", "--lossless")
    assert np.array_equal(clips.read_video("out.mkv", "gray"), clips.read_video("file.mkv", "gray"))
    assert clips.beep_times("out.mkv") == pytest.approx([0.44, 1.64], abs=0.025)
    assert clips.read_cues("out.mkv") == [(0.25, 0.5, "first"), (1.0, 1.5, "last")]


@pytest.mark.parametrize("level", [levels.Level("fast", 1 / 2), levels.Level("fast", 1 / 2, 2)])
def test_the_lower_levels_still_move_smoothly(here, patient, monkeypatch, level):
    monkeypatch.setattr(Governor, "level", level)
    clips.write_video("in.mp4", clips.pan(range(0, 24, 4)))
    mask = np.zeros((clips.HEIGHT, clips.WIDTH, 3), "uint8")
    mask[:4, :4] = 255
    clips.write_images(Path("mask"), [mask], ["mask.png"])
    shown = slowmo.play("in.mp4", player=RECORDER, ends="trim", mask="mask/mask.png")
    assert shown.frames == {str(level): 11}
    assert clips.positions(clips.read_video("out.mkv")) == pytest.approx(range(0, 22, 2), abs=0.4)


def test_source_frames_stand_in_on_time_while_the_model_is_stuck(here, monkeypatch):
    write_film(seconds=2)
    monkeypatch.setattr(play, "_START_SECONDS", 0)
    fed, feed, render = threading.Event(), play._feed, producer.render

    def stuck(*arguments, **options):
        assert fed.wait(60)
        return render(*arguments, **options)

    monkeypatch.setattr(play, "_feed", lambda *arguments: (feed(*arguments), fed.set())[0])
    monkeypatch.setattr(producer, "render", stuck)
    assert slowmo.play("in.mkv", player=RECORDER, fps=25).frames == {"source frames": 50}
    times, seen = clips.frame_times("out.mkv"), clips.positions(clips.read_video("out.mkv"))
    assert seen == pytest.approx(2 * np.floor(times * 10 + 1e-6), abs=0.2)
    assert max(np.diff(times)) < 0.1 and times[-1] > 1.9
    assert clips.beep_times("out.mkv") == pytest.approx([0.22, 1.82], abs=0.005)


def test_changes_of_level_lose_and_shift_no_frame(here, patient, monkeypatch):
    def restless(governor, *arguments):
        governor._rank = (governor._rank + 1) % 3
        return True

    monkeypatch.setattr(Governor, "review", restless)
    monkeypatch.setattr(producer, "_MEASURED_SECONDS", 1e-6)
    clips.write_video("in.mp4", clips.pan(range(0, 24, 2), size=SIZE))
    shown = slowmo.play("in.mp4", player=RECORDER, ends="trim")
    assert set(shown.frames) == {"balanced", "fast", "coarse motion"}
    assert clips.positions(clips.read_video("out.mkv")) == pytest.approx(range(23), abs=0.3)


@pytest.mark.parametrize("name", ["long.mkv", "long.mp4"])
def test_a_long_film_is_played_from_its_middle_with_no_index(here, patient, name):
    rate = Fraction(24000, 1001)
    pictures = clips.pan(range(100), size=SIZE) * 17
    sound = {"eng": clips.beeps(70, [65.5])}
    cues = {"eng": [(1, 2, "early"), (64, 65.25, "showing")], "deu": [(65.5, 65.75, "rare")]}
    clips.write_video(name, pictures, rate, options={"g": "50"}, sound=sound, subtitles=cues)
    with open_clip(name) as whole, open_clip(name, indexed=False) as quick:
        assert not quick.indexed and quick.rate == rate
        for exact, frame in zip(
            whole.frames(Fraction(60)), quick.frames(Fraction(60)), strict=True
        ):
            assert (exact.time, exact.duration) == (frame.time, frame.duration)
            assert np.array_equal(exact.planes[0], frame.planes[0])
    slowmo.play(name, player=RECORDER, start=65, end=66, fps=20)
    expected = (65 + np.arange(20) / 20) * float(rate) - 1500
    assert clips.positions(clips.read_video("out.mkv")) == pytest.approx(expected, abs=0.3)
    assert clips.beep_times("out.mkv") == pytest.approx([0.52], abs=0.005)
    assert clips.read_cues("out.mkv", 0) == [(0, 0.25, "showing")]
    assert clips.read_cues("out.mkv", 1) == [(0.5, 0.75, "rare")]


def simulated(costs, seconds=600):
    """Each tenth of a second's level, where `costs(now)` gives each level's work for a second."""
    governor = Governor(ladder := levels_for("balanced", StreamInfo(1280, 720, PixelFormat())))
    lead, history = 1.0, []
    for now in np.arange(0, seconds, 0.1):
        speed = (
            math.inf if governor.level == SOURCE else 1 / costs(now)[ladder.index(governor.level)]
        )
        lead = min(lead + 0.1 * (speed - 1), 3)
        if lead < 0:
            governor.lower(now)
        if lead < 0 or governor.review(now, speed, lead, 3):
            lead = max(lead - 0.5, 0.75)
        history.append(str(governor.level))
    return history


@pytest.mark.parametrize(
    ("fast", "settled"),
    [
        (0.3, "balanced"),
        (0.7, "fast"),
        (1.2, "coarse motion"),
        (2, "1/2 size"),
        (9, "source frames"),
    ],
)
def test_the_level_settles_at_the_best_that_keeps_up(fast, settled):
    history = simulated(lambda now: fast * np.array([1.7, 1, 0.7, 0.4]))
    names = ["balanced", "fast", "coarse motion", "1/2 size", "source frames"]
    assert max(names, key=history.count) == settled
    assert set(history) <= set(names[: max(2, names.index(settled) + 1)])
    assert sum(a != b for a, b in pairwise(history)) < 25


def test_the_level_rises_again_when_there_is_room():
    history = simulated(lambda now: (9 if now < 100 else 0.3) * np.array([1.7, 1, 0.7, 0.4]), 250)
    assert (history[900], history[-1]) == ("source frames", "balanced")


@needs("ffplay")
def test_ffplay_plays_to_the_end(here, monkeypatch, capfd):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    shown = slowmo.play(write_film(), player="ffplay -loglevel info -stats")
    said = capfd.readouterr().err
    assert shown.frames.total() == 20
    assert all(words in said for words in ("Video: rawvideo", "Audio: aac", "Subtitle:", "A-V:"))


@needs("mpv")
def test_mpv_has_every_track_and_can_be_paused_and_closed(here):
    clips.write_video(
        "in.mkv",
        clips.pan(range(30)) * 20,
        sound={"eng": clips.tone(24)},
        subtitles={"eng": [(0, 20, "hello")]},
    )
    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(slowmo.play, "in.mkv", player=[*LISTENING_MPV, "--sid=1"], fps=60)
        mpv = Mpv()
        try:
            mpv.wait_until("time-pos", lambda position: position > 0.2)
            mpv.command("set_property", "pause", True)
            mpv.wait_until("sub-text", "hello".__eq__)
            assert mpv.command("get_property", "audio-codec-name") == "aac"
            assert mpv.command("get_property", "duration") == pytest.approx(24)
            assert mpv.command("get_property", "media-title") == "in.mkv"
        finally:
            mpv.quit()
        assert 0 < playing.result(60).frames.total() < 24 * 60


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.mp4"], 1, "does not exist"),
        (["in.mkv", "in.mkv"], 2, "one clip"),
        (["in.mkv", "--player", "no-such-player"], 1, "no program"),
        (["in.mkv", "--player", " "], 2, "takes a command"),
        (["in.mkv", "--player", shlex.join([sys.executable, "-c", "exit(3)"])], 1, "status 3"),
        (["in.mkv", "--start", "9", "--player", shlex.join(RECORDER)], 2, "--start"),
        pytest.param(
            ["in.mkv", "--model", "in.mkv", "--player", shlex.join(SILENT_MPV)],
            *(1, "in.mkv"),
            marks=needs("mpv"),
        ),
    ],
)
def test_a_failure_gets_one_sentence(cli, arguments, status, cause):
    write_film()
    (line,) = cli("play", "--quiet", *arguments, status=status).stderr.splitlines()
    assert cause in line
