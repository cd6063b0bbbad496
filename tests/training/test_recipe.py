"""What `slowmo train` learns from, how that is packed, and which weights it keeps."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import pan, positions, scenery, write_video
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import slowmo
from slowmo.model import checkpoint
from slowmo.model.ops.spline import spline_warp
from slowmo.model.ops.warp import resize
from slowmo.training.blending import choose_blend
from slowmo.training.data import scenes
from slowmo.training.data.crops import CropSampler, Shot, as_pictures
from slowmo.training.data.footage import read_footage
from slowmo.training.data.labels import UNKNOWN, FlowLabels
from slowmo.training.data.packs import read_packed
from slowmo.training.data.scene_motion import Sampler, jointed, random_moves
from slowmo.training.data.teacher import chained, chained_labels
from slowmo.training.losses.labelled import labelled_flow_loss, motion_weights
from slowmo.training.tasks.supervised import CHAIN_PAIRS, Mix, Supervised
from slowmo.training.tasks.task import seeded

CPU = torch.device("cpu")
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
TINY = {"batch": 2, "crop": 32}


def as_shot(pictures):
    return torch.from_numpy(np.stack(pictures))


def textures(count):
    pictures = as_shot([scenery(70 * n, size=(64, 64)) for n in range(scenes.TEXTURES)])
    return pictures.permute(0, 3, 1, 2).expand(count, -1, -1, -1, -1)


def weights(network):
    return torch.cat([each.flatten() for each in network.parameters()])


@pytest.fixture
def clips(here):
    """Thirteen pans, each of which starts at 10 times its number."""
    (here / "clips").mkdir()
    for number in range(13):
        np.save(f"clips/{number:02}.npy", pan(range(10 * number, 10 * number + 10, 2)))
    return Path("clips")


@pytest.mark.parametrize("kind", ["generated", "thin", "pasted"])
def test_scene_flows_reproduce_their_frames(kind):
    with seeded(0, CPU):
        t, surfaces = 0.2 + 0.6 * torch.rand(24, 1, 1, 1), textures(24)
        pasted = kind == "pasted"
        made = (
            scenes.paste(surfaces[:, 2:], surfaces, t) if pasted else scenes.generate(surfaces, t)
        )
    first, middle, second = made.frames.unbind(1)
    ends = ((first, second), (second, first), (middle, first), (middle, second))
    for index, (here, there) in enumerate(ends):
        flow, tolerance, thin = (each[:, index] for each in made.labels)
        where = resize((thin if kind == "thin" else tolerance == 0).float(), (64, 64)) > 0.99
        assert where.all() == (kind == "generated")
        # A median, because what is hidden in the other frame has no match.
        errors = {
            scale: (spline_warp(there, scale * flow) - here).abs().masked_select(where).median()
            for scale in (0, 0.8, 1, 1.2)
        }
        assert errors[1] == min(errors.values())
        assert errors[1] < 0.4 * errors[0]


@given(st.integers(0, 1000), st.floats(-0.5, 0.5))
def test_a_limbs_motion_inverts_exactly_and_its_joint_holds(seed, time):
    with seeded(seed, CPU):
        sampler = Sampler(1, CPU)
        body = random_moves(sampler, *sampler.uniform(-40, 40, 2, 2), sampler.uniform(0, 80))
        reach = sampler.uniform(5, 60)
        limb = jointed(sampler, body, reach, bend=1)
        x, y = sampler.uniform(-64, 64, 2)
    for moves in (body, limb):
        back = moves.to_screen(*moves.to_layer(x, y, time), time)
        torch.testing.assert_close(back, (x, y), atol=1e-3, rtol=0)
    for end in (-0.5, 0.5):
        joint = body.to_screen(reach, 0 * reach, end)
        torch.testing.assert_close(limb.to_screen(0 * x, 0 * x, end), joint, atol=4, rtol=0)


def test_a_chain_reads_each_link_where_the_last_one_ended():
    first, second = torch.zeros(2, 1, 3, 8, 8)
    first[:, 0] = 3
    second[:, 1:, :, 5] = 1
    path = chained([first, second])[0, :, 0]
    assert path[:, 2].tolist() == pytest.approx([3, 1, 1], abs=1e-5)
    assert path[:, 5].tolist() == pytest.approx([3, 0, 0], abs=1e-5)


def test_the_teacher_follows_an_uneven_pan_and_trusts_nothing_that_it_cant_match():
    steady = as_pictures(as_shot(pan([0, 2, 6, 12, 20], size=(64, 96))))
    cut = torch.cat([steady[:3], as_pictures(as_shot(pan([12, 20], seed=1, size=(64, 96))))])
    flows, tolerance, _ = chained_labels(checkpoint.load(), torch.stack([steady, cut]))
    trusted = (tolerance < UNKNOWN)[:, :, 0]
    for flow, known, pixels in zip(flows[0], trusted[0], (-20, 20, 6, -14), strict=True):
        assert known.float().mean() > 0.6
        assert (2 * flow[0][known] - pixels).abs().quantile(0.95) < 1.5
    assert trusted[1, 2].float().mean() > 0.6 and trusted[1, [0, 1, 3]].float().mean() < 0.1


def test_an_untrained_teacher_labels_almost_nothing_that_moves():
    frames = as_pictures(as_shot(pan([0, 4, 8])))[None]
    assert (
        chained_labels(checkpoint.build("slowmo"), frames).tolerance < UNKNOWN
    ).float().mean() < 0.02


def test_a_flow_is_corrected_only_outside_the_labels_tolerance():
    tolerance = torch.tensor([0, 1.5, 3, UNKNOWN]).expand(1, 1, 4, 4)
    flow = torch.tensor([1.0, 0]).view(1, 2, 1, 1).repeat(1, 1, 4, 4).requires_grad_()
    labelled_flow_loss(flow, FlowLabels(0 * flow.detach(), tolerance, tolerance), 8).backward()
    assert flow.grad[0, 0, 0].sign().tolist() == [1, 1, 0, 0]


def test_a_thin_thing_is_widened_with_its_own_flow():
    thin = torch.zeros(1, 1, 16, 16)
    thin[..., 8] = 1
    wide = FlowLabels((1 + 8 * thin).repeat(1, 2, 1, 1), 0 * thin, thin).widened()
    assert wide.flows[0, 0, 8].tolist() == pytest.approx([1] * 5 + [9] * 7 + [1] * 4)


def test_what_moves_weighs_more():
    first, second = torch.zeros(2, 2, 3, 64, 64)
    truth = first.clone()
    truth[0, :, 8:16, 8:16] = 1
    moving, still = motion_weights(first, truth, second, torch.full((2, 1, 1, 1), 0.5))[:, 0]
    assert moving[12, 12] / moving[50, 50] == pytest.approx(5)
    assert moving.mean() == pytest.approx(1) and (still == 1).all()


@given(st.integers(2, 200), st.integers(3, 40), st.booleans())
def test_a_batch_is_as_large_as_asked(size, longest, teaches):
    mix = Mix.of(size, longest, teaches)
    assert min(mix) >= 0 and sum(mix[:-1]) + CHAIN_PAIRS * mix.chains == size


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.names.add(operation.overloadpacket.__name__)
        return operation(*arguments, **options or {})


def test_a_step_never_waits_for_the_host_or_copies_from_it():
    """Either would break the CUDA graph that holds the step."""
    sampler = CropSampler([Shot(as_shot(pan(range(12))))], 32, CPU)
    task = Supervised(checkpoint.load(), sampler, sampler, 12).train()
    progress = torch.zeros(())
    assert min(task.mix) > 0
    with Operations() as seen:
        loss = task(task.sample_batch(), progress)
    assert loss.isfinite() and "grid_sampler_2d" in seen.names
    assert not seen.names & {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}


def test_whole_clips_are_held_out_when_there_are_enough(clips):
    kept, held = read_footage([clips], 1, None, pytest.fail)
    starts = [positions([shot.frames[0].numpy() for shot in part]) for part in (kept, held)]
    assert starts == [
        pytest.approx([*range(0, 110, 10), 120], abs=0.2),
        [pytest.approx(110, abs=0.2)],
    ]


def test_packed_footage_is_the_same_footage_in_parts_under_the_size(cli, clips):
    cli("train", clips, "--pack", "packed", "--part-size", 0.02)
    parts = list(Path("packed").iterdir())
    assert len(parts) > 1 and max(part.stat().st_size for part in parts) <= 20_000
    read = read_footage([clips], 1, None, pytest.fail)
    for unpacked, original in zip(read_packed([Path("packed")]), read, strict=True):
        for ours, theirs in zip(unpacked, original, strict=True):
            assert ours.weight == pytest.approx(theirs.weight)
            assert (ours.frames.float() - theirs.frames).abs().mean() < 3

    assert "in use" in cli("train", clips, "--pack", "packed", status=1).stderr
    assert "mixed" in cli("train", clips, "packed", status=2).stderr
    refusal = cli("train", clips, "--pack", "small", "--part-size", 0.001, status=2).stderr
    cli("train", clips, "--pack", "small", "--part-size", re.search(r"of ([\d.]+)", refusal)[1])
    content = bytearray(parts[0].read_bytes())
    content[500] ^= 1
    for harm in (lambda: parts[0].write_bytes(content), parts[0].unlink):
        harm()
        assert f"{parts[0]} is missing or damaged" in cli("train", "packed", status=1).stderr


def test_packed_footage_needs_no_av(cli):
    write_video("long.mp4", pan(range(130), size=(32, 48)))
    cli("train", "long.mp4", "--pack", "packed")
    assert sum(len(shot.frames) for part in read_packed([Path("packed")]) for shot in part) == 130
    script = "import sys; sys.modules['av'] = None; from slowmo.cli.app import main; main()"
    options = "--steps=1", "--batch=2", "--crop=32"
    subprocess.run([sys.executable, "-c", script, "train", "packed", *options], check=True)
    assert checkpoint.load("model.safetensors").architecture == "slowmo"


def test_a_run_in_pieces_equals_an_unbroken_one(cli, clips):
    options = clips, "--steps=3", "--batch=12", "--crop=32"
    cli("train", *options, "-o", "whole.safetensors")
    assert "after 2 steps" in cli("train", *options, "--pause-after=1e-9", status=130).stderr
    cli("train", *options, "--pause-after=1e-9")
    whole, pieces = (weights(checkpoint.load(f"{name}.safetensors")) for name in ("whole", "model"))
    assert torch.equal(whole, pieces)


@pytest.mark.parametrize("improved", [False, True])
def test_the_better_end_of_a_run_is_kept(improved):
    good, noisy = checkpoint.load(), checkpoint.load()
    with seeded(0, CPU):
        for weight in noisy.parameters():
            weight.data += 0.04 * torch.randn_like(weight)
    expected = weights(good)
    start, network = (noisy, good) if improved else (good, noisy)
    blends = choose_blend(network, start, [Shot(as_shot(pan(range(0, 25, 5))))])
    assert blends[0].share == improved and blends[0].psnr > blends[-1].psnr + 1
    torch.testing.assert_close(weights(network), expected)


def test_a_run_that_does_harm_leaves_the_model_as_it_was_and_says_so(cli, clips):
    options = "--model", checkpoint.built_in_model(), "--batch=2", "--crop=32"
    assert "unchanged" in cli("train", clips, *options, "--steps=3", "--rate=0.5").stderr
    assert torch.equal(weights(checkpoint.load("model.safetensors")), weights(checkpoint.load()))


def test_training_for_balanced_leaves_the_polisher(clips):
    with seeded(0, CPU):
        start = checkpoint.build("slowmo").half().float()
    slowmo.train(clips, steps=2, quality="balanced", **TINY)
    trained = checkpoint.load("model.safetensors")
    assert torch.equal(weights(trained.polisher), weights(start.polisher))
    assert not torch.equal(weights(trained.refiner), weights(start.refiner))


@pytest.mark.cuda
def test_the_whole_recipe_learns_on_the_gpu(clips, caplog):
    status = slowmo.train(clips, steps=100, batch=12, crop=64, device="cuda")
    assert status.scores[-1] > status.scores[0] + 1 and not caplog.messages


def test_a_model_is_scored_beside_the_built_in_one(here):
    Path("sport").mkdir()
    write_video("sport/pan.mp4", pan(range(0, 15, 3)))
    Path("blank.safetensors").write_bytes(checkpoint.to_bytes(checkpoint.build("slowmo")))
    command = [sys.executable, BENCHMARKS / "score_model.py", "blank.safetensors", "."]
    table = subprocess.check_output([*command, "--sets", "sport"], text=True)
    before, after, change = map(float, re.search(r"\| psnr \| (.*) \|", table)[1].split("|"))
    assert change == pytest.approx(after - before, abs=0.002) and change < -3
