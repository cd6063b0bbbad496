"""Each compiled kernel against the torch function that defines it, and that against answers."""

import inspect
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from slowmo.device import CPU, Mode
from slowmo.model import kernels
from slowmo.model.engine import QUALITIES, Engine, halfway
from slowmo.model.jit import llvm, program
from slowmo.model.kernels import cpu
from slowmo.model.kernels.cpu.convolution import has_int8
from slowmo.model.ops.compose import Sampling, compose
from slowmo.model.ops.grain import fine_detail, sharpened
from slowmo.model.ops.intermediate_flow import IntermediateFlow
from slowmo.model.ops.planes import SampleRange, as_sources, compose_planes
from slowmo.model.ops.spline import fit_spline, read_spline, spline_warp
from slowmo.model.ops.warp import resize, splat, warp
from slowmo.model.selftest import sample_pair
from slowmo.model.slowmonet.blocks import (
    Hourglass,
    Projection,
    Residual,
    best_matches,
    correlate,
    cost_volume_stats,
    halving,
    local_mean,
    photometric_features,
    squash,
)

SPLINE = Sampling(spline=True)
GPU = "cuda" if torch.cuda.is_available() else "cpu"
if GPU == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"


def watch_kernels(kind, monkeypatch):
    """A set that gains each torch function whose result a kernel gives."""
    used, module = set(), kernels.backend(kind)

    def watched(function, kernel, *arguments, **options):
        result = kernel(*arguments, **options)
        if result is not NotImplemented:
            used.add(function)
        return result

    for table in [module.KERNELS, *([module.LAYERS, module.STEPS] if kind == "cpu" else [])]:
        for function, kernel in table.items():
            if hasattr(kernel, "backward"):
                monkeypatch.setattr(kernel, "apply", partial(watched, function, kernel.apply))
            else:
                monkeypatch.setitem(table, function, partial(watched, function, kernel))
    return used


def as_program(function, *arguments, int8=False):
    result = cpu.traced(function, int8)(*arguments)
    assert result is not NotImplemented
    return result


@pytest.fixture(params=["cpu", "cuda"])
def both(request, monkeypatch):
    """Runs a function in torch and with kernels. Without a GPU, Triton interprets CUDA's."""
    kind = request.param
    if kind == "cuda":
        pytest.importorskip("triton")
    used = watch_kernels(kind, monkeypatch)

    def run(function, *arguments):
        moved = [
            each.to(GPU) if kind == "cuda" and hasattr(each, "to") else each for each in arguments
        ]
        with kernels.enabled(True, kind):
            stage = (
                kernels.preferring(cpu.traced(function), function) if kind == "cpu" else function
            )
            compiled_result = stage(*moved)
        plain = function(*(each.cpu() if hasattr(each, "cpu") else each for each in arguments))
        return plain, compiled_result.cpu()

    yield run
    assert used, "torch was compared with torch"


@pytest.fixture(params=["native", "haswell", "x86-64"])
def processor(request, monkeypatch):
    """Compiles for this processor, for one with AVX2 alone, and for one with no vector extras."""
    features = {"haswell": {"avx", "avx2", "fma"}, "x86-64": {"sse2"}}.get(request.param)
    if features and not features <= llvm.target().features:
        pytest.skip("this processor can't run that code")
    if features:
        monkeypatch.setattr(llvm, "target", lambda: llvm.Target(request.param, frozenset(features)))


def agree(results, within=2e-4):
    torch.testing.assert_close(*results, atol=within, rtol=0)


def random_size(seed):
    torch.manual_seed(seed)
    return [(1, 1), (2, 9)][seed] if seed < 2 else torch.randint(1, 24, (2,)).tolist()


@pytest.mark.parametrize("shift", [0, 0.25, 0.5, 0.9])
def test_the_spline_places_fine_waves_rightly(shift):
    x = torch.arange(64.0).expand(1, 1, 3, -1)
    flow = torch.tensor([shift, 0.0]).view(1, 2, 1, 1).expand(-1, -1, 3, 64)
    error = spline_warp(x.sin(), flow) - (x + shift).sin()
    assert error[..., 8:-8].abs().max() < (0.002 if shift else 1e-5)


@pytest.mark.parametrize(("fade", "row"), [(0, [0, 16, 0, 0]), (0.25, [0, 12, 4, 0])])
def test_a_fade_shows_the_frames_unmoved(fade, row):
    source = SPLINE.source(torch.tensor([0.0, 0, 16, 0]).view(1, 1, 1, 4))
    packed = torch.tensor([1, 0, 1, 0, 0.5, fade]).view(1, 6, 1, 1).expand(-1, -1, 1, 4)
    assert compose(
        source, source, IntermediateFlow(packed, fades=True)
    ).flatten().tolist() == pytest.approx(row, abs=1e-4)


def test_the_parts_of_an_intermediate_flow_are_views_of_what_was_packed():
    flows, upper_flows = torch.rand(2, 1, 4, 2, 2)
    mask, upper_mask, opacity, fade = torch.rand(4, 1, 1, 2, 2)
    made = IntermediateFlow.pack(flows, mask, upper_flows, upper_mask, opacity, fade=fade)
    upper = made.layer(1)
    parts = made.flow_t0, made.flow_t1, made.blend_mask, upper.flows, upper.blend_mask
    given = *flows.chunk(2, 1), mask, upper_flows, upper_mask, opacity, fade
    for part, expected in zip((*parts, made.opacity, made.fade), given, strict=True):
        assert torch.equal(part, expected) and part._base is made.packed


def test_nothing_shows_that_lies_between_two_motions():
    row = torch.tensor([[50.0] * 8 + [255] * 24 + [150] * 8])
    packed = torch.zeros(1, 5, 1, 10)
    packed[0, 0, 0, 0] = 8
    sources = as_sources([row], SPLINE)
    made = compose_planes(sources, sources, IntermediateFlow(packed), SPLINE, SampleRange())[0][
        0, :8
    ]
    assert made.tolist() == pytest.approx([150, 150, 137.5, 112.5, 87.5, 62.5, 50, 50], abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_kernel_sampling_equals_torch(both, seed):
    height, width = random_size(seed)
    source = torch.rand(2, 4, height, width)[:, 1:3]
    agree(both(resize, source, random_size(seed + 5)))
    agree(both(splat, source, 3 * torch.randn_like(source)))
    for scale in (1, 2):
        flow = 6 * torch.randn(2, 2, scale * height, scale * width)
        for picture in (source, torch.rand(2, 1, 4 * height, 4 * width)):
            for padding in ("border", "zeros"):
                agree(both(warp, picture, flow, padding))
    agree(both(spline_warp, source, 3 * torch.randn_like(source)))


@pytest.mark.parametrize("seed", range(4))
def test_kernel_evidence_equals_torch(both, seed):
    height, width = random_size(seed)
    first, second = F.normalize(torch.randn(2, 2, 16, height, width), dim=2)
    agree(both(correlate, first, second, 1 + seed % 2))
    agree(both(photometric_features, *torch.rand(2, 2, 1, 4 * height, 4 * width)))
    agree(both(squash, 9 * first))
    agree(both(local_mean, first, 3 + 2 * seed))
    agree(both(lambda *two: torch.cat(cost_volume_stats(*two), 1), first[:, :9], torch.randn(2, 9)))
    near = first.roll(1, 3) + 0.1 * second
    agree(both(lambda *features: torch.cat(best_matches(*features), 1), first, near), 5e-3)


@torch.no_grad()
@pytest.mark.parametrize("seed", range(5))
def test_kernel_layers_equal_torch(both, seed):
    def apply(layer, *maps):
        return layer(*maps)

    size = random_size(seed)
    maps = torch.randn(2, 32, *size)
    for layer in (Residual(32), Residual(32, 2), halving(32, 8, 3)):
        agree(both(apply, layer.to(memory_format=torch.channels_last), maps), 3e-3)
    hourglass = Hourglass(7, 3, (32, 1, 48 - 8 * (seed % 2), 1))
    hourglass.to(memory_format=torch.channels_last).head.weight.normal_(0, 0.1)
    agree(both(apply, hourglass, maps[:, :2], maps[:, 9:14]), 3e-3)


@torch.no_grad()
def test_one_program_serves_many_threads_at_once():
    torch.manual_seed(0)
    hourglass, batches = Hourglass(16, 3, (16, 1, 32, 2)), torch.randn(6, 3, 16, 70, 91)
    hourglass.to(memory_format=torch.channels_last).head.weight.normal_(0, 0.1)

    def run(maps, features, shifted):
        found = best_matches(features, shifted)
        return torch.cat([hourglass(maps), correlate(features, features.roll(1, 0), 4), *found], 1)

    features = F.normalize(batches, dim=2)
    given = batches, features, features.roll((3, -5), (3, 4))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(cpu.traced(run), *given))
    agree((list(map(run, *given, strict=True)), results))
    assert results[0][0, -3:, 30, 30].tolist() == pytest.approx([-5, 3, 1])


@torch.no_grad()
def test_a_layer_that_has_learned_more_runs_with_its_new_weights():
    layer, maps = Residual(16).to(memory_format=torch.channels_last), torch.ones(1, 16, 5, 5)
    layer.bias.zero_()
    program = cpu.traced(layer.forward)
    for weight in (1.0, 2.0):
        layer.weight.fill_(weight)
        assert program(maps)[0, 0, 2, 2] == pytest.approx(1 + 9 * 16 * weight, abs=0.01)


@torch.no_grad()
@pytest.mark.parametrize("seed", range(4))
def test_8_bit_layers_lose_little_whatever_each_planes_range(processor, seed):
    if not has_int8():
        pytest.skip("no 8-bit dot products")
    size = [side + 1 for side in random_size(seed)]
    scales = 100 ** torch.randn(7, 1, 1).clamp(-1, 1)
    maps = scales * (torch.randn(2, 7, *size) + 2 * torch.randn(7, 1, 1))
    maps[:, 3] = 0
    for layer in (Residual(7, 2), halving(7, 19, 3)[0], halving(7, 8)[0], Projection(7, 9)):
        layer.to(memory_format=torch.channels_last).weight /= scales
        exact = layer(maps)
        spread = F.conv2d(
            maps.square(), layer.weight.square(), None, layer.stride, layer.padding, layer.dilation
        )
        assert (
            as_program(layer.forward, maps, int8=True) - exact
        ).std() < 0.025 * spread.mean().sqrt()


@torch.no_grad()
@pytest.mark.parametrize("signs", [(1, 1), (-1, -1), (1, -1), (1, 0)])
def test_8_bit_sums_do_not_saturate_at_the_largest_weights_and_inputs(processor, signs):
    if not has_int8():
        pytest.skip("no 8-bit dot products")
    layer, maps = Projection(20, 4).to(memory_format=torch.channels_last), torch.ones(1, 20, 4, 20)
    layer.weight[:] = torch.tensor(signs).repeat(10).view(20, 1, 1)
    made = as_program(layer.forward, maps, int8=True)
    torch.testing.assert_close(made, layer(maps), atol=0.2, rtol=0)


@pytest.mark.parametrize("seed", range(6))
def test_traced_torch_functions_equal_torch(processor, seed):
    def run(maps, samples):
        pooled = F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False) + F.max_pool2d(maps, 3, 1, 1)
        curves = maps.tanh(), (4 * maps).sigmoid(), maps.exp(), (maps.square() + 1e-9).log()
        return [
            *curves,
            pooled,
            F.avg_pool2d(maps, 4, ceil_mode=True),
            F.pixel_unshuffle(F.pixel_shuffle(maps, 4).clamp(min=0), 2),
            F.pad(maps, (1, 20, 0, 2), "replicate")[..., 1::2, 2::3],
            F.interpolate(maps[:, :1], None, 2),
            (samples.float() > 99) & ~(maps.amax(1, keepdim=True) > 2),
            maps,
        ]

    size = random_size(seed)
    given = torch.randn(2, 16, *size), (255 * torch.rand(2, 1, *size)).byte()
    torch.testing.assert_close(as_program(run, *given), run(*given), atol=1e-5, rtol=1e-5)


def test_what_cannot_be_traced_is_left_to_torch():
    maps = torch.rand(1, 2, 3, 4)
    for function in (lambda x: x.cumsum(3), lambda x: x.sum(3), lambda x: x if x > 0 else -x):
        assert cpu.traced(function)(maps) is NotImplemented
    assert cpu.traced(squash)(maps.double()) is NotImplemented


def test_a_layer_that_is_learning_keeps_its_gradient():
    layer = Residual(16)
    with kernels.enabled():
        layer(torch.ones(1, 16, 5, 5)).sum().backward()
    assert layer.bias.grad.min() > 0


@pytest.mark.parametrize("seed", range(1, 4))
def test_kernel_gradients_equal_torch(both, seed):
    def gradients(function, weights, *inputs):
        inputs = [each.clone().requires_grad_() for each in inputs]
        return torch.cat(torch.autograd.grad(function(*inputs), inputs, weights))

    size = random_size(seed)
    features, picture = torch.randn(2, 2, 4, *size), torch.rand(2, 3, *size)
    agree(both(gradients, lambda *two: correlate(*two, 1), torch.randn(2, 9, *size), *features))

    def read(flow):
        return read_spline(fit_spline(picture.to(flow.device)), flow)

    agree(both(gradients, read, torch.randn_like(picture), 2 * torch.randn(2, 2, *size)), 1e-3)


def test_the_cpus_spline_has_a_gradient_by_the_picture_too():
    torch.manual_seed(0)
    picture, flow = torch.rand(2, 3, 9, 11).requires_grad_(), 4 * torch.randn(2, 2, 9, 11)
    weights = torch.randn_like(picture)
    with kernels.enabled():
        compiled_result = torch.autograd.grad(spline_warp(picture, flow), picture, weights)
    agree((torch.autograd.grad(spline_warp(picture, flow), picture, weights), compiled_result))


@pytest.mark.parametrize(
    "dtype, peak", [(torch.uint8, 255), (torch.uint16, 1023), (torch.float, 1)]
)
@pytest.mark.parametrize(("seed", "channels"), list(enumerate([6, 12, 5, 6, 11, 12])))
def test_kernel_planes_equal_torch(both, dtype, peak, seed, channels):
    layers, fades = {5: (1, False), 6: (1, True), 11: (2, False), 12: (2, True)}[channels]

    def plane(first, second, packed):
        sources = (as_sources([each], SPLINE) for each in (first, second))
        return compose_planes(
            *sources, IntermediateFlow(packed, layers, fades), SPLINE, SampleRange(peak)
        )[0]

    height, width = random_size(seed)
    packed = torch.rand(1, channels, height, width)
    packed[:, :4] = packed[:, :4] / 3 + 4 * torch.randn(4, height, width) * (packed[:, 4] > 0.8)
    for size in [(2 * height + 1, 2 * width), (height // 2 + 1, width)]:
        plain, compiled_result = both(plane, *(torch.rand(2, *size) * peak).to(dtype), packed)
        assert compiled_result.dtype == dtype
        difference = (plain.float() - compiled_result.float()).abs()
        assert difference.max() <= max(1e-3, peak > 1)
        assert difference.mean() < 0.04


def test_every_cuda_kernel_is_registered_for_a_torch_function():
    pytest.importorskip("triton")
    module = kernels.backend("cuda")
    defined = {
        value
        for name, value in inspect.getmembers(module, callable)
        if value.__module__ == module.__name__ and name[0] != "_" and name != "is_cached"
    }
    assert set(module.KERNELS.values()) == defined
    assert all(hasattr(function, "__wrapped__") for function in module.KERNELS)


@pytest.mark.parametrize("seed", range(8))
def test_the_grain_kernels_agree_with_torch(seed, monkeypatch):
    size, used = [3 * side for side in random_size(seed)], watch_kernels("cpu", monkeypatch)
    plane, first, second = torch.rand(3, *size)
    gains = torch.rand(1, 2, *fine_detail(plane, False).shape[2:])
    for function, *arguments in (
        (fine_detail, 255 * plane, bool(seed % 2)),
        (sharpened, plane, first, second, gains, 0.0),
    ):
        with kernels.enabled(True, "cpu"):
            compiled_result = function(*arguments)
        agree((function(*arguments), compiled_result), within=2e-3)
    assert used == {fine_detail, sharpened}


@pytest.mark.parametrize("quality", QUALITIES)
def test_the_whole_network_gives_the_same_720p_frame_with_kernels(quality, monkeypatch, caplog):
    caplog.set_level("DEBUG", "slowmo")
    pictures, used = sample_pair(720, 1280), watch_kernels("cpu", monkeypatch)
    plain = halfway(Engine(None, quality, Mode(CPU)), pictures)
    assert not used
    compiled_result = halfway(Engine(None, quality, "cpu", "fp32"), pictures)
    unused = set() if quality == "best" else {read_spline}
    assert used == {*cpu.LAYERS, *cpu.STEPS} - unused
    assert "left to torch" not in caplog.text
    difference = (plain.float() - compiled_result.float()).abs()
    assert difference.mean() < 0.01
    assert (difference > 1).float().mean() < 1e-4


def test_the_default_arithmetic_loses_little_against_the_true_frame(processor):
    scene = sample_pair(404, 338)[0, :, :202]
    pictures, truth = torch.stack([scene[..., :-8], scene[..., 8:]]), 255 * scene[..., 4:-4]
    exact, default = (
        -10
        * F.mse_loss(halfway(Engine(None, "balanced", mode), pictures) / 255, truth / 255).log10()
        for mode in (Mode(CPU), "cpu")
    )
    assert exact > 30 and default > exact - 0.3


@pytest.mark.parametrize("fault", ["unwritable", "cut short"])
def test_kernels_run_whatever_became_of_their_cache(tmp_path, monkeypatch, fault):
    def run():
        llvm._loaded.cache_clear()
        program._address.cache_clear()
        return as_program(lambda x: x * x + x, torch.full((2, 2), 3.0)).tolist()

    monkeypatch.setattr(llvm, "cache_folder", lambda: tmp_path / "cache")
    if fault == "unwritable":  # A file where a folder should be stops even root.
        (tmp_path / "cache").touch()
    else:
        run()
        files = list((tmp_path / "cache" / "kernels").iterdir())
        assert files
        for file in files:
            file.write_bytes(file.read_bytes()[:-99])
    assert run() == [[12, 12], [12, 12]]


def test_an_empty_grid_is_never_sampled(monkeypatch):
    sample, sizes = F.grid_sample, []

    def counted(source, grid, *arguments, **options):
        sizes.append(grid.numel())
        return sample(source, grid, *arguments, **options)

    monkeypatch.setattr(F, "grid_sample", counted)
    sources = as_sources([torch.rand(8, 8)], SPLINE)
    compose_planes(
        sources, sources, IntermediateFlow(torch.zeros(1, 5, 4, 4)), SPLINE, SampleRange()
    )
    assert min(sizes) > 0


def test_a_flow_that_is_not_a_number_reads_inside_the_frame(both):
    def plane(picture, packed):
        sources = as_sources([picture], SPLINE)
        return compose_planes(sources, sources, IntermediateFlow(packed), SPLINE, SampleRange())[0]

    picture, packed = torch.full((9, 9), 7.0), torch.full((1, 5, 3, 3), 0.5)
    packed[:, :2], packed[:, 2:4] = torch.nan, torch.inf
    for made in both(plane, picture, packed):
        agree((made, picture))
    agree((both(warp, picture[None, None], packed[:, 1:3])[1][0, 0], picture))
