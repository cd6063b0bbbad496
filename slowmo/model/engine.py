"""A network ready for use: a frame's own planes in, in-between planes out."""

import functools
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
from slowmo.model.network import Features, Motion, Neighbour, Network
from slowmo.model.paths import continuation
from slowmo.model.planes import PLAIN, FusedPlanes, Kind, compose_planes
from slowmo.model.replay import Replayed, Result
from slowmo.model.warp import resize_flow

QUALITIES = ("fast", "balanced", "best")

FEWEST_FUSED_PIXELS = 100_000
"""Smaller frames are warped by torch: they would not repay loading the compiled kernel."""
PIXELS_THAT_REPAY_COMPILING = 100e6
"""Making this many with torch loses about the time that the kernels take to compile."""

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
        self._fusable = self._ours and self.device.type == "cpu"
        self._expected = 0.0
        self._encode = self._accelerated(network.encode)
        self._match = self._accelerated(network.match)
        self._bend = self._accelerated(network.bend)
        self._frame = self._accelerated(self._between)

    def _accelerated(self, stage: Callable[..., Result]) -> Callable[..., Result]:
        return Replayed(stage) if self._ours and self.device.type == "cuda" else stage

    def expect(self, pixels: float) -> None:
        """Announce work. Kernels are not compiled until all that was announced would repay it."""
        self._expected += pixels

    @functools.cached_property
    def _compiled(self) -> bool:
        return fusion.compiled()

    @contextmanager
    def _running(self, planes: Planes) -> Iterator[None]:
        fuse = self._fusable and planes[0].numel() >= FEWEST_FUSED_PIXELS
        if fuse and 0 < self._expected < PIXELS_THAT_REPAY_COMPILING:
            fuse = self._compiled
        with torch.inference_mode(), autocast(self.device, self.precision), fusion.enabled(fuse):
            yield

    def _time(self, t: float) -> Tensor:
        return torch.full((1, 1, 1, 1), t, device=self.device)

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
                halfway = self.network.field(motion, self._time(0.5))
                forward = halfway[:, 2:4] - halfway[:, :2]
                flow = torch.cat([forward, -forward])
            grid = tuple(max(1, side // CELL) for side in first.view_size)
            flow = resize_flow(flow.float(), grid)
        return Pair(first.planes, second.planes, first.kind, motion, flow)

    def final_flow(self, pair: Pair) -> Tensor:
        """2 x 2 x h x w: forward and backward, finer and truer than the pair's own `flow`."""
        with self._running(pair.first):
            flow: Tensor = self.network.final_flow(pair.motion, self.quality)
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
                before and Neighbour(before.motion, self._time(float(before_span))),
                after and Neighbour(after.motion, self._time(float(after_span))),
            )
        return Pair(pair.first, pair.second, pair.kind, motion, pair.flow)

    def _field(self, motion: Motion, t: Tensor) -> Tensor:
        field: Tensor = self.network.field(motion, t, self.quality).float()
        return field

    def _between(
        self, first: Planes, second: Planes, kind: Kind, motion: Motion, t: Tensor
    ) -> list[Tensor]:
        return compose_planes(first, second, self._field(motion, t), self.network.sampling, kind)

    def painter(self, plan: Pair) -> Callable[[float], list[Tensor]]:
        """From a time to its planes, on the CPU. Past 1, the second frame's motion carries on."""
        sampling = self.network.sampling

        @functools.cache
        def composer(onward: bool) -> Callable[[Tensor], list[Tensor]]:
            first = plan.second if onward else plan.first
            if fusion.active():
                return FusedPlanes(first, plan.second, plan.kind)
            return lambda field: compose_planes(first, plan.second, field, sampling, plan.kind)

        def paint(t: float) -> list[Tensor]:
            with self._running(plan.first):
                if t > 1:
                    planes = composer(True)(continuation(plan.flow[1:], t - 1))
                elif fusion.active():
                    planes = composer(False)(self._field(plan.motion, self._time(t)))
                else:
                    planes = self._frame(
                        plan.first, plan.second, plan.kind, plan.motion, self._time(t)
                    )
                if self.device.type == "cuda":
                    # Without blocking, the copies go to pinned memory, which is much faster.
                    planes = [plane.to("cpu", non_blocking=True) for plane in planes]
                    torch.cuda.current_stream(self.device).synchronize()
            return [plane.cpu() for plane in planes]

        return paint

    def render(self, plan: Pair, times: Iterable[float]) -> Iterator[list[Tensor]]:
        return map(self.painter(plan), map(float, times))
