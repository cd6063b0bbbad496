"""`interpolate --adapt`. One test trains; the others stand a known model in for the training."""

import io
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import clips
import pytest
import torch
from long_jobs_support import SIZE, content

import slowmo
import slowmo.training.adapt
from slowmo.media.inputs import open_clip
from slowmo.model import checkpoint
from slowmo.render.report import Observer

JOB = {"factor": 4, "lossless": True}


@pytest.fixture
def training(here, monkeypatch):
    """`training.seen` has the number of frames in each clip that it was given."""
    clips.write_video("in.mp4", clips.pan(range(0, 12, 2), size=SIZE))
    network = checkpoint.load()
    with torch.no_grad():
        for weights in network.parameters():
            weights *= 0.9
    Path("other.safetensors").write_bytes(checkpoint.to_bytes(network))
    result = SimpleNamespace(seen=[], helped=True, interrupted=False, before=30, after=31, steps=1)
    result.stopped_early, result.frames, result.sharpness, result.view_scale = False, 4, 1, 1

    def adapt(path, output, **options):
        with open_clip(path) as clip:
            result.seen.append(len(list(clip)))
        output.write_bytes(Path("other.safetensors").read_bytes())
        return result

    monkeypatch.setattr(slowmo.training.adapt, "adapt", adapt)
    return result


def made(name, **options):
    slowmo.interpolate("in.mp4", name, **JOB | options)
    return content(name)


def test_the_adapted_model_is_used_only_if_it_helped(training):
    plain, other = made("plain.mkv"), made("other.mkv", model="other.safetensors")
    assert made("helped.mkv", adapt=True) == other != plain
    training.helped = False
    assert made("no_gain.mkv", adapt=True) == plain
    assert not list(Path().glob(".slowmo*"))


@pytest.mark.parametrize("helped", [True, False])
def test_a_resumed_job_keeps_its_model(training, helped):
    class Interrupter(Observer):
        count = 0

        def advanced(self):
            self.count += 1
            if self.count == 12:
                raise KeyboardInterrupt

    training.helped = helped
    with pytest.raises(KeyboardInterrupt):
        made("out.mkv", adapt=True, segment=8, observer=Interrupter())
    report = slowmo.interpolate("in.mp4", "out.mkv", adapt=True, segment=8, **JOB)
    assert (report.resumed, training.seen) == (8, [6])
    assert content("out.mkv") == made("whole.mkv", model="other.safetensors" if helped else None)
    assert not list(Path().glob(".slowmo*"))


def test_interrupted_training_leaves_nothing(cli, training):
    training.interrupted, before = True, set(Path().iterdir())
    cli("interpolate", "in.mp4", "--adapt", status=130)
    assert set(Path().iterdir()) == before


def test_each_input_is_adapted_to_unless_nothing_is_written(cli, training, monkeypatch):
    clips.write_video("short.y4m", clips.pan(range(4), size=SIZE), codec="rawvideo")
    clips.write_images(Path("stills"), clips.pan(range(5), size=SIZE))
    assert "doesn't adapt" in cli("interpolate", "in.mp4", "--adapt", "--dry-run").stderr
    for _ in range(2):
        cli("interpolate", "in.mp4", "short.y4m", "--adapt", "-o", "out/", "--skip-existing")
    cli("interpolate", *sorted(Path("stills").iterdir())[:3], "--adapt", "-o", "-")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("short.y4m").read_bytes())))
    slowmo.interpolate("-", "piped.mp4", adapt=True)
    assert training.seen == [6, 4, 3, 4]


def test_real_training_runs_and_a_clip_too_short_for_it_is_still_made(cli):
    for name, count in (("long.mp4", 24), ("short.mp4", 2)):
        clips.write_video(name, clips.pan(range(count), size=SIZE))
    said = cli("interpolate", "long.mp4", "short.mp4", "--adapt", "--adapt-minutes", 0.005).stderr
    assert "steps of the matching recipe" in said and "not adapted" in said
    assert len(re.findall("Estimate from|Nothing helped", said)) == 1
    assert [len(clips.frame_times(f"{name}_2x.mp4")) for name in ("long", "short")] == [48, 4]


@pytest.mark.parametrize("options", ["--adapt-minutes 1", "--adapt --adapt-minutes 0"])
def test_bad_minutes_are_refused(cli, options):
    assert "--adapt-minutes" in cli("interpolate", "in.mp4", *options.split(), status=2).stderr
