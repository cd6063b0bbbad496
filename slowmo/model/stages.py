"""The steps from source planes to new ones, on one device: encode, match, plan, paint."""

import copy
import functools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from slowmo.device import Mode
from slowmo.model import kernels
from slowmo.model.cuda_graphs import Graphed, on_host
from slowmo.model.jit.tracing import Workspaces
from slowmo.model.kernels.cpu import traced
from slowmo.model.network import Features, Motion, Neighbour, Network
from slowmo.model.ops.compose import Source
from slowmo.model.ops.planes import SampleRange, as_sources, compose_planes
from slowmo.model.ops.warp import resize_flow
from slowmo.model.slowmonet.blocks import CELL
from slowmo.model.slowmonet.trajectories import continuation

Planes = Sequence[Tensor]
Sources = list[list[Source]]
"""The planes of both frames, ready to be sampled."""


@dataclass(frozen=True)
class EncodedFrame:
    """A source frame with its features."""

    planes: Sequence[Tensor]
    sample_range: SampleRange
    features: Features
    view_size: tuple[int, int]


@dataclass(frozen=True)
class Pair:
    """Two source frames and the motion between them."""

    first: Sequence[Tensor]
    second: Sequence[Tensor]
    sample_range: SampleRange
    motion: Motion
    flow: Tensor
    """2 x 2 x h x w: forward and backward, on a grid a quarter the size of the view."""


@functools.lru_cache(256)
def _constant(value: float, device: torch.device) -> Tensor:
    # Copied from main memory, and so complete before another stream can see it.
    return torch.tensor([[[[value]]]], dtype=torch.float32, device=device)


class Stages:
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
        self.network, workspaces = network, Workspaces()

        def staged[Result](
            stage: Callable[..., Result], to_host: bool = False
        ) -> Callable[..., Result]:
            if mode.traced:
                return kernels.preferring(
                    traced(stage, mode.precision == torch.int8, workspaces), stage
                )
            return Graphed(stage, to_host) if mode.graphs else stage

        self._encode = staged(network.encode)
        self._match = staged(network.match)
        self._accelerate = staged(network.with_acceleration)
        self._sources = staged(self._as_sources)
        self._frame = staged(self._between, to_host=True)
        self._recent: deque[tuple[Planes, list[Source]]] = deque(maxlen=2)
        """A pair's second frame is the next pair's first."""

    def _time(self, t: float) -> Tensor:
        return _constant(t, self.device)

    def prepare(self, planes: Planes, view: Tensor, sample_range: SampleRange) -> EncodedFrame:
        features = self._encode(view[None].to(self.device))
        planes = [plane.to(self.device) for plane in planes]
        return EncodedFrame(planes, sample_range, features, (view.shape[1], view.shape[2]))

    def match(self, first: EncodedFrame, second: EncodedFrame) -> Pair:
        motion = self._match(first.features, second.features)
        flow = motion.flow
        if flow is None:
            halfway = self.network.intermediate_flow(motion, self._time(0.5))
            forward = halfway.flow_t1 - halfway.flow_t0
            flow = torch.cat([forward, -forward])
        grid = tuple(max(1, side // CELL) for side in first.view_size)
        flow = resize_flow(flow.float(), grid)
        return Pair(first.planes, second.planes, first.sample_range, motion, flow)

    def final_flow(self, motion: Motion) -> Tensor:
        return self.network.final_flow(motion, self.quality)

    def plan(self, pair: Pair, *sides: Neighbour | None) -> Pair:
        neighbours = (s and Neighbour(s.flow, self._time(float(s.span))) for s in sides)
        return replace(pair, motion=self._accelerate(pair.motion, *neighbours))

    def sources(self, pair: Pair) -> Sources:
        both = []
        for planes in (pair.first, pair.second):
            known = [made for held, made in list(self._recent) if held is planes]
            both.append(known[0] if known else self._sources(planes, pair.sample_range))
        self._recent.append((pair.second, both[1]))
        return both

    def paint(self, plan: Pair, sources: Sources, t: float) -> list[Tensor]:
        if t <= 1:
            return on_host(self._frame(sources, plan.sample_range, plan.motion, self._time(t)))
        flow_t = self.network.steadied(
            plan.motion, continuation(self.final_flow(plan.motion)[1:], t - 1)
        )
        last, sampling = sources[1], self.network.sampling
        return on_host(compose_planes(last, last, flow_t, sampling, plan.sample_range))

    def _as_sources(self, planes: Planes, sample_range: SampleRange) -> list[Source]:
        return as_sources(planes, self.network.sampling, sample_range)

    def _between(
        self, sources: Sources, sample_range: SampleRange, motion: Motion, t: Tensor
    ) -> list[Tensor]:
        first, second = sources
        flow_t = self.network.intermediate_flow(motion, t, self.quality)
        flow_t = flow_t._replace(packed=flow_t.packed.float())
        return compose_planes(first, second, flow_t, self.network.sampling, sample_range)
