"""The CUDA path against the CPU's. These need a GPU, but not av."""

import numpy as np
import pytest
import rendered
import torch
import torch.nn.functional as F

from slowmo.metrics import depth_errors
from slowmo.model import checkpoint, kernels
from slowmo.model.engine import INFERENCE, Engine
from slowmo.model.executor import fastest_mode
from slowmo.model.geometry.depth import Geometry
from slowmo.model.ops.planes import SampleRange
from slowmo.render.parallel import in_parallel
from slowmo.training.data.crops import Shot
from slowmo.training.depth.joint import LEARNING_RATE, PAPER, Joint
from slowmo.training.depth.parallax import baselines
from slowmo.training.fallback import TRAINING
from slowmo.training.step import fastest_training_mode
from slowmo.training.trainer import TrainingSchedule, run_training

pytestmark = pytest.mark.cuda


def pan(width, height, step, count, peak):
    noise = torch.rand(
        1, 3, height // 4, (width + step * count) // 4, generator=torch.manual_seed(0)
    )
    scene = F.interpolate(noise, scale_factor=4, mode="bicubic")[0].clamp(0, 1)
    dtype = torch.uint8 if peak == 255 else torch.uint16
    return [(scene[:, :, step * n :][:, :, :width] * peak).round().to(dtype) for n in range(count)]


def halfway_frames(engine, frames, peak):
    size = engine.view_size(*frames[0].shape[1:])
    views = [F.interpolate(frame[None].float() / peak, size, mode="area")[0] for frame in frames]
    encoded = [
        engine.prepare(list(f), v, SampleRange(peak)) for f, v in zip(frames, views, strict=True)
    ]
    pairs = [None, *map(engine.match, encoded, encoded[1:], strict=False), None]
    plans = map(engine.plan, pairs[1:-1], pairs, pairs[2:], strict=False)
    made = [next(engine.render(plan, [0.5])) for plan in plans]
    return np.array([[plane.numpy() for plane in planes] for planes in made], float)


@pytest.mark.parametrize("quality", ["balanced", "best"])
@pytest.mark.parametrize("precision", ["fp32", "half"])
@pytest.mark.parametrize("peak", [255, 1023])
def test_cuda_graphs_give_the_frames_of_the_cpu(quality, precision, peak):
    frames = pan(256, 144, 6, 10, peak)
    expected = halfway_frames(Engine(None, quality, "cpu"), frames, peak)
    made = halfway_frames(Engine(None, quality, "cuda", precision), frames, peak)
    assert np.abs(made - expected).mean((1, 2, 3)).max() < 0.15 * peak / 255


@pytest.mark.parametrize("quality", ["balanced", "best"])
@pytest.mark.parametrize("use_kernels", [False, True])
def test_threads_with_their_own_graphs_give_the_frames_of_the_cpu(
    quality, use_kernels, monkeypatch
):
    monkeypatch.setattr(kernels.backend("cuda"), "is_cached", lambda: False)
    frames = pan(512, 256, 6, 5, 255)
    expected = halfway_frames(Engine(None, quality, "cpu"), frames, 255)
    engine = Engine(None, quality, "cuda")
    engine.expect(np.inf if use_kernels else 1)
    for made in in_parallel(lambda _: halfway_frames(engine, frames, 255), range(12), 4):
        assert np.abs(made - expected).mean((1, 2, 3)).max() < 0.15


@pytest.mark.parametrize(
    ("test", "fastest"), [(INFERENCE, fastest_mode), (TRAINING, fastest_training_mode)]
)
def test_every_acceleration_passes_its_check(test, fastest):
    wanted = fastest(torch.device("cuda"))
    mode, verdicts = test.examine(wanted, afresh=True)
    assert mode == wanted, verdicts


def test_half_precision_is_right_far_from_the_origin():
    frames = pan(4096, 200, 4, 3, 255)
    made = halfway_frames(Engine(device="cuda", precision="half"), frames[::2], 255)[0]
    assert np.abs(made - frames[1].numpy())[:, :, 2048:-16].mean() < 1


def test_motion_carries_on_past_the_second_frame():
    frames = pan(256, 144, 4, 4, 255)
    engine = Engine(device="cuda")
    first, second = (engine.prepare(list(f), f / 255) for f in frames[:3:2])
    made = torch.stack(next(engine.render(engine.match(first, second), [1.5])))
    error, held = ((f.float() - frames[3])[:, :, 16:-16].abs().mean() for f in (made, frames[2]))
    assert error < held / 10


def test_depth_is_learned_on_the_gpu():
    scene, network = rendered.render("corridor", 8, (96, 160)), checkpoint.load().cuda()
    pairs = baselines(network, [Shot(torch.from_numpy(scene.frames))])
    geometry = Geometry((96, 160), 160 / 96).cuda()
    run_training(
        Joint(network, geometry, pairs, PAPER, PAPER), TrainingSchedule(None, 100, LEARNING_RATE)
    )
    with torch.no_grad():
        depth = 1 / geometry.depth(pairs[0].small)[0, 0].cpu().numpy()
    assert depth_errors(depth, scene.depth[0])["abs_rel"] < 0.15
