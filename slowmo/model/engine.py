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
from slowmo.model.planes import FusedPlanes, compose_planes
from slowmo.model.replay import Replayed, Result
from slowmo.model.warp import resize_flow

QUALITIES = ("fast", "balanced", "best")

FEWEST_FUSED_PIXELS = 100_000
"""Smaller frames are warped by torch: they would not repay loading the compiled kernel."""

Planes = Sequence[Tensor]


@dataclass(frozen=True)
class Still:
    """A source frame with its features."""

    planes: Sequence[Tensor]
    peak: float | None
    features: Features
    view_size: tuple[int, int]


@dataclass(frozen=True)
class Pair:
    """Two source frames and the motion between them."""

    first: Sequence[Tensor]
    second: Sequence[Tensor]
    peak: float | None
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
        self._encode = self._accelerated(network.encode)
        self._match = self._accelerated(network.match)
        self._bend = self._accelerated(network.bend)
        self._frame = self._accelerated(self._between)

    def _accelerated(self, stage: Callable[..., Result]) -> Callable[..., Result]:
        return Replayed(stage) if self._ours and self.device.type == "cuda" else stage

    @contextmanager
    def _running(self, planes: Planes) -> Iterator[None]:
        fuse = self._fusable and planes[0].numel() >= FEWEST_FUSED_PIXELS
        with torch.inference_mode(), autocast(self.device, self.precision), fusion.enabled(fuse):
            yield

    def _time(self, t: float) -> Tensor:
        return torch.full((1, 1, 1, 1), t, device=self.device)

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        """The size of the view that `prepare` wants for a frame of this size."""
        size: tuple[int, int] = self.network.view_size(height, width, self.quality)
        return size

    def prepare(self, planes: Sequence[Tensor], view: Tensor, peak: float | None = None) -> Still:
        """Once per frame. `view` (3 x h x w, RGB, 0 to 1) is for motion; `planes` get warped.

        Each plane is 2-D and covers the whole picture. Integer planes are kept within `peak`.
        """
        with self._running(planes):
            features = self._encode(view[None].to(self.device))
            planes = [plane.to(self.device) for plane in planes]
        return Still(planes, peak, features, (view.shape[1], view.shape[2]))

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
        return Pair(first.planes, second.planes, first.peak, motion, flow)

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
        return Pair(pair.first, pair.second, pair.peak, motion, pair.flow)

    def _field(self, motion: Motion, t: Tensor) -> Tensor:
        field: Tensor = self.network.field(motion, t, self.quality).float()
        return field

    def _between(
        self, first: Planes, second: Planes, peak: float | None, motion: Motion, t: Tensor
    ) -> list[Tensor]:
        return compose_planes(first, second, self._field(motion, t), self.network.sampling, peak)

    def render(self, plan: Pair, times: Iterable[float]) -> Iterator[list[Tensor]]:
        """The planes at each time, on the CPU. Past 1, the second frame's motion carries on."""
        sampling = self.network.sampling

        @functools.cache
        def composer(onward: bool) -> Callable[[Tensor], list[Tensor]]:
            first = plan.second if onward else plan.first
            if fusion.active():
                return FusedPlanes(first, plan.second, plan.peak)
            return lambda field: compose_planes(first, plan.second, field, sampling, plan.peak)

        for t in map(float, times):
            with self._running(plan.first):
                if t > 1:
                    planes = composer(True)(continuation(plan.flow[1:], t - 1))
                elif fusion.active():
                    planes = composer(False)(self._field(plan.motion, self._time(t)))
                else:
                    planes = self._frame(
                        plan.first, plan.second, plan.peak, plan.motion, self._time(t)
                    )
                if self.device.type == "cuda":
                    # Without blocking, the copies go to pinned memory, which is much faster.
                    planes = [plane.to("cpu", non_blocking=True) for plane in planes]
                    torch.cuda.current_stream(self.device).synchronize()
            yield [plane.cpu() for plane in planes]
