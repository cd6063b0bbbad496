"""Estimating a model's gain from held-out frames, rendered as `interpolate` would render them."""

import copy
from collections.abc import Sequence
from fractions import Fraction
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo import metrics
from slowmo.frame import Frame
from slowmo.model import checkpoint
from slowmo.model.engine import Engine
from slowmo.model.network import Network
from slowmo.model.slowmonet.flow import luma
from slowmo.model.slowmonet.net import SlowmoNet
from slowmo.render.options import Timing
from slowmo.render.shots import Analysis
from slowmo.render.stream import render
from slowmo.training import workers
from slowmo.training.data.crops import CHAIN_FRAMES, as_pictures
from slowmo.training.data.matched_shots import view_zoom
from slowmo.training.losses.interpolation import fine_detail
from slowmo.training.tasks.cycle import views_of

HIGHEST_PSNR = 55.0
"""So that frames that hardly change don't rule a mean."""
CARRIED_OVER = 0.75
"""The share of the scores' gain that frames at the real rate were found to get."""
WIDEST_LEAD = 3
"""The cycle's gain counts up to this many times the long step's."""
STEADY = 0.2
"""From this `persistence` on, the cycle counts as much as the long step."""
LEAST_SHARPNESS = 0.975


class ValidationScores(NamedTuple):
    """Two PSNRs, each of which can be raised in ways that the other one punishes, and sharpness."""

    long_step: float
    """Predicted from the frames on either side: a true answer, but at twice the real motion."""
    cycle: float
    """Rebuilt from new frames on either side: the real motion, but blind to errors that cancel."""
    sharpness: float
    """Of the new frames at the real rate, over that of the frames around them."""


class Estimate(NamedTuple):
    gain: float = 0.0
    """In dB."""
    sharpness: float = 1.0
    """Over that of the starting model's frames."""

    @property
    def blurs(self) -> bool:
        return self.sharpness < LEAST_SHARPNESS

    def beats(self, gain: float) -> bool:
        return self.gain > gain and not self.blurs


def estimate(before: ValidationScores, after: ValidationScores, persistence: float) -> Estimate:
    """The true gain, as far as the gains in both scores tell it."""
    long_step, cycle = after.long_step - before.long_step, after.cycle - before.cycle
    # A cycle that runs far ahead has learned errors that cancel, and says nothing more of quality.
    cycle = min(cycle, max(long_step, WIDEST_LEAD * long_step))
    # It also assumes that motion carries on. Jitter, such as that of cells, does not.
    weight = min(1, max(0, persistence / STEADY)) / 2
    gain = CARRIED_OVER * (long_step + weight * (cycle - long_step))
    return Estimate(gain, after.sharpness / before.sharpness)


@torch.no_grad()
def persistence(windows: Sequence[Tensor], zoom: float) -> float:
    """From 1, where motion carries on from pair to pair, through 0 to -1, where it reverses."""
    network, found = checkpoint.load(), []
    for window in windows:
        views = views_of(as_pictures(_middle(window)), min(1, zoom))
        views = F.interpolate(views, network.view_size(views.shape[2], views.shape[3], "fast"))
        flow = network.match_frames(views, 1).flow
        assert flow is not None
        forward, backward = flow.chunk(2)
        into, out = -backward[:-1], forward[1:]
        likeness = 2 * (into * out).sum(1) / ((into.square() + out.square()).sum(1) + 1e-3)
        change = luma(views).diff(2, dim=0)[:, 0].square()
        weights = F.adaptive_avg_pool2d(change, (out.shape[2], out.shape[3]))
        found.append(float((likeness * weights).sum() / (weights.sum() + 1e-12)))
    return fmean(found)


def _middle(window: Tensor) -> Tensor:
    """Up to `CHAIN_FRAMES` frames, of which every second one is still held out."""
    start = 2 * (max(0, len(window) - CHAIN_FRAMES) // 4)
    return window[start : start + CHAIN_FRAMES]


def _halfway(engine: Engine, pictures: Tensor) -> Tensor:
    """The new frame in each pair of T x H x W x 3 bytes."""
    rate = Fraction(1)
    frames = (
        Frame.from_array(picture.contiguous().numpy(), Fraction(number), rate)
        for number, picture in enumerate(pictures)
    )
    schedule, analysis = Timing(Fraction(2)).schedule(rate), Analysis(rate, False, False)
    made = render(engine, frames, schedule, analysis, stop=2 * len(pictures) - 2)
    return torch.stack([torch.from_numpy(frame.to_array()) for frame in islice(made, 1, None, 2)])


def _psnrs(made: Tensor, truth: Tensor) -> list[float]:
    return [min(HIGHEST_PSNR, metrics.psnr(*pair)) for pair in zip(made, truth, strict=True)]


class Validator:
    """Scores a model whose weights and `view_scale` may differ from those of `start`."""

    def __init__(
        self, windows: Sequence[Tensor], start: Network, device: str, zoom: float = 1
    ) -> None:
        """`zoom` is the size of `start`'s view over that of the windows' frames."""
        self.windows, self.start, self.zoom = windows, start, zoom
        # One engine for every model, which then compiles each size only once.
        self.engine = Engine(copy.deepcopy(start), "balanced", device)

    def _load(self, network: Network, window: Tensor) -> None:
        own = self.engine.network
        if isinstance(own, SlowmoNet):
            # A part of a frame must be seen at the scale of the whole.
            own.view_scale = 1
            usual = view_zoom(own, *window.shape[1:3])
            own.view_scale = self.zoom * view_scale(network) / view_scale(self.start) / usual

    def score(self, network: Network, windows: Sequence[Tensor] = ()) -> ValidationScores:
        """On its own windows, unless others are given."""
        self.engine.network.load_state_dict(network.state_dict())
        long_step, cycle, sharpness = [], [], []
        for window in windows or self.windows:
            self._load(network, window)
            long_step += _psnrs(_halfway(self.engine, window[::2]), window[1::2])
            chain = _middle(window)
            new = _halfway(self.engine, chain)
            cycle += _psnrs(_halfway(self.engine, new)[::2], chain[1::2])
            details = [fine_detail(as_pictures(each)).mean().item() for each in (new, chain)]
            sharpness.append(details[0] / details[1])
        # Workers must agree to the last digit, or they would choose differently.
        return ValidationScores(*workers.largest(*map(fmean, (long_step, cycle, sharpness))))


def view_scale(network: Network) -> float:
    return network.view_scale if isinstance(network, SlowmoNet) else 1.0
