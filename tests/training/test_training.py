"""`slowmo train`, and the parts that it shares with `adapt`."""

import signal
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import pan, positions, write_images, write_video
from hypothesis import assume, given
from hypothesis import strategies as st

import slowmo
from slowmo.model import checkpoint
from slowmo.training.data.crops import CropSampler, Shot
from slowmo.training.data.holdout import hold_out_ends
from slowmo.training.data.sources import allot, open_clips
from slowmo.training.data.steady_shots import read_steady_shots, steady_runs
from slowmo.training.optimizer import orthogonalise
from slowmo.training.tasks.task import seeded

CPU = torch.device("cpu")
TINY = {"batch": 2, "crop": 32}
TINY_OPTIONS = ("--batch", 2, "--crop", 32, "--steps", 1)


@pytest.fixture
def array(here):
    np.save("pan.npy", pan(range(0, 40, 2)))
    return "pan.npy"


def shots_of(*paths, budget=1e9, warn=pytest.fail):
    with open_clips(list(map(Path, paths)), None, warn) as clips:
        return read_steady_shots(clips, budget)


def weights(path):
    return torch.cat([each.flatten() for each in checkpoint.load(path).parameters()])


def interrupt_at(step):
    return lambda status: status.steps == step and signal.raise_signal(signal.SIGINT)


@given(st.integers(0, 1000))
def test_crops_follow_one_place_through_one_shot(seed):
    time, y, x = torch.meshgrid(*map(torch.arange, (6, 40, 50)), indexing="ij")
    shots = [Shot(torch.stack([time + start, y, x], 3).byte()) for start in (0, 100)]
    with seeded(seed, CPU):
        crops = (255 * CropSampler(shots, 32, CPU).sample(torch.tensor([[0, 1, 3]] * 4))).round()
    assert (crops[:, :, 1:] == crops[:, :1, 1:]).all()
    assert (crops[:, :, 0] - crops[:, :1, 0]).abs().mean((2, 3)).tolist() == [[0, 1, 3]] * 4


def test_orthogonalising_evens_out_singular_values():
    with seeded(0, CPU):
        matrices = torch.randn(2, 8, 40) * torch.logspace(-1, 0, 8)[:, None]
    values = torch.linalg.svdvals(orthogonalise(matrices))
    assert values.min() > 0.6 and values.max() < 1.25


def test_runs_end_at_cuts_and_repeats():
    frames = pan([0, 1, 2, 3, 4, 4, 5, 6, 7, 8, 9]) + pan(range(6), seed=1)
    runs = list(steady_runs(torch.from_numpy(np.stack(frames))))
    assert len(runs) == 3 and np.array_equal(runs[2], frames[11:])
    for run in runs[:2]:
        assert np.diff(positions(run.numpy())) == pytest.approx(1, abs=0.1)


@given(st.lists(st.integers(3, 130), min_size=1, max_size=25))
def test_held_frames_are_never_trained_on(lengths):
    assume(len(lengths) > 1 or lengths[0] >= 6)
    kept, held = hold_out_ends([Shot(part) for part in torch.arange(sum(lengths)).split(lengths)])
    numbers = torch.cat([shot.frames for shot in kept + held])
    assert sorted(numbers.tolist()) == list(range(sum(lengths)))
    assert kept and held and min(len(shot.frames) for shot in kept + held) >= 3
    if max(lengths) >= 100:
        assert [len(shot.frames) for shot in held] == [9 for n in lengths if n >= 100]


@given(
    st.lists(st.tuples(st.integers(0, 500), st.integers(1, 9)), max_size=9), st.integers(0, 9999)
)
def test_clips_share_a_budget_and_never_exceed_it(clips, budget):
    lengths, costs = [length for length, _ in clips], [cost for _, cost in clips]
    counts = allot(lengths, costs, budget)
    assert np.dot(counts, costs) <= budget
    assert all(count <= length for count, length in zip(counts, lengths, strict=True))
    assert counts == lengths or np.dot(lengths, costs) > budget


def test_a_folder_gives_its_videos_and_image_folders_and_names_what_it_skips(here):
    (here / "data").mkdir()
    write_video(here / "data" / "a.mp4", pan(range(0, 16, 2)))
    write_images(here / "data" / "b", pan(range(0, 33, 3)))
    (here / "data" / "notes.txt").write_text("Filmed on Monday.\n" * 200)
    skipped = []
    found = [positions(shot.frames.numpy()) for shot in shots_of("data", warn=skipped.append)]
    assert found == [
        pytest.approx(range(0, 16, 2), abs=0.2),
        pytest.approx(range(0, 33, 3), abs=0.2),
    ]
    assert len(skipped) == 1 and "notes.txt" in skipped[0]


def test_a_long_clip_is_sampled_from_all_over_within_the_budget(here, monkeypatch):
    monkeypatch.setattr("slowmo.training.data.steady_shots.EXCERPT_FRAMES", 10)
    write_video(here / "long.mp4", pan(range(120)), Fraction(30000, 1001))
    shots = shots_of("long.mp4", budget=30 * 64 * 96 * 3)
    assert [len(shot.frames) for shot in shots] == [10] * 3
    assert positions([s.frames[0].numpy() for s in shots]) == pytest.approx([15, 55, 95], abs=0.3)


def test_large_frames_are_shrunk_to_540(here):
    write_images(here / "big", pan([0, 4, 8], size=(720, 960)))
    assert shots_of("big")[0].frames.shape == (3, 540, 720, 3)


@pytest.mark.parametrize("loss", ["supervised", "cc"])
def test_training_from_random_weights_learns(array, loss):
    losses = []
    status = slowmo.train(
        array, loss=loss, steps=60, **TINY, report=lambda status: losses.append(status.loss)
    )
    assert losses[-1] < losses[14]
    assert status.scores[-1] > status.scores[0] + 1
    assert sorted(path.name for path in Path().iterdir()) == ["model.safetensors", array]


def test_interrupted_training_continues_exactly(array):
    slowmo.train(array, "whole.safetensors", steps=5, **TINY)
    stopped = slowmo.train(array, steps=5, **TINY, report=interrupt_at(2))
    assert stopped.interrupted and not Path("model.safetensors").exists()
    seen = []
    slowmo.train(array, steps=5, **TINY, report=lambda status: seen.append(status.steps))
    assert seen == [4, 5]
    assert torch.equal(weights("model.safetensors"), weights("whole.safetensors"))


def test_another_runs_progress_is_never_reused(array):
    slowmo.train(array, steps=5, **TINY, report=interrupt_at(1))
    for change in ({"seed": 1}, {"loss": "cc"}, {"model": checkpoint.built_in_model()}):
        with pytest.raises(slowmo.SlowmoError, match="not from a run with this data"):
            slowmo.train(array, steps=5, **TINY, **change)
    np.save(array, pan(range(1, 41, 2)))
    with pytest.raises(slowmo.SlowmoError, match="not from a run with this data"):
        slowmo.train(array, steps=5, **TINY)


def test_a_trained_superslomo_interpolates(cli):
    write_video("in.mp4", pan(range(0, 12, 2)))
    cli("train", "in.mp4", "--arch", "superslomo", *TINY_OPTIONS)
    model = slowmo.Interpolator("model.safetensors")
    assert model.engine.network.architecture == "superslomo"
    assert model.between(*pan([0, 2]))[0].shape == (64, 96, 3)


def test_arrays_need_no_av(array):
    script = "import sys; sys.modules['av'] = None; from slowmo.cli.app import main; main()"
    subprocess.run(
        [sys.executable, "-c", script, "train", ".", *map(str, TINY_OPTIONS)], check=True
    )
    assert checkpoint.load("model.safetensors").architecture == "slowmo"


def test_a_model_is_replaced_only_when_asked_and_never_by_its_own_training(cli, array):
    Path("model.safetensors").write_text("precious")
    assert "--overwrite" in cli("train", array, *TINY_OPTIONS, status=1).stderr
    assert Path("model.safetensors").read_text() == "precious"
    cli("train", array, *TINY_OPTIONS, "--overwrite")
    result = cli("train", array, "--model", "model.safetensors", "--overwrite", status=1)
    assert "would replace" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("pan.npy --crop 100", 2, "multiple of 32"),
        ("pan.npy --minutes 1 --steps 1", 2, "not both"),
        ("pan.npy --minutes 0", 2, "above zero"),
        ("pan.npy --batch 1", 2, "at least 2"),
        ("pan.npy --rate nan", 2, "--rate"),
        ("pan.npy --memory 0", 2, "--memory"),
        ("pan.npy --pause-after 0", 2, "--pause-after"),
        ("pan.npy --pack parts --part-size 0", 2, "--part-size"),
        ("pan.npy --input-fps fast", 2, "--input-fps"),
        ("pan.npy -o pan.mp4", 2, ".safetensors"),
        ("missing.mp4", 1, "does not exist"),
        ("missing.npy", 1, "can't be read"),
        ("floats.npy", 1, "T x H x W x 3"),
        ("still.npy", 1, "too little"),
        ("empty", 1, "holds no videos"),
    ],
)
def test_bad_input_gets_one_sentence(cli, array, arguments, status, message):
    np.save("floats.npy", np.zeros((9, 8, 8, 3)))
    np.save("still.npy", pan([0] * 9))
    Path("empty").mkdir()
    (line,) = cli("train", *arguments.split(), status=status).stderr.splitlines()
    assert message in line
