"""The network's parts against known answers, and the shipped weights on known motion."""

import imageio.v3 as iio
import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

import slowmo
from slowmo.metrics import psnr
from slowmo.model import checkpoint, kernels
from slowmo.model.engine import QUALITIES, Engine
from slowmo.model.nested import map_tensors
from slowmo.model.network import Motion, Neighbour
from slowmo.model.ops.compose import Sampling
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.planes import SampleRange, as_sources, compose_planes
from slowmo.model.ops.warp import splat
from slowmo.model.slowmonet.blocks import best_matches, correlate
from slowmo.render.parallel import in_parallel


def texture(height, width, seed=0):
    """3 x height x width, with detail at several scales."""
    torch.manual_seed(seed)
    octaves = [
        F.interpolate(torch.rand(1, 3, height // n, width // n), (height, width), mode="bicubic")
        for n in (4, 12, 32)
    ]
    return (sum(octaves)[0] / 3).clamp(0, 1)


def as_array(picture):
    return (picture * 255).round().byte().permute(1, 2, 0).numpy()


def test_correlation_lists_offsets_row_by_row():
    torch.manual_seed(0)
    first, second = torch.randn(2, 1, 8, 9, 21)
    scores = correlate(first, second, 2).view(5, 5, 9, 21)
    assert scores[1, 4, 3, 15].isclose(first[0, :, 3, 15] @ second[0, :, 2, 17], atol=1e-5)
    assert scores[0, 2, 0, 0] == 0


@pytest.mark.parametrize("x, y", [(0, 0), (12, -12), (-11, 3)])
def test_the_wide_search_finds_a_shift(x, y):
    torch.manual_seed(0)
    features = F.normalize(torch.randn(2, 32, 37, 43), dim=1)
    flow, score = best_matches(features, features.roll((y, x), (2, 3)))
    assert flow[..., 12:-12, 12:-12].permute(0, 2, 3, 1).eq(torch.tensor([x, y])).all()
    assert score[..., 12:-12, 12:-12].min() > 0.999


def test_a_splat_shares_a_value_among_four_pixels_and_drops_what_leaves():
    values, flow = torch.zeros(1, 1, 3, 4), torch.zeros(1, 2, 3, 4)
    values[0, 0, 0, :2] = 8
    flow[0, :, 0, 0], flow[0, :, 0, 1] = torch.tensor([1.25, 1.5]), torch.tensor([-50.0, 0])
    assert splat(values, flow)[0, 0].tolist() == [[0, 0, 0, 0], [0, 3, 1, 0], [0, 3, 1, 0]]


@pytest.mark.parametrize("quality", QUALITIES)
@pytest.mark.parametrize("height, width", [(96, 160), (270, 480)])
def test_a_pan_of_a_tenth_of_the_width_lands_where_it_should(quality, height, width):
    step = width // 40
    scene = as_array(texture(height, width + 4 * step))
    frames = [scene[:, n * step :][:, :width] for n in range(5)]
    made = slowmo.Interpolator(quality=quality).between(frames[0], frames[4], [0.25, 0.5, 0.75])
    assert min(map(psnr, made, frames[1:4], strict=True)) > 34


def thrown_ball(radius):
    """The scene, the ball's place in three frames, and the true and the made middle frame."""
    scene = as_array(texture(270, 480))
    y, x = np.mgrid[:270, :480]
    balls = [np.hypot(x - centre, y - 130) < radius for centre in (200, 238, 276)]
    frames = [np.where(ball[..., None], np.uint8([250, 240, 30]), scene) for ball in balls]
    (made,) = slowmo.Interpolator().between(frames[0], frames[2])
    return scene.astype(int), balls, frames[1].astype(int), made.astype(int)


def test_a_ball_that_crosses_four_times_its_size_is_found():
    _, balls, true, made = thrown_ball(10)
    error = np.abs(made - true).max(2)
    assert np.mean(error[balls[1]] < 20) > 0.8
    assert error[balls[0] | balls[2]].mean() < 8


def test_a_ball_that_crosses_five_times_its_size_is_mostly_drawn():
    scene, balls, true, made = thrown_ball(7)
    assert np.abs(made - true)[balls[1]].sum() < 0.3 * np.abs(scene - true).sum()


def test_still_edges_beside_motion_stay_exactly_as_they_are():
    scene = as_array(texture(96, 200))
    frames = [scene[:, shift:][:, :192].copy() for shift in (0, 5)]
    for frame in frames:
        frame[:, :96] = np.where(np.arange(96) // 12 % 2, 235, 16)[:, None]
        frame[40:50, :96] = 128
    (made,) = slowmo.Interpolator().between(*frames, [0.25])
    assert np.array_equal(made[:, :72], frames[0][:, :72])


def test_paths_curve_with_steady_acceleration():
    scene, engine = texture(96, 240), Engine(device="cpu")
    frames = [scene[:, :, 4 * n + n * n :][:, :, :160] for n in range(7)]
    encoded = [engine.prepare(list(frame), frame) for frame in frames[::2]]
    before, pair, after = map(engine.match, encoded, encoded[1:], strict=False)
    straight, curved = (
        psnr(torch.stack(next(engine.render(plan, [0.5])), 2), frames[3].permute(1, 2, 0), 1)
        for plan in (engine.plan(pair), engine.plan(pair, before, after))
    )
    assert curved > straight + 3


def test_the_shipped_model_is_small_and_survives_a_round_trip(tmp_path):
    assert checkpoint.built_in_model().stat().st_size < 8e6
    network = checkpoint.load()
    (tmp_path / "copy").write_bytes(checkpoint.to_bytes(network))
    copy = checkpoint.load(tmp_path / "copy")
    assert all(map(torch.equal, network.parameters(), copy.parameters(), strict=True))


def test_a_model_file_carries_its_own_shapes(tmp_path):
    network = checkpoint.build("slowmo", refiner=(16, 1, 24, 1))
    (tmp_path / "narrow").write_bytes(checkpoint.to_bytes(network))
    assert checkpoint.load(tmp_path / "narrow").settings == network.settings


def test_every_tensor_of_the_shipped_version_2_file_is_loaded():
    with safetensors.safe_open(checkpoint.built_in_model(), "pt") as file:
        assert file.metadata()["format_version"] == "2"
    stored = safetensors.torch.load_file(checkpoint.built_in_model())
    loaded = checkpoint.load().state_dict()
    assert loaded.keys() == stored.keys()
    assert all(torch.equal(loaded[name], stored[name].float()) for name in stored)


def test_a_version_1_file_opens_with_all_its_weights_and_fades_nothing(tmp_path):
    rows = {"refiner.head": 36, "polisher.head": 208}
    stored = {
        name: weight[: rows.get(name.rpartition(".")[0])].contiguous()
        for name, weight in checkpoint.load().state_dict().items()
    }
    notes = {"format_version": "1", "architecture": "slowmo", "settings": "{}"}
    safetensors.torch.save_file(stored, tmp_path / "old", notes)
    network = checkpoint.load(tmp_path / "old")
    assert all(torch.equal(w[: len(stored[n])], stored[n]) for n, w in network.state_dict().items())
    motion = network.match_halves(torch.stack([texture(64, 64, seed) for seed in (0, 1)]))
    for quality in QUALITIES:
        assert not network.intermediate_flow(
            motion, torch.full((1, 1, 1, 1), 0.5), quality
        ).fade.any()


def test_a_value_that_is_not_a_number_spoils_only_its_surroundings():
    scene = texture(64, 100).permute(1, 2, 0).numpy()
    first, second = scene[:, :96].copy(), scene[:, 3:99].copy()
    (clean,) = slowmo.Interpolator().between(first, second)
    first[8, 40], second[8, 60] = np.nan, np.inf
    (made,) = slowmo.Interpolator().between(first, second)
    assert np.isfinite(made).all()
    assert np.abs(made - clean)[24:].mean() < 0.002


@pytest.mark.parametrize(
    "content, cause",
    [
        (checkpoint.built_in_model().read_bytes()[:100_000], "damaged"),
        (safetensors.torch.save({"x": torch.zeros(1)}), "not a slowmo model"),
        (safetensors.torch.save({"x": torch.zeros(1)}, {"format_version": "3"}), "newer slowmo"),
        (None, "No such file"),
    ],
    ids=["cut", "other", "newer", "missing"],
)
def test_a_bad_model_file_is_refused_with_its_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "model").write_bytes(content)
    with pytest.raises(slowmo.SlowmoError, match=cause):
        checkpoint.load(tmp_path / "model")


@pytest.mark.parametrize("has_checksum", [False, True])
def test_a_model_with_its_second_half_zeroed_is_refused(tmp_path, has_checksum):
    path, network = tmp_path / "model", checkpoint.load()
    notes = {"format_version": "2", "architecture": "slowmo", "settings": "{}"}
    content = checkpoint.to_bytes(network)
    if not has_checksum:
        content = safetensors.torch.save(safetensors.torch.load(content), notes)
    path.write_bytes(content)
    assert all(
        map(torch.equal, checkpoint.load(path).parameters(), network.parameters(), strict=True)
    )
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(slowmo.SlowmoError, match="is damaged: copy"):
        checkpoint.load(path)


def test_the_checksum_finds_one_changed_bit(tmp_path):
    content = bytearray(checkpoint.to_bytes(checkpoint.load()))
    content[-1000] ^= 1
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(slowmo.SlowmoError, match="is damaged: copy"):
        checkpoint.load(tmp_path / "model")


def test_tensors_are_found_inside_tuples_and_dataclasses():
    one = torch.ones(1)
    changed = map_tensors([Neighbour(one, one), Motion((one,), ()), None, 3], lambda _: "seen")
    assert changed == [Neighbour("seen", "seen"), Motion(("seen",), ()), None, 3]


def test_parallel_work_keeps_its_order_reads_little_ahead_and_raises():
    items = iter([4, 2, 1, 0, 8, 8, 8, 8, 8])
    results = in_parallel(lambda n: 4 // n, items, 2)
    assert [next(results) for _ in range(3)] == [1, 2, 4]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert len(list(items)) == 3


def test_frames_are_the_same_on_any_number_of_threads(tmp_path):
    scene = as_array(texture(256, 440))
    iio.imwrite(tmp_path / "in.tif", [scene[:, 5 * n :][:, :400] for n in range(5)])
    usual = torch.get_num_threads()
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            slowmo.interpolate(tmp_path / "in.tif", tmp_path / f"{threads}.y4m", factor=3)
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(usual)
    assert (tmp_path / "1.y4m").read_bytes() == (tmp_path / "2.y4m").read_bytes()


@pytest.mark.parametrize(("rgb", "beyond"), [(True, [255, 0, 51]), (False, [128] * 3)])
def test_a_colour_beyond_the_edge_is_only_for_rgb_planes(rgb, beyond):
    planes = as_sources(torch.full((3, 4, 4), 128, dtype=torch.uint8), Sampling())
    flow_t = IntermediateFlow(torch.tensor([9.0, 0, 9, 0, 0.5]).view(1, 5, 1, 1))
    made = compose_planes(
        planes, planes, flow_t, Sampling(outside=(1, 0, 0.2)), SampleRange(rgb=rgb)
    )
    assert [plane[0, 0] for plane in made] == beyond


def test_kernels_are_not_compiled_until_the_work_would_repay_it(monkeypatch):
    monkeypatch.setitem(kernels.PIXELS_THAT_REPAY_COMPILING, "cpu", 100e6)  # As on CUDA.
    monkeypatch.setattr(kernels.backend("cpu"), "is_cached", lambda: False, raising=False)
    engine, frame, use_kernels = Engine(), torch.zeros(3, 320, 320), []
    engine.network.encoder.register_forward_hook(lambda *_: use_kernels.append(kernels.active()))
    for pixels in (60e6, 60e6):
        engine.expect(pixels)
        engine.prepare(list(frame), frame)
    assert use_kernels == [False, True]
