"""Learning from low-rate video alone, as in Reda et al.: every frame is its own answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slowmo.model.network import Motion, Neighbour, Network
from slowmo.model.ops.warp import resize, resize_flow
from slowmo.training.data.crops import CHAIN_FRAMES, CropSampler
from slowmo.training.losses.interpolation import (
    charbonnier,
    predict,
    psnr,
    smoothness_loss,
    warp_error,
)
from slowmo.training.tasks.task import TrainingTask

Validator = Callable[[Network], float]


@dataclass(frozen=True)
class Terms:
    """The weight of each loss term, for pictures from 0 to 1. The defaults are the paper's."""

    cycle: float = 1.0
    teacher: float = 2.0
    long_step: float = 0.0
    detail: float = 0.0
    warp: float = 3.0
    smoothness: float = 0.03
    perceptual: float = 2.45e-5


class ChainBatch(NamedTuple):
    chains: Tensor
    t: Tensor


class Between(NamedTuple):
    frames: Tensor
    """K-1 x N x 3 x H x W: one frame inside each pair."""
    motion: Motion


def views_of(frames: Tensor, zoom: float) -> Tensor:
    size = tuple(round(zoom * side) for side in frames.shape[-2:])
    return F.adaptive_avg_pool2d(frames, (size[0], size[1])) if zoom < 1 else resize(frames, size)


def between(network: Network, chains: Tensor, t: Tensor, zoom: float = 1) -> Between:
    """Interpolate N chains of K frames (K x N x 3 x H x W), each at its own time in `t`.

    Motion is found in views `zoom` times the frames' size.
    """
    length, count = chains.shape[:2]
    frames = chains.flatten(0, 1)
    motion = network.match_frames(views_of(frames, zoom), count)
    if length > 2 and motion.flow is not None:
        follows = (torch.arange(len(frames) - count, device=t.device) >= count).float()
        before, after = (
            Neighbour(motion.flow.roll(shift, 0), span.view(-1, 1, 1, 1))
            for shift, span in ((count, follows), (-count, follows.flip(0)))
        )
        motion = network.with_acceleration(motion, before, after)
    flow_t = network.intermediate_flow(motion, t.repeat(length - 1, 1, 1, 1))
    made = predict(network, frames[:-count], frames[count:], flow_t)
    return Between(made.unflatten(0, (length - 1, count)), motion)


def long_step(network: Network, chains: Tensor, zoom: float = 1) -> tuple[Tensor, Tensor]:
    """Every second frame as predicted from the others, and as it really is."""
    halfway = chains.new_full((chains.shape[1], 1, 1, 1), 0.5)
    made = between(network, chains[::2], halfway, zoom).frames
    return made.flatten(0, 1), chains[1:-1:2].flatten(0, 1)


def long_step_score(network: Network, validation_set: Sequence[Tensor]) -> float:
    """The mean PSNR of every second frame of some batches of chains."""
    return torch.cat([psnr(*long_step(network, chains)) for chains in validation_set]).mean().item()


class Cycle(TrainingTask):
    """A batch holds chains of frames. Each three in a row are one of the paper's triplets."""

    zoom = 1.0
    answers = slice(None)
    """Which of a chain's inner frames the rebuilt ones are compared with."""

    def __init__(
        self,
        network: Network,
        sampler: CropSampler,
        validator: Validator,
        chains: int,
        terms: Terms,
        teacher: Network | None = None,
        perceptual: nn.Module | None = None,
    ) -> None:
        super().__init__(network)
        self.sampler, self.validator, self.terms = sampler, validator, terms
        # Held as functions, so that they are neither trained, saved nor put in training mode.
        self.teach = teacher and partial(between, teacher.eval())
        self.perceive = perceptual and perceptual.forward
        length = CHAIN_FRAMES if sampler.longest >= CHAIN_FRAMES else 3
        self.steps = torch.arange(length, device=sampler.device).expand(chains, -1)

    def sample_batch(self) -> ChainBatch:
        chains = self.sampler.sample(self.steps).transpose(0, 1).contiguous()
        return ChainBatch(chains, self._times())

    def _times(self) -> Tensor:
        return torch.randint(1, 8, (len(self.steps), 1, 1, 1), device=self.steps.device) / 8

    def forward(self, batch: ChainBatch, progress: Tensor) -> Tensor:
        (chains, t), terms = batch, self.terms
        loss = t.new_zeros(())
        if not (terms.cycle or terms.teacher):
            return loss
        hidden = between(self.network, chains, t, self.zoom)
        if terms.teacher and self.teach:
            with torch.no_grad():
                taught = self.teach(chains, t, self.zoom).frames.flatten(0, 1)
            loss = loss + terms.teacher * charbonnier(hidden.frames.flatten(0, 1), taught).mean()
        if terms.cycle:
            again = between(self.network, hidden.frames, 1 - t, self.zoom)
            made, truth = (each[self.answers] for each in (again.frames, chains[1:-1]))
            error = self._error(made.flatten(0, 1), truth.flatten(0, 1))
            flow_error = 2 * self._flow_error(chains, hidden)
            flow_error = flow_error + self._flow_error(hidden.frames, again)
            loss = loss + terms.cycle * error + flow_error / 3
        return loss

    def _distance(self, made: Tensor, truth: Tensor) -> Tensor:
        return charbonnier(made, truth).mean()

    def _error(self, made: Tensor, truth: Tensor) -> Tensor:
        error = self._distance(made, truth)
        if self.perceive:
            error = error + self.terms.perceptual * self.perceive(made, truth).mean()
        return error

    def _flow_error(self, chains: Tensor, found: Between) -> Tensor:
        flow = found.motion.flow
        if flow is None or not (self.terms.warp or self.terms.smoothness):
            return chains.new_zeros(())
        first, second = chains[:-1].flatten(0, 1).detach(), chains[1:].flatten(0, 1).detach()
        terms, pictures = self.terms, torch.cat([first, second])
        enlarged = resize_flow(flow, pictures.shape[-2:])
        error = (terms.warp * warp_error(pictures, enlarged)).mean()
        return error + terms.smoothness * smoothness_loss(flow).mean()

    def validate(self) -> float:
        return self.validator(self.network)
