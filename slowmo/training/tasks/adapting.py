"""The cycle task as `adapt` runs it: on small crops where things move, with the long step added."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from slowmo.model.network import Network
from slowmo.training.data.crops import CropSampler
from slowmo.training.losses.interpolation import fine_detail, frame_loss
from slowmo.training.tasks.cycle import ChainBatch, Cycle, Terms, long_step

CANDIDATES = 6
TYPICAL_ERROR = 0.025
"""At this error the logarithmic loss is as steep as the paper's, so its weights still apply."""
LEAST_DETAIL = 0.99


class Chains(NamedTuple):
    """A step's share for one kind of term."""

    batch: int
    frames: int


class AdaptingBatch(NamedTuple):
    cycle: ChainBatch
    long_chains: Tensor


class Adapting(Cycle):
    """Only a shot's odd frames are ever answers, which leaves the even ones to validate on."""

    answers = slice(None, None, 2)

    def __init__(
        self,
        network: Network,
        sampler: CropSampler,
        terms: Terms,
        chains: tuple[Chains, Chains],
        zoom: float,
        teacher: Network,
        perceptual: nn.Module | None = None,
    ) -> None:
        """`chains` are for the cycle, which sees the first scale only, and for the long step."""
        super().__init__(network, sampler, lambda network: 0.0, 1, terms, teacher, perceptual)
        self.zoom, self.unscaled = zoom, sampler.at_first_scale()
        self.reference: Callable[[Tensor], Tensor] = lambda x: long_step(teacher, x, zoom)[0]
        longest = sampler.longest - 1 + sampler.longest % 2
        self.steps, self.long_steps = (
            torch.arange(min(frames, longest), device=sampler.device).expand(count, -1)
            for count, frames in chains
        )

    def sample_batch(self) -> AdaptingBatch:  # type: ignore[override]
        chains, long_chains = (
            sampler.sample(steps, stride=2, candidates=CANDIDATES).transpose(0, 1).contiguous()
            for sampler, steps in ((self.unscaled, self.steps), (self.sampler, self.long_steps))
        )
        return AdaptingBatch(ChainBatch(chains, self._times()), long_chains)

    def forward(self, batch: AdaptingBatch, progress: Tensor) -> Tensor:  # type: ignore[override]
        loss, terms = super().forward(batch.cycle, progress), self.terms
        if not terms.long_step:
            return loss
        made, truth = long_step(self.network, batch.long_chains, self.zoom)
        loss = loss + terms.long_step * self._error(made, truth)
        if terms.detail:
            # Blur is the cheapest way to a lower error. One chain is enough to show it.
            with torch.no_grad():
                wanted = fine_detail(self.reference(batch.long_chains[:, :1]))
            kept = fine_detail(made[:: batch.long_chains.shape[1]]) / wanted
            loss = loss + terms.detail * (LEAST_DETAIL - kept).relu().mean()
        return loss

    def _distance(self, made: Tensor, truth: Tensor) -> Tensor:
        return TYPICAL_ERROR * frame_loss(made, truth).mean()
