"""A network ready for use: a frame's own planes in, in-between planes out."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from slowmo.device import CPU, Mode, choose_device, is_auto
from slowmo.errors import UsageError
from slowmo.model import checkpoint
from slowmo.model.cuda_graphs import PLAIN_CALLS
from slowmo.model.executor import Executor, fastest_mode
from slowmo.model.network import Neighbour, Network
from slowmo.model.ops.planes import PLAIN, SampleRange
from slowmo.model.ops.warp import resize
from slowmo.model.selftest import SelfTest, sample_pair
from slowmo.model.slowmonet.blocks import CELL
from slowmo.model.stages import EncodedFrame, Pair, Stages

QUALITIES = ("fast", "balanced", "best")


def _pixels(planes: Sequence[Tensor], view_size: Sequence[int]) -> int:
    return max(planes[0].numel() if len(planes) else 0, view_size[0] * view_size[1])


def _pixels_of(pair: Pair) -> int:
    return _pixels(pair.first, [CELL * side for side in pair.flow.shape[2:]])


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
        self.is_ours = self.network.architecture == "slowmo"
        """Other networks run as their authors run them, with none of our layers."""
        fixed = isinstance(device, Mode)
        self.may_use_cpu = isinstance(device, str) and is_auto(device)
        if isinstance(device, str):
            wanted = fastest_mode(choose_device(device), precision, self.is_ours)
            device = INFERENCE.verified(wanted, self.may_use_cpu)
            if device.device == CPU != wanted.device:
                device = fastest_mode(CPU, ours=self.is_ours)
        self._executor = Executor(self.network, quality, device, fixed, self.may_use_cpu)
        self._run = self._executor.run

    @property
    def mode(self) -> Mode:
        return self._executor.mode

    @property
    def device(self) -> torch.device:
        return self.mode.device

    @property
    def precision(self) -> torch.dtype:
        return self.mode.precision

    def expect(self, pixels: float) -> None:
        """Announce work. Kernels are not compiled until all that was announced would repay it."""
        if pixels:  # A clip of unknown length announces none.
            self._executor.expected_pixels = (self._executor.expected_pixels or 0) + pixels

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        """The size of the view that `prepare` wants for a frame of this size."""
        return self.network.view_size(height, width, self.quality)

    def prepare(
        self, planes: Sequence[Tensor], view: Tensor, sample_range: SampleRange = PLAIN
    ) -> EncodedFrame:
        """Once per frame. `view` (3 x h x w, RGB, 0 to 1) is for motion; `planes` get warped.

        Each plane is 2-D and covers the whole picture.
        """
        return self._run(
            Stages.prepare, _pixels(planes, view.shape[1:]), planes, view, sample_range
        )

    def match(self, first: EncodedFrame, second: EncodedFrame) -> Pair:
        """Once per pair: find the motion."""
        return self._run(Stages.match, _pixels(first.planes, first.view_size), first, second)

    def final_flow(self, pair: Pair) -> Tensor:
        """2 x 2 x h x w: forward and backward, finer and truer than the pair's own `flow`."""
        return self._run(Stages.final_flow, _pixels_of(pair), pair.motion)

    def plan(
        self,
        pair: Pair,
        before: Pair | None = None,
        after: Pair | None = None,
        before_span: float = 1.0,
        after_span: float = 1.0,
    ) -> Pair:
        """Curve a pair's paths to fit its neighbours. A span is their duration over the pair's."""
        earlier = before and Neighbour(before.motion.flow, before_span)
        later = after and Neighbour(after.motion.flow, after_span)
        return self._run(Stages.plan, _pixels_of(pair), pair, earlier, later)

    def painter(self, plan: Pair) -> Callable[[float], list[Tensor]]:
        """From a time to its planes, on the CPU. Past 1, the second frame's motion carries on."""
        first_come = threading.Lock()
        sources = functools.cache(lambda: self._run(Stages.sources, _pixels_of(plan), plan))

        def paint(t: float) -> list[Tensor]:
            with first_come:
                both = sources()
            return self._run(Stages.paint, _pixels_of(plan), plan, both, t)

        return paint

    def render(self, plan: Pair, times: Iterable[float]) -> Iterator[list[Tensor]]:
        return map(self.painter(plan), map(float, times))


def halfway(engine: Engine, pictures: Tensor) -> Tensor:
    """3 x H x W bytes: the frame between two pictures (2 x 3 x H x W, from 0 to 1)."""
    views = resize(pictures, engine.view_size(*pictures.shape[2:]))
    frames = (255 * pictures).round().byte()
    prepare = functools.partial(engine.prepare, sample_range=SampleRange(255, grainy=3))
    pair = engine.match(*map(prepare, map(list, frames), views, strict=True))
    return torch.stack(engine.painter(engine.plan(pair, pair, pair))(0.5))


def _sample_frames(mode: Mode) -> Tensor:
    """Large enough for the kernels. Graphs are captured on other frames than they replay."""
    network, frames = checkpoint.load(), []
    for quality in ("balanced", "best"):
        engine = Engine(network, quality, mode)
        for _ in range(PLAIN_CALLS + 1 if mode.graphs else 0):
            halfway(engine, sample_pair(160, 256, 2).flip(2))
        frames.append(halfway(engine, sample_pair(160, 256)))
    return torch.stack(frames).float()


INFERENCE = SelfTest("inference", _sample_frames, tolerance=0.002)
"""A quarter of a level of 255. Rounding to float16 comes to a twentieth of that."""
