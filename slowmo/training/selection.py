"""Scoring adapted weights on frames kept out of training, and remembering the best."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from slowmo.model.network import Network
from slowmo.training.data.crops import as_pictures
from slowmo.training.losses.interpolation import psnr
from slowmo.training.tasks.cycle import between, long_step_score

WIDEST_LEAD = 1.5
MARGIN = 0.1
"""In dB. A smaller gain on so few frames is as likely to be luck."""
CONVINCING = 1.0
"""In dB. Below it the scores can rise while true quality falls, mostly on the last of the way."""


class ValidationScores(NamedTuple):
    """Two PSNRs on held-out frames. Each can be raised in ways that the other one punishes."""

    long_step: float
    """Predicted from the frames on either side: a true answer, but at twice the real motion."""
    cycle: float
    """Rebuilt from new frames on either side: the real motion, but blind to errors that cancel."""


def estimate(long_step_gain: float, cycle_gain: float) -> float:
    """The true gain, as far as the gains in both scores tell it."""
    # A cycle that runs far ahead has learned errors that cancel, and says nothing of quality.
    if cycle_gain - long_step_gain > WIDEST_LEAD:
        return long_step_gain
    return (long_step_gain + cycle_gain) / 2


class CheckpointSelector:
    def __init__(self, windows: Sequence[Tensor], device: torch.device) -> None:
        self.windows = [as_pictures(window.to(device))[:, None] for window in windows]
        self.scores: list[ValidationScores] = []
        self.gain = 0.0
        """The estimated gain of the best weights, which are the first until others earn it."""
        self.best: dict[str, Tensor] = {}
        self.start: dict[str, Tensor] = {}

    def score(self, network: Network) -> ValidationScores:
        rebuilt = []
        for window in self.windows:
            t = window.new_full((1, 1, 1, 1), 0.25)
            again = between(network, between(network, window, t).frames, 1 - t).frames
            rebuilt.append(psnr(again[:, 0], window[1:-1, 0]))
        return ValidationScores(
            long_step_score(network, self.windows), torch.cat(rebuilt).mean().item()
        )

    def _gain(self, network: Network) -> float:
        self.scores.append(self.score(network))
        first, last = self.scores[0], self.scores[-1]
        return estimate(last.long_step - first.long_step, last.cycle - first.cycle)

    def __call__(self, network: Network) -> float:
        """The mean of the first weights' scores, plus the estimated gain since."""
        gain = self._gain(network)
        if not self.best or gain > max(self.gain, MARGIN):
            self.gain = gain
            self.best = {name: value.clone() for name, value in network.state_dict().items()}
            self.start = self.start or self.best
        return fmean(self.scores[0]) + gain

    @torch.no_grad()
    def settle(self, network: Network) -> float:
        """Give `network` the best weights, or go halfway to them if in doubt; returns the gain."""
        network.load_state_dict(self.best)
        if not 0 < self.gain < CONVINCING:
            return self.gain
        network.load_state_dict({name: (w + self.start[name]) / 2 for name, w in self.best.items()})
        gain = self._gain(network)
        if gain <= 0:
            network.load_state_dict(self.start)
        return max(gain, 0)
