"""A network ready for use: a frame's own planes in, in-between planes out."""

import copy
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from slowmo.device import autocast, choose_device, choose_precision
from slowmo.errors import UsageError
from slowmo.model import checkpoint, fusion
from slowmo.model.blocks import CELL
from slowmo.model.compose import Source
from slowmo.model.network import Features, Motion, Neighbour, Network
from slowmo.model.paths import continuation
from slowmo.model.planes import PLAIN, Kind, as_sources, compose_planes
from slowmo.model.replay import Replayed, Result, on_host, own_stream
from slowmo.model.warp import resize_flow

QUALITIES = ("fast", "balanced", "best")

FEWEST_FUSED_PIXELS = 40_000
"""Smaller frames are warped by torch: they would not repay loading the compiled kernel."""

Planes = Sequence[Tensor]


@dataclass(frozen=True)
class Still:
    """A source frame with its features."""

    planes: Sequence[Tensor]
    kind: Kind
    features: Features
    view_size: tuple[int, int]


@dataclass(frozen=True)
class Pair:
    """Two source frames and the motion between them."""

    first: Sequence[Tensor]
    second: Sequence[Tensor]
    kind: Kind
    motion: Motion
    flow: Tensor
    """2 x 2 x h x w: forward and backward, on a grid a quarter the size of the view."""


@functools.lru_cache(256)
def _constant(value: float, device: torch.device) -> Tensor:
    # Copied from main memory, and so complete before another stream can see it.
    return torch.tensor([[[[value]]]], dtype=torch.float32, device=device)


class Engine:
    def __init__(
        self,
        model: Path | str | Network | None = None,
        quality: str = "balanced",
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        if quality not in QUALITIES:
            raise UsageError(f"There is no quality '{quality}': choose {', '.join(QUALITIES)}.")
        self.quality = quality
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device)
        network = model if isinstance(model, Network) else checkpoint.load(model)
        self.network = network.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._ours = network.architecture == "slowmo"
        if self._ours and self.device.type == "cuda" and self.precision != torch.float32:
            # Autocast would convert every weight again on every call.
            network = copy.deepcopy(network)
            for weight in network.parameters():
                weight.data = weight.data.to(self.precision)
        self._runner = network
        self._expected = 0.0
        self._repaid = functools.lru_cache(1)(fusion.repaid)
        self._encode = self._accelerated(network.encode)
        self._match = self._accelerated(network.match)
        self._bend = self._accelerated(network.bend)
        self._sources = self._accelerated(self._as_sources)
        self._frame = self._accelerated(self._between, to_host=True)

    def _accelerated(
        self, stage: Callable[..., Result], to_host: bool = False
    ) -> Callable[..., Result]:
        return Replayed(stage, to_host) if self._ours and self.device.type == "cuda" else stage

    def expect(self, pixels: float) -> None:
        """Announce work. Kernels are not compiled until all that was announced would repay it."""
        self._expected += pixels

    @contextmanager
    def _running(self, planes: Planes) -> Iterator[None]:
        fuse = self._ours and planes[0].numel() >= FEWEST_FUSED_PIXELS
        if fuse and self._expected:
            fuse = self._repaid(self.device.type, self._expected)
        with (
            torch.inference_mode(),
            own_stream(self.device),
            autocast(self.device, self.precision),
            fusion.enabled(fuse, self.device.type),
        ):
            yield

    def _time(self, t: float) -> Tensor:
        return _constant(t, self.device)

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        """The size of the view that `prepare` wants for a frame of this size."""
        size: tuple[int, int] = self.network.view_size(height, width, self.quality)
        return size

    def prepare(self, planes: Sequence[Tensor], view: Tensor, kind: Kind = PLAIN) -> Still:
        """Once per frame. `view` (3 x h x w, RGB, 0 to 1) is for motion; `planes` get warped.

        Each plane is 2-D and covers the whole picture.
        """
        with self._running(planes):
            features = self._encode(view[None].to(self.device))
            planes = [plane.to(self.device) for plane in planes]
        return Still(planes, kind, features, (view.shape[1], view.shape[2]))

    def match(self, first: Still, second: Still) -> Pair:
        """Once per pair: find the motion."""
        with self._running(first.planes):
            motion = self._match(first.features, second.features)
            flow = motion.flow
            if flow is None:
                halfway = self._runner.field(motion, self._time(0.5))
                forward = halfway[:, 2:4] - halfway[:, :2]
                flow = torch.cat([forward, -forward])
            grid = tuple(max(1, side // CELL) for side in first.view_size)
            flow = resize_flow(flow.float(), grid)
        return Pair(first.planes, second.planes, first.kind, motion, flow)

    def final_flow(self, pair: Pair) -> Tensor:
        """2 x 2 x h x w: forward and backward, finer and truer than the pair's own `flow`."""
        with self._running(pair.first):
            flow: Tensor = self._runner.final_flow(pair.motion, self.quality)
        return flow

    def plan(
        self,
        pair: Pair,
        before: Pair | None = None,
        after: Pair | None = None,
        before_span: float = 1.0,
        after_span: float = 1.0,
    ) -> Pair:
        """Curve a pair's paths to fit its neighbours. A span is their duration over the pair's."""
        with self._running(pair.first):
            motion = self._bend(
                pair.motion,
                before and self._neighbour(before, before_span),
                after and self._neighbour(after, after_span),
            )
        return Pair(pair.first, pair.second, pair.kind, motion, pair.flow)

    def _neighbour(self, pair: Pair, span: float) -> Neighbour:
        return Neighbour(Motion((), (), pair.motion.flow), self._time(float(span)))

    def _field(self, motion: Motion, t: Tensor) -> Tensor:
        field: Tensor = self._runner.field(motion, t, self.quality).float()
        return field

    def _as_sources(self, *frames: Planes) -> list[list[Source]]:
        return [as_sources(planes, self.network.sampling) for planes in frames]

    def _between(
        self, first: list[Source], second: list[Source], kind: Kind, motion: Motion, t: Tensor
    ) -> list[Tensor]:
        return compose_planes(first, second, self._field(motion, t), self.network.sampling, kind)

    def painter(self, plan: Pair) -> Callable[[float], list[Tensor]]:
        """From a time to its planes, on the CPU. Past 1, the second frame's motion carries on."""
        sampling, first_come = self.network.sampling, threading.Lock()

        @functools.cache
        def sources() -> list[list[Source]]:
            with self._running(plan.first):
                return self._sources(plan.first, plan.second)

        def paint(t: float) -> list[Tensor]:
            with first_come:
                first, second = sources()
            with self._running(plan.first):
                if t > 1:
                    field = self._runner.steadied(plan.motion, continuation(plan.flow[1:], t - 1))
                    planes = compose_planes(second, second, field, sampling, plan.kind)
                else:
                    planes = self._frame(first, second, plan.kind, plan.motion, self._time(t))
                return on_host(planes)

        return paint

    def render(self, plan: Pair, times: Iterable[float]) -> Iterator[list[Tensor]]:
        return map(self.painter(plan), map(float, times))
