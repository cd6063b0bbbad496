"""Checking a GPU, and stepping down from it. The CPU plays the GPU, with failures injected."""

import functools
from dataclasses import replace
from unittest.mock import Mock

import clips
import pytest
import rendered
import torch
import torch.nn.functional as F

import slowmo
from slowmo.cli import doctor
from slowmo.device import CPU, DeviceError, Mode
from slowmo.job.fingerprint import fingerprint
from slowmo.model import checkpoint, kernels, selftest, stages
from slowmo.model.engine import INFERENCE, Engine, halfway
from slowmo.model.executor import fastest_mode
from slowmo.model.selftest import SelfTest, sample_pair
from slowmo.model.slowmonet.blocks import correlate
from slowmo.render.options import Options
from slowmo.render.parallel import in_parallel
from slowmo.runtime.distributed import own_device
from slowmo.training import fallback, workers
from slowmo.training.data.crops import Shot
from slowmo.training.depth import learn as depth
from slowmo.training.fallback import TRAINING
from slowmo.training.optimizer import Optimizer
from slowmo.training.recipes import RECIPES, sampler_for, task_for
from slowmo.training.step import TrainingStep

GPU = torch.device("cpu", 0)
"""Unequal to `CPU`, and so checked like any other device."""
FASTEST = Mode(GPU, torch.bfloat16, graphs=True, kernels=True)
NO_MEMORY = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.")
BROKEN = RuntimeError("CUDA error: an illegal instruction\nFor debugging, do this.")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(selftest, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def failing(setting, error=None):
    """A check that fails when a setting of `FASTEST` is in use, and the modes that it has run."""
    runs = []

    def run(mode):
        runs.append(mode)
        if getattr(mode, setting) != getattr(FASTEST, setting):
            return torch.ones(3)
        if error:
            raise error
        return torch.full((3,), torch.nan)

    return SelfTest("inference", run, 0.01), runs


@pytest.mark.parametrize("error", [None, BROKEN], ids=["mismatch", "error"])
@pytest.mark.parametrize(
    ("setting", "left", "told"),
    [
        ("device", Mode(CPU, kernels=True), "using the CPU"),
        ("precision", replace(FASTEST, precision=torch.float32), "without half precision"),
        ("graphs", replace(FASTEST, graphs=False), "without CUDA graphs"),
        ("kernels", replace(FASTEST, kernels=False), "without Triton"),
    ],
)
def test_what_fails_is_left_out_told_and_remembered(setting, left, told, error, caplog):
    test, runs = failing(setting, error)
    for _ in range(2):
        runs.clear(), caplog.clear()
        assert test.verified(FASTEST, may_use_cpu=True) == left
        (line,) = caplog.messages
        assert told in line and "\n" not in line
    assert runs == []


def test_a_named_device_that_fails_is_an_error():
    with pytest.raises(DeviceError, match=r"illegal instruction\): use --device cpu"):
        failing("device", BROKEN)[0].verified(FASTEST, may_use_cpu=False)


def test_other_versions_are_checked_again(monkeypatch):
    failing("kernels")[0].examine(FASTEST)
    monkeypatch.setattr(torch, "__version__", "99")
    assert SelfTest("inference", lambda _: torch.ones(3), 0).examine(FASTEST)[0] == FASTEST


def test_a_lack_of_memory_is_not_remembered():
    assert failing("device", NO_MEMORY)[0].verified(FASTEST, True).device == CPU
    assert SelfTest("inference", lambda _: torch.ones(3), 0).verified(FASTEST, True) == FASTEST


def test_an_error_that_spoils_the_device_costs_it_only_once():
    spoiled = []

    def run(mode):
        spoiled.append(mode.kernels)
        if any(spoiled):
            raise BROKEN
        return torch.ones(3)

    test = SelfTest("inference", run, 0)
    assert test.verified(FASTEST, True).device == CPU
    assert test.verified(FASTEST, True) == replace(FASTEST, kernels=False)


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00", b"[]", b'{"failure": 3}', None])
def test_a_corrupt_or_unwritable_cache_is_harmless(cache, content):
    test, _ = failing("graphs")
    if content is None:
        cache.touch()
    else:
        test.examine(FASTEST)
        for file in cache.rglob("*.json"):
            file.write_bytes(content)
    assert test.verified(FASTEST, True) == replace(FASTEST, graphs=False)


def test_the_cpu_is_never_checked(cache, monkeypatch):
    monkeypatch.setattr(SelfTest, "examine", lambda *_: pytest.fail("checked"))
    assert Engine(device="cpu").device == CPU
    assert fallback.with_cpu_fallback(str, CPU, "auto") == "cpu"
    assert not cache.exists()


@pytest.mark.parametrize("test", [INFERENCE, TRAINING], ids=["inference", "training"])
def test_the_real_checks_pass_sound_work_and_catch_a_wrong_kernel(test, monkeypatch):
    wanted = replace(FASTEST, graphs=False)
    assert test.examine(wanted)[0] == wanted
    plain = correlate.__wrapped__

    class Wrong:
        backward = None
        apply = staticmethod(lambda first, second, radius: plain(second, first, radius))

    for table in (kernels.backend("cpu").KERNELS, kernels.backend("cpu").STEPS):
        monkeypatch.setitem(table, correlate, Wrong)
    assert test.examine(wanted, afresh=True)[0] == replace(wanted, kernels=False)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a CUDA device that can't be used")
def test_auto_survives_an_unusable_cuda_device(cli, here, monkeypatch):
    monkeypatch.setattr("slowmo.device.present_devices", lambda: ["cuda", "cuda:0", "cpu"])
    clips.write_images(here / "in", clips.pan([0, 2, 4]))
    lines = cli("interpolate", "in", "-o", "a.y4m").stderr.splitlines()
    assert sum(line.endswith("using the CPU.") for line in lines) == 1
    assert cli("interpolate", "in", "-o", "q.y4m", "--quiet").stderr == ""
    cli("interpolate", "in", "-o", "cpu.y4m", "--device", "cpu")
    assert (here / "a.y4m").read_bytes() == (here / "cpu.y4m").read_bytes()
    refusal = cli("interpolate", "in", "-o", "b.y4m", "--device", "cuda", status=1).stderr
    assert "use --device cpu" in refusal
    report = cli("doctor").stdout
    assert "Device cuda:0\n  failed (" in report and "inference, device: ok" in report


def test_auto_stays_auto_under_torchrun(monkeypatch):
    monkeypatch.setattr("slowmo.device.present_devices", lambda: ["cuda", "cuda:1", "cpu"])
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    assert [own_device([name]) for name in ("auto", "cuda")] == ["auto", "cuda"]
    launched = {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}
    for name, value in launched.items():
        monkeypatch.setenv(name, value)
    assert [own_device([n]) for n in ("auto", "cuda", "auto:1")] == ["auto:1", "cuda:1", "auto:1"]


@pytest.fixture
def gpu_engine(monkeypatch):
    """Makes an engine in `FASTEST` whose `stage` raises `error` while `fails(mode)`."""
    monkeypatch.setattr(SelfTest, "verified", lambda *_: FASTEST)
    monkeypatch.setattr(stages, "Graphed", lambda stage, _: stage)

    def make(stage, error, fails, name="auto"):
        made, sound = Engine(device=name), getattr(stages.Stages, stage)

        def faulty(*arguments):
            if fails(made.mode):
                raise error
            return sound(*arguments)

        monkeypatch.setattr(stages.Stages, stage, faulty)
        return made

    return make


@pytest.mark.parametrize("stage", ["prepare", "match", "plan", "sources", "paint"])
def test_work_under_way_moves_to_the_cpu_when_memory_runs_out(gpu_engine, stage, caplog):
    pictures = sample_pair(48, 64)
    expected = halfway(Engine(None, "balanced", Mode(CPU)), pictures).float()
    made = gpu_engine(stage, NO_MEMORY, lambda mode: mode.device != CPU)
    for frame in in_parallel(lambda _: halfway(made, pictures), range(6), 3):
        assert (frame - expected).abs().mean() < 1
    assert made.mode == fastest_mode(CPU)
    endings = [line.rpartition(": ")[2] for line in caplog.messages]
    assert endings == ["going on with one frame at a time.", "using the CPU."]


@pytest.mark.parametrize(
    ("error", "setting", "left"),
    [
        (NO_MEMORY, "graphs", replace(FASTEST, graphs=False)),
        (BROKEN, "kernels", replace(FASTEST, kernels=False)),
        (BROKEN, "graphs", replace(FASTEST, graphs=False, kernels=False)),
    ],
)
def test_a_job_stays_on_the_gpu_if_a_simpler_mode_works(gpu_engine, error, setting, left):
    made = gpu_engine("match", error, lambda mode: getattr(mode, setting))
    halfway(made, sample_pair(48, 64))
    assert made.mode == left


def test_work_that_may_reach_the_cpu_has_its_own_fingerprint():
    plan = Mock(options=Options.parse(), clip=Mock(files=[]))

    def key(device, may_use_cpu):
        used = Mock(device=torch.device(device), precision=torch.float32, may_use_cpu=may_use_cpu)
        return fingerprint(plan, used, 2, b"")

    assert key("cpu", True) == key("cpu", False)
    assert len({key("cuda", True), key("cuda", False), key("cpu", True)}) == 3


def test_a_named_device_is_not_left_midway(gpu_engine):
    made = gpu_engine("paint", NO_MEMORY, lambda _: True, "cpu")
    with pytest.raises(DeviceError, match=r"out of memory\): use --device cpu"):
        halfway(made, sample_pair(48, 64))


@pytest.fixture
def clip(here, monkeypatch):
    """A clip to learn from, with training sent to the GPU."""
    monkeypatch.setattr(workers, "choose_device", lambda _: GPU)
    clips.write_images(here / "in", clips.pan(range(0, 60, 3), size=(32, 64)))
    return here / "in"


LEARNERS = [slowmo.adapt, functools.partial(slowmo.train, batch=2, crop=32)]


@pytest.mark.parametrize("learn", LEARNERS, ids=["adapt", "train"])
def test_training_uses_the_cpu_if_the_gpu_lacks_a_gradient(learn, clip, monkeypatch, caplog):
    def lacking(*_):
        raise NotImplementedError("grid_sampler_2d_backward is not implemented")

    def run(mode):
        with monkeypatch.context() as patch:
            if mode.device != CPU:
                sample = F.grid_sample

                def hooked(*arguments, **options):
                    result = sample(*arguments, **options)
                    if result.requires_grad:
                        result.register_hook(lacking)
                    return result

                patch.setattr(F, "grid_sample", hooked)
            return TRAINING.run(mode)

    monkeypatch.setattr(fallback, "TRAINING", replace(TRAINING, run=run))
    assert learn(clip, "a.safetensors", steps=1).steps == 1
    (line,) = caplog.messages
    assert "grid_sampler_2d_backward" in line and line.endswith("using the CPU.")
    with pytest.raises(DeviceError):
        learn(clip, "b.safetensors", steps=1, device="cpu")


def out_of_memory_once(status, told):
    told.append(status.steps)
    if told == [1]:
        raise NO_MEMORY


@pytest.mark.parametrize("learn", LEARNERS, ids=["adapt", "train"])
def test_training_starts_again_on_the_cpu_when_memory_runs_out(learn, clip, caplog):
    report = functools.partial(out_of_memory_once, told=(told := []))
    learn(clip, "a.safetensors", steps=2, report=report)
    assert told == [1, 1, 2]
    assert caplog.messages == ["Training on cpu:0 failed (out of memory): using the CPU."]
    learn(clip, "b.safetensors", steps=2)
    weights = (checkpoint.load(f"{name}.safetensors").parameters() for name in "ab")
    assert all(map(torch.equal, *weights, strict=True))


def test_depth_starts_again_on_the_cpu_when_memory_runs_out(here, monkeypatch):
    clips.write_images(here / "in", rendered.render("corridor", 6, (96, 160)).frames)
    monkeypatch.setattr(
        depth,
        "with_cpu_fallback",
        lambda work, _, name: fallback.with_cpu_fallback(work, GPU, name),
    )
    report = functools.partial(out_of_memory_once, told=(told := []))
    assert slowmo.motion("in", "out", depth=True, steps=2, report=report).frames == 6
    assert told == [1, 1, 2]


def test_a_training_step_drops_its_graph_when_memory_runs_out(monkeypatch, caplog):
    class Stream:
        def wait_stream(self, _):
            raise NO_MEMORY

        def synchronize(self):
            pass

    monkeypatch.setattr(torch.cuda, "Stream", lambda _: Stream())
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: None)
    shot = Shot(torch.randint(256, (5, 32, 32, 3), dtype=torch.uint8))
    task = task_for(checkpoint.load(), sampler_for([shot], 1, CPU), RECIPES[0], checkpoint.load())
    optimizer = Optimizer(task)
    TrainingStep(task, optimizer, Mode(GPU, graphs=True), shared=False)(1e-4, 0)
    assert optimizer.steps == 1
    assert "without CUDA graphs" in caplog.text


def test_doctor_checks_afresh_and_shows_no_paths(cli, monkeypatch):
    report = cli("doctor").stdout
    for part in (f"slowmo {slowmo.__version__}", "training, LLVM: ok", " ms to ", "h264: ok"):
        assert part in report

    def compile_kernel(*_):
        raise RuntimeError(r"['cc', '-I/home/jo doe/x', 'C:\Users\jo doe\y'] failed in /home/jo")

    monkeypatch.setitem(kernels.backend("cpu").STEPS, correlate, compile_kernel)
    monkeypatch.setattr(doctor, "TIMED_SIZE", (64, 64))
    (line,) = (line for line in cli("doctor").stdout.splitlines() if "inference, LLVM" in line)
    assert line.endswith("failed (['cc', '<path>', '<path>'] failed in <path>")
