"""A network ready for use: a frame's own planes in, in-between planes out."""

import copy
import functools
import gc
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from slowmo.device import (
    CPU,
    Mode,
    autocast,
    cause_of,
    choose_device,
    choose_precision,
    fall_back_to_cpu,
    is_auto,
    log,
    out_of_memory,
)
from slowmo.errors import UsageError
from slowmo.model import checkpoint
from slowmo.model import kernels as fusion
from slowmo.model.cuda_graphs import (
    PLAIN_CALLS,
    Replayed,
    Result,
    on_host,
    own_stream,
    with_tensors,
)
from slowmo.model.network import Features, Motion, Neighbour, Network
from slowmo.model.ops.compose import Source
from slowmo.model.ops.planes import PLAIN, SampleRange, as_sources, compose_planes
from slowmo.model.ops.warp import resize, resize_flow
from slowmo.model.selftest import ACCELERATIONS, SelfTest, sample_pair
from slowmo.model.slowmonet.blocks import CELL
from slowmo.model.slowmonet.trajectories import continuation

QUALITIES = ("fast", "balanced", "best")

FEWEST_FUSED_PIXELS = 40_000
"""Smaller frames are warped by torch: they would not repay loading the compiled kernel."""

MOST_CALLS = 64
"""At one time: more than any job makes."""

Planes = Sequence[Tensor]


@dataclass(frozen=True)
class EncodedFrame:
    """A source frame with its features."""

    planes: Sequence[Tensor]
    kind: SampleRange
    features: Features
    view_size: tuple[int, int]


@dataclass(frozen=True)
class Pair:
    """Two source frames and the motion between them."""

    first: Sequence[Tensor]
    second: Sequence[Tensor]
    kind: SampleRange
    motion: Motion
    flow: Tensor
    """2 x 2 x h x w: forward and backward, on a grid a quarter the size of the view."""


@functools.lru_cache(256)
def _constant(value: float, device: torch.device) -> Tensor:
    # Copied from main memory, and so complete before another stream can see it.
    return torch.tensor([[[[value]]]], dtype=torch.float32, device=device)


def fastest_mode(device: torch.device, precision: str = "auto", ours: bool = True) -> Mode:
    """Only our own network has graphs and kernels."""
    cuda = device.type == "cuda"
    kernels = ours and (device == CPU or (cuda and fusion.backend("cuda") is not None))
    return Mode(device, choose_precision(precision, device), ours and cuda, kernels)


class _Runner:
    """The network's stages in one mode."""

    def __init__(self, network: Network, quality: str, mode: Mode) -> None:
        self.quality, self.device = quality, mode.device
        network.to(mode.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        ours = network.architecture == "slowmo"
        if ours and mode.device.type == "cuda" and mode.precision != torch.float32:
            # Autocast would convert every weight again on every call.
            network = copy.deepcopy(network)
            for weight in network.parameters():
                weight.data = weight.data.to(mode.precision)
        self.network = network

        def staged(stage: Callable[..., Result], to_host: bool = False) -> Callable[..., Result]:
            return Replayed(stage, to_host) if mode.graphs else stage

        self._encode = staged(network.encode)
        self._match = staged(network.match)
        self._bend = staged(network.bend)
        self._sources = staged(self._as_sources)
        self._frame = staged(self._between, to_host=True)

    def _time(self, t: float) -> Tensor:
        return _constant(t, self.device)

    def prepare(self, planes: Planes, view: Tensor, kind: SampleRange) -> EncodedFrame:
        features = self._encode(view[None].to(self.device))
        planes = [plane.to(self.device) for plane in planes]
        return EncodedFrame(planes, kind, features, (view.shape[1], view.shape[2]))

    def match(self, first: EncodedFrame, second: EncodedFrame) -> Pair:
        motion = self._match(first.features, second.features)
        flow = motion.flow
        if flow is None:
            halfway = self.network.field(motion, self._time(0.5))
            forward = halfway[:, 2:4] - halfway[:, :2]
            flow = torch.cat([forward, -forward])
        grid = tuple(max(1, side // CELL) for side in first.view_size)
        flow = resize_flow(flow.float(), grid)
        return Pair(first.planes, second.planes, first.kind, motion, flow)

    def final_flow(self, motion: Motion) -> Tensor:
        return self.network.final_flow(motion, self.quality)

    def plan(self, pair: Pair, *sides: tuple[Tensor | None, float] | None) -> Pair:
        neighbours = (s and Neighbour(Motion((), (), s[0]), self._time(float(s[1]))) for s in sides)
        return replace(pair, motion=self._bend(pair.motion, *neighbours))

    def sources(self, first: Planes, second: Planes) -> list[list[Source]]:
        return self._sources(first, second)

    def paint(
        self, plan: Pair, first: list[Source], second: list[Source], t: float
    ) -> list[Tensor]:
        if t > 1:
            field = self.network.steadied(plan.motion, continuation(plan.flow[1:], t - 1))
            planes = compose_planes(second, second, field, self.network.sampling, plan.kind)
        else:
            planes = self._frame(first, second, plan.kind, plan.motion, self._time(t))
        return on_host(planes)

    def _as_sources(self, *frames: Planes) -> list[list[Source]]:
        return [as_sources(planes, self.network.sampling) for planes in frames]

    def _between(
        self,
        first: list[Source],
        second: list[Source],
        kind: SampleRange,
        motion: Motion,
        t: Tensor,
    ) -> list[Tensor]:
        field = self.network.field(motion, t, self.quality).float()
        return compose_planes(first, second, field, self.network.sampling, kind)


def _for_cpu(tensor: Tensor) -> Tensor:
    tensor = tensor.cpu()
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


class Engine:
    """A GPU is checked before use. If it fails later, work goes on in a simpler mode."""

    def __init__(
        self,
        model: Path | str | Network | None = None,
        quality: str = "balanced",
        device: str | Mode = "auto",
        precision: str = "auto",
    ) -> None:
        """A `Mode` for `device` is used as it is: unchecked, and with no fallback."""
        if quality not in QUALITIES:
            raise UsageError(f"There is no quality '{quality}': choose {', '.join(QUALITIES)}.")
        self.quality = quality
        self.network = (model if isinstance(model, Network) else checkpoint.load(model)).eval()
        self._fixed = isinstance(device, Mode)
        self.may_use_cpu = isinstance(device, str) and is_auto(device)
        if isinstance(device, str):
            ours = self.network.architecture == "slowmo"
            wanted = fastest_mode(choose_device(device), precision, ours)
            device = INFERENCE.verified(wanted, self.may_use_cpu)
        self.mode = device
        self._expected = 0.0
        self._repaid = functools.lru_cache(1)(fusion.repaid)
        self._runner: _Runner | None = None
        self._left_gpu = False
        self._calls = MOST_CALLS
        self._turns, self._changing = threading.Semaphore(self._calls), threading.Lock()
        self._building = threading.Lock()
        self._run(lambda runner: None, ())  # Puts the network on the device.

    @property
    def device(self) -> torch.device:
        return self.mode.device

    @property
    def precision(self) -> torch.dtype:
        return self.mode.precision

    def expect(self, pixels: float) -> None:
        """Announce work. Kernels are not compiled until all that was announced would repay it."""
        self._expected += pixels

    def _run(self, stage: Callable[..., Result], planes: Planes, *arguments: Any) -> Result:
        """Call a runner's method, for a frame with these planes, in the first mode that works."""
        while True:
            with self._turns:
                tried = self.mode, self._calls
                try:
                    return self._attempt(stage, planes, arguments)
                except Exception as error:
                    if self._fixed or self.device == CPU:
                        raise
                    cause, memory = cause_of(error), out_of_memory(error)
            # Outside the handler, whose traceback holds the failed call's tensors.
            with self._changing:
                if tried == (self.mode, self._calls):
                    self._step_down(cause, memory)

    def _attempt(self, stage: Callable[..., Result], planes: Planes, arguments: Any) -> Result:
        mode = self.mode
        with self._building, torch.inference_mode(False):
            runner = self._runner = self._runner or _Runner(self.network, self.quality, mode)
        fuse = mode.kernels and len(planes) > 0 and planes[0].numel() >= FEWEST_FUSED_PIXELS
        if fuse and self._expected:
            fuse = self._repaid(mode.device.type, self._expected)
        with (
            torch.inference_mode(),
            own_stream(mode.device),
            autocast(mode.device, mode.precision),
            fusion.enabled(fuse, mode.device.type),
        ):
            if self._left_gpu:
                arguments = with_tensors(arguments, _for_cpu)
            return stage(runner, *arguments)

    def _step_down(self, cause: str, memory: bool) -> None:
        """Kernels and half precision save memory; graphs and parallel calls take it."""
        mode, calls = self.mode, self._calls
        problem = f"Inference on {mode.device} failed ({cause})"
        if memory and calls > 1:
            mode, calls = replace(mode, graphs=False), 1
            log.warning("%s: going on with one frame at a time.", problem)
        elif not memory and (mode.kernels or mode.graphs):
            dropped = ACCELERATIONS["kernels" if mode.kernels else "graphs"]
            mode = replace(mode, kernels=False, graphs=mode.kernels and mode.graphs)
            log.warning("%s: going on without %s.", problem, dropped)
        else:
            fall_back_to_cpu(problem, self.may_use_cpu)
            mode, calls = fastest_mode(CPU, ours=self.network.architecture == "slowmo"), MOST_CALLS
        for _ in range(self._calls):  # Wait for the calls under way.
            self._turns.acquire()
        self.mode, self._calls, self._left_gpu = mode, calls, mode.device == CPU
        self._runner = None
        gc.collect()  # A runner and its graphs refer to each other.
        self._turns.release(calls)

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        """The size of the view that `prepare` wants for a frame of this size."""
        return self.network.view_size(height, width, self.quality)

    def prepare(
        self, planes: Sequence[Tensor], view: Tensor, kind: SampleRange = PLAIN
    ) -> EncodedFrame:
        """Once per frame. `view` (3 x h x w, RGB, 0 to 1) is for motion; `planes` get warped.

        Each plane is 2-D and covers the whole picture.
        """
        return self._run(_Runner.prepare, planes, planes, view, kind)

    def match(self, first: EncodedFrame, second: EncodedFrame) -> Pair:
        """Once per pair: find the motion."""
        return self._run(_Runner.match, first.planes, first, second)

    def final_flow(self, pair: Pair) -> Tensor:
        """2 x 2 x h x w: forward and backward, finer and truer than the pair's own `flow`."""
        return self._run(_Runner.final_flow, pair.first, pair.motion)

    def plan(
        self,
        pair: Pair,
        before: Pair | None = None,
        after: Pair | None = None,
        before_span: float = 1.0,
        after_span: float = 1.0,
    ) -> Pair:
        """Curve a pair's paths to fit its neighbours. A span is their duration over the pair's."""
        earlier = before and (before.motion.flow, before_span)
        later = after and (after.motion.flow, after_span)
        return self._run(_Runner.plan, pair.first, pair, earlier, later)

    def painter(self, plan: Pair) -> Callable[[float], list[Tensor]]:
        """From a time to its planes, on the CPU. Past 1, the second frame's motion carries on."""
        first_come = threading.Lock()

        @functools.cache
        def sources() -> list[list[Source]]:
            return self._run(_Runner.sources, plan.first, plan.first, plan.second)

        def paint(t: float) -> list[Tensor]:
            with first_come:
                first, second = sources()
            return self._run(_Runner.paint, plan.first, plan, first, second, t)

        return paint

    def render(self, plan: Pair, times: Iterable[float]) -> Iterator[list[Tensor]]:
        return map(self.painter(plan), map(float, times))


def halfway(engine: Engine, pictures: Tensor) -> Tensor:
    """3 x H x W bytes: the frame between two pictures (2 x 3 x H x W, from 0 to 1)."""
    views = resize(pictures, engine.view_size(*pictures.shape[2:]))
    frames = (255 * pictures).round().byte()
    pair = engine.match(*map(engine.prepare, map(list, frames), views))
    return torch.stack(engine.painter(engine.plan(pair, pair, pair))(0.5))


def _sample_frames(mode: Mode) -> Tensor:
    """Large enough for the kernels. Graphs are recorded on other frames than they replay."""
    network, frames = checkpoint.load(), []
    for quality in ("balanced", "best"):
        engine = Engine(network, quality, mode)
        for _ in range(PLAIN_CALLS + 1 if mode.graphs else 0):
            halfway(engine, sample_pair(160, 256, 2).flip(2))
        frames.append(halfway(engine, sample_pair(160, 256)))
    return torch.stack(frames).float()


INFERENCE = SelfTest("inference", _sample_frames, tolerance=0.002)
"""A quarter of a level of 255. Rounding to float16 comes to a twentieth of that."""
