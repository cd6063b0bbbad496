"""`slowmo adapt`: its losses, its estimate and the command."""

import json
import math
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from clips import pan, positions, write_images, write_video
from hypothesis import assume, given
from hypothesis import strategies as st

import slowmo
from slowmo.model import checkpoint
from slowmo.model.network import Motion, Network
from slowmo.model.ops.compose import Sampling
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.training import search
from slowmo.training.data.crops import Shot, rescaled
from slowmo.training.data.holdout import busiest, hold_out_windows
from slowmo.training.data.matched_shots import common_zoom, read_matched_shots
from slowmo.training.data.sources import open_clips
from slowmo.training.losses import perceptual
from slowmo.training.losses.interpolation import smoothness_loss, warp_error
from slowmo.training.recipes import (
    LOSSES,
    PAPER_RECIPE,
    RECIPES,
    recipes_for,
    sampler_for,
    task_for,
)
from slowmo.training.selection import ValidationScores, Validator, estimate, persistence
from slowmo.training.tasks.adapting import TYPICAL_ERROR
from slowmo.training.tasks.cycle import Terms, between

CPU = torch.device("cpu")
SMALL = (32, 48)
NO_TERMS = dict.fromkeys(vars(Terms()), 0)


class Fade(Network):
    """Blends in place, and leans by `bias` towards the second frame."""

    architecture = "fade"
    sampling = Sampling()

    def __init__(self, bias=0.0):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.tensor(float(bias)))

    def encode(self, view):
        return (view,)

    def match(self, first, second):
        return Motion(first, second)

    def intermediate_flow(self, motion, t, quality="balanced"):
        return IntermediateFlow.pack(t.new_zeros(len(t), 4, 1, 1), t + self.bias)


@pytest.fixture
def clip(here):
    write_video("in.mp4", pan(range(0, 24, 2), size=SMALL))
    return "in.mp4"


def as_chain(frames):
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)[:, None] / 255


def same_weights(path, other=None):
    pairs = zip(*(checkpoint.load(each).parameters() for each in (path, other)), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def task_with(network, frames, **terms):
    recipe = replace(RECIPES[0], terms=Terms(**NO_TERMS | terms))
    return task_for(network, sampler_for([Shot(frames)], 1, CPU), recipe, Fade())


def save(network, path):
    Path(path).write_bytes(checkpoint.to_bytes(network))
    return path


@pytest.mark.parametrize(
    ("term", "bias", "expected"),
    [("cycle", 0, 0), ("cycle", 0.1, 0.04), ("teacher", 0.1, 0.02), ("long_step", 0.2, 0.08)],
)
def test_each_term_measures_the_known_error_on_a_steady_fade(term, bias, expected):
    # Brightness rises 0.2 a frame. The cycle meets the bias twice, and a long step is twice as big.
    frames = (51 * torch.arange(5)).byte().view(5, 1, 1, 1).expand(5, 32, 32, 3)
    task = task_with(Fade(bias), frames, **{term: 1})
    loss = task(task.sample_batch(), torch.zeros(())).item()
    if term != "teacher":  # The logarithm of 1.7 times an even error, above a floor.
        loss = (math.exp(loss / TYPICAL_ERROR) - 0.005) / 1.7
    assert loss == pytest.approx(expected, abs=1.1e-3)


def test_the_detail_term_measures_the_grain_that_is_lost():
    # The teacher shows one frame, and blending two of independent noise leaves 0.71 of it.
    noise = torch.randint(256, (5, 64, 64, 3), generator=torch.manual_seed(0)).byte()
    sampler, losses = sampler_for([Shot(noise)], 1, CPU), []
    for detail in (0, 1):
        recipe = replace(RECIPES[0], terms=Terms(**NO_TERMS | {"long_step": 1, "detail": detail}))
        task = task_for(Fade(), sampler, recipe, Fade(0.5))
        torch.manual_seed(0)
        losses.append(task(task.sample_batch(), torch.zeros(())).item())
    assert losses[1] - losses[0] == pytest.approx(0.99 - 0.5**0.5, abs=0.02)


def test_warp_and_smoothness_are_least_for_the_true_flow():
    pictures = as_chain(pan([4, 0]))[:, 0]
    flow = torch.zeros(2, 2, *pictures.shape[2:])
    flow[0, 0], flow[1, 0] = 4, -4
    assert warp_error(pictures, flow).mean() < 0.1 * warp_error(pictures, 0 * flow).mean()
    assert smoothness_loss(flow).tolist() == [0, 0]
    assert smoothness_loss(flow + torch.arange(flow.shape[3]) / 2).tolist() == [0.5, 0.5]


def test_chains_follow_accelerating_motion():
    chain = as_chain(pan([2 * n**2 for n in range(5)], size=(96, 192)))
    with torch.no_grad():
        made = between(checkpoint.load(), chain, torch.full((1, 1, 1, 1), 0.5)).frames[1:3, 0]
    found = positions((255 * made.clamp(0, 1)).round().byte().permute(0, 2, 3, 1).numpy())
    assert found == pytest.approx([4.5, 12.5], abs=0.25)  # Straight paths give 5 and 13.


def test_runs_skip_repeats_and_end_at_cuts(here):
    write_video("in.mkv", pan(np.repeat(range(0, 18, 3), 2)) + pan(range(0, 15, 3), seed=1))
    with open_clips([Path("in.mkv")], None, pytest.fail) as clips:
        first, second = read_matched_shots(clips, checkpoint.load(), torch.device("cpu"))
    first, second = (rescaled(shot.frames, (64, 96)).numpy() for shot in (first, second))
    assert positions(first) == pytest.approx(range(0, 18, 3), abs=0.2)
    assert positions(second, seed=1) == pytest.approx(range(0, 15, 3), abs=0.2)


def test_frames_are_read_at_the_size_that_the_model_analyses(here):
    np.save("hd.npy", pan([0, 8, 16], size=(720, 1280)))
    with open_clips([Path("hd.npy")], None, pytest.fail) as clips:
        (shot,) = read_matched_shots(clips, checkpoint.load(), torch.device("cpu"))
    assert shot.frames.shape == (3, 360, 640, 3)


@pytest.mark.parametrize(
    ("sizes", "zoom", "read"),
    [
        ([(720, 1280)], 0.5, [(720, 1280)]),
        ([(720, 1280), (90, 122)], 1, [(360, 640), (90, 122)]),
        ([(1440, 2560)], 1, [(720, 1280)]),
    ],
)
def test_frames_keep_their_size_where_one_zoom_serves_them_all(here, sizes, zoom, read):
    for number, size in enumerate(sizes):
        np.save(f"{number}.npy", pan([0, 8, 16], size=size))
    with open_clips(sorted(here.glob("*.npy")), None, pytest.fail) as clips:
        assert common_zoom(checkpoint.load(), clips) == zoom
        shots = read_matched_shots(clips, checkpoint.load(), CPU, zoom=zoom)
    assert [shot.frames.shape[1:3] for shot in shots] == read


@given(
    st.lists(st.integers(3, 40), min_size=1, max_size=6), st.sampled_from([*RECIPES, PAPER_RECIPE])
)
def test_held_out_frames_are_never_answers(lengths, recipe):
    assume(len(lengths) > 1 or lengths[0] >= 6)
    numbered = torch.arange(sum(lengths)).byte().view(-1, 1, 1, 1).expand(-1, 32, 32, 3)
    kept, windows = hold_out_windows([Shot(part) for part in numbered.split(lengths)])
    assert windows and all(len(each) >= 3 and (each.diff(dim=0) == 1).all() for each in windows)
    held = [number for window in windows for number in window[1::2, 0, 0, 0].tolist()]
    assert len(held) == len(set(held))

    answers = set()
    task = task_for(Fade(), sampler_for(kept, 1, CPU), recipe, Fade())
    task._error = lambda _, truth: answers.update((255 * truth[:, 0, 0, 0]).round().tolist()) or 0
    for _ in range(8):
        task(task.sample_batch(), torch.zeros(()))
    assert answers and answers.isdisjoint(held)


def test_a_large_window_is_cropped_to_where_things_move():
    window = torch.zeros(5, 720, 1280, 3, dtype=torch.uint8)
    window[::2, 600:640, 1100:1200] = 1
    crop = busiest(window, 125_000)
    assert 115_000 < crop[0, ..., 0].numel() <= 125_000 and crop.sum() == window.sum()


@pytest.mark.parametrize(("places", "expected"), [([0, 4, 8, 12, 16], 1), ([0, 4, 0, 4, 0], -1)])
def test_persistence_tells_steady_motion_from_jitter(places, expected):
    window = torch.from_numpy(np.stack(pan(places)))
    assert persistence([window], 1) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("long_step", "cycle", "steady", "gain"),
    [
        (1, 0.6, 1, 0.6),
        (0.4, -1.2, 1, -0.3),
        (0.4, -1.2, -0.1, 0.3),
        (-1, 9, 1, -0.75),
        (0.2, 9, 1, 0.3),
    ],
)
def test_the_cycle_counts_only_where_it_can_be_believed(long_step, cycle, steady, gain):
    before, after = ValidationScores(30, 30, 1), ValidationScores(30 + long_step, 30 + cycle, 1)
    assert estimate(before, after, steady).gain == pytest.approx(gain)


def test_a_gain_from_blur_is_refused():
    # Between frames of independent noise, a blend scores far better than a copy.
    noise = torch.randint(256, (9, 32, 32, 3), generator=torch.manual_seed(0)).byte()
    validator = Validator([noise], Fade(0.5), "cpu")
    scores = validator.score(Fade(0.5)), validator.score(Fade())
    found = estimate(*scores, persistence=0)
    assert found.gain > 0.5 and found.blurs and not found.beats(0)


def waves(times):
    """Crossing waves: nothing in the picture simply moves."""
    y, x = np.mgrid[:64, :64]
    heights = (
        np.sin((x - 6 * t) / 4) + np.sin((x + y + 8 * t) / 6) + np.sin(y / 3 - t) for t in times
    )
    return [(127 + 127 * np.sin(0.5 * h[..., None] + [0, 1.5, 3])).astype("uint8") for h in heights]


def test_adapting_improves_hidden_frames_at_each_quality(cli):
    write_images("low", waves(np.arange(15) / 2))
    told = cli("adapt", "low", "--steps", 50).stderr
    assert "Use the adapted model" in told and "--model low_adapted.safetensors" in told
    with safetensors.safe_open("low_adapted.safetensors", "pt") as stored:
        chosen = json.loads(stored.metadata()["adaptation"])
    assert (chosen["loss"], chosen["rounds"]) == ("cc+ps+long-step", [["matching", 50]])
    write_images("full", waves(np.arange(17) / 8))
    (result,) = slowmo.bench(
        "full", factor=4, model="low_adapted.safetensors", quality=["balanced", "best"], baseline=[]
    )
    scores = [track.column("psnr").mean() for track in result.clips[0].tracks.values()]
    assert scores[2] > scores[0] + 0.5 and scores[3] > scores[1] + 0.5


def test_a_bad_teacher_of_another_architecture_leaves_the_model_as_it_was(cli, clip, monkeypatch):
    hasty = replace(PAPER_RECIPE, learning_rate=0.02)
    monkeypatch.setattr("slowmo.training.recipes.PAPER_RECIPE", hasty)
    torch.manual_seed(0)
    teacher = save(checkpoint.build("rife"), "rife.safetensors")
    told = cli("adapt", clip, "--teacher", teacher, "--loss", "ps", "--steps", 4).stderr
    assert "Nothing helped" in told
    assert same_weights("in_adapted.safetensors")


def test_a_cycle_that_only_learns_to_cancel_its_errors_is_not_believed(here):
    # These waves are too fast to follow: training raises the cycle's score and lowers the true one.
    write_images("low", waves(range(15)))
    result = slowmo.adapt("low", steps=15)
    assert result.after == result.before and same_weights(result.output)


def test_ctrl_c_keeps_the_best_so_far(here):
    write_images("low", waves(np.arange(15) / 2))

    def interrupt(status):
        if status.steps == 10:
            signal.raise_signal(signal.SIGINT)

    result = slowmo.adapt("low", steps=60, report=interrupt)
    assert (result.interrupted, result.steps) == (True, 11)
    assert result.after > result.before and not same_weights(result.output)


def test_a_network_without_pair_flows_adapts(cli, clip):
    torch.manual_seed(0)
    cli("adapt", clip, "--model", save(checkpoint.build("rife"), "rife.safetensors"), "--steps", 2)
    assert checkpoint.load("in_adapted.safetensors").architecture == "rife"


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_is_an_option_and_reaches_the_flow_network(cli, loss):
    assert "does not exist" in cli("adapt", "missing.mp4", "--loss", loss, status=1).stderr
    shots = [Shot(torch.from_numpy(np.stack(pan(range(0, 15, 3), size=SMALL))))]
    task = task_for(checkpoint.load(), sampler_for(shots, 1, CPU), recipes_for(loss)[0], Fade())
    task.train()
    task(task.sample_batch(), torch.zeros(())).backward()
    assert all(weight.grad.any() for weight in task.network.encoder.parameters())


def test_perceptual_loss_reads_vgg_weights_by_their_published_names(cli, clip, here, monkeypatch):
    # A fake that passes red through, so that the answer is known.
    widths = {0: 64, 2: 64, 5: 128, 7: 128, 10: 256, 12: 256, 14: 256, 17: 512, 19: 512, 21: 512}
    tensors, inputs = {"head.fc.bias": torch.zeros(1000)}, 3
    for index, width in widths.items():
        tensors[f"features.{index}.weight"] = torch.zeros(width, inputs, 3, 3)
        tensors[f"features.{index}.weight"][0, 0, 1, 1] = -1 if index == 21 else 1
        tensors[f"features.{index}.bias"], inputs = torch.zeros(width), width
    monkeypatch.setenv("TORCH_HOME", str(here))
    path = perceptual.weights_file()
    path.parent.mkdir(parents=True)
    safetensors.torch.save_file(tensors, path)
    white = torch.ones(1, 3, 8, 8)
    assert perceptual.load_perceptual()(white, white - 0.229).item() == pytest.approx(1 / 512)
    assert "1 steps of" in cli("adapt", clip, "--perceptual", "--steps", 1).stderr

    path.unlink()
    monkeypatch.setattr(perceptual, "ADDRESS", (here / clip).as_uri())
    assert "Can't download" in cli("adapt", clip, "--perceptual", "--overwrite", status=1).stderr
    assert not path.exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("in.mp4 --loss cc --teacher t.pkl", 2, "no use for --teacher"),
        ("in.mp4 --loss ps --perceptual", 2, "no use for --perceptual"),
        ("in.mp4 --steps 0", 2, "above zero"),
        ("-", 2, "-o"),
        ("in.mp4 --teacher missing.pkl", 1, "Can't read the model"),
        ("in.mp4 -o taken.safetensors", 1, "--overwrite"),
        ("short.mp4", 1, "at least 6 frames"),
    ],
)
def test_bad_input_gets_one_sentence(cli, clip, arguments, status, message):
    write_video("short.mp4", pan(range(4), size=SMALL))
    Path("taken.safetensors").touch()
    (line,) = cli("adapt", *arguments.split(), status=status).stderr.splitlines()
    assert message in line


@pytest.fixture
def short_trials(monkeypatch):
    monkeypatch.setattr(search, "FEWEST_STEPS", 10)
    monkeypatch.setattr(search, "TRIAL_STEPS", 2)


def test_trials_find_the_scale_of_fine_detail_and_the_model_keeps_it(cli, short_trials):
    # Narrow bands slide against each other, in a frame that is usually seen at half size.
    shifts, size = np.arange(17), (640, 720)
    upper = (np.arange(size[0]) // 12 % 2).astype(bool)[:, None, None]
    frames = np.where(upper, pan(shifts, size=size), pan(16 - shifts, seed=1, size=size))
    write_images("all", frames[:5])
    np.save("low.npy", frames[::2])
    assert "at 2x the scale, so" in cli("adapt", "low.npy", "--steps", 10).stderr
    assert checkpoint.load(Path("low_adapted.safetensors")).view_scale == 2
    (result,) = slowmo.bench("all", model="low_adapted.safetensors", baseline=[])
    before, after = map(result.score, result.methods)
    assert after.psnr > before.psnr + 1


def test_it_stops_after_its_trials_when_nothing_is_to_be_had(here, short_trials):
    write_images("low", pan(range(0, 40, 4), size=(64, 96)))
    result = slowmo.adapt("low", steps=1000)
    assert result.stopped_early and result.steps == 2 * len(RECIPES)
    assert not result.helped and same_weights(result.output)
