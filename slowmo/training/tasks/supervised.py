"""Supervised training: generated scenes with exact motion, mixed with real frames held back."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model import kernels
from slowmo.model.network import Neighbour, Network
from slowmo.model.ops.compose import Source, compose
from slowmo.model.slowmonet.blocks import CELL
from slowmo.model.slowmonet.flow import COARSE_MATCH
from slowmo.model.slowmonet.net import Paths, SlowmoNet
from slowmo.training.data import scenes
from slowmo.training.data.crops import CropSampler, pick, recolour
from slowmo.training.data.labels import FlowLabels, joined
from slowmo.training.data.teacher import chained_labels
from slowmo.training.losses.interpolation import (
    alignment_loss,
    flow_loss,
    frame_loss,
    interpolate,
    matching_loss,
    predict,
    psnr,
)
from slowmo.training.losses.labelled import labelled_flow_loss, motion_weights
from slowmo.training.tasks.task import TrainingTask, seeded

GAP_WEIGHTS = (0, 0, 5, 1.5, 2.5, 0.5, 0.7, 0, 0.7)
"""How often a pair's two frames are this many frames of the clip apart."""

WIDE_GAP = 4
"""From this gap on, the teacher has a frame to stop at on either side of the hidden one."""

CHAIN_PAIRS = 4
"""Pairs in a row, so that each can learn its curvature from the others."""

VALIDATION_SAMPLES = 96


class Mix(NamedTuple):
    """How many pairs of each kind a batch holds, in order. The first three have flow labels."""

    generated: int
    pasted: int
    """Real pairs with generated things over them."""
    wide: int
    lone: int
    chains: int
    """Of `CHAIN_PAIRS` real pairs each."""

    @classmethod
    def of(cls, batch_size: int, longest_shot: int, teaches: bool) -> Mix:
        chains = (batch_size + 3) // 12 if longest_shot > 2 * CHAIN_PAIRS else 0
        generated = max(1, round(batch_size / 6))
        pasted = round(batch_size / 6) * teaches
        wide = round(batch_size / 8) * (teaches and longest_shot > WIDE_GAP)
        lone = batch_size - generated - pasted - wide - CHAIN_PAIRS * chains
        return cls(generated, pasted, wide, lone, chains)


class TripletBatch(NamedTuple):
    first: Tensor
    truth: Tensor
    second: Tensor
    t: Tensor
    neighbour_scales: Tensor
    """What multiplies the flows of the pairs before and after."""
    generated: FlowLabels
    pasted: tuple[FlowLabels, Tensor] | None
    """The labels of what was pasted, and the bare triplets for the teacher."""
    wide: Tensor | None
    """For the teacher: five frames across each wide gap."""


class Supervised(TrainingTask):
    use_triton = True

    def __init__(
        self,
        network: Network,
        sampler: CropSampler,
        held_out: CropSampler,
        batch_size: int,
        polish: bool = True,
    ) -> None:
        """Without `polish`, the stage that only the best quality uses is left as it is."""
        super().__init__(network)
        self.sampler, self.polish = sampler, polish
        self.mix = mix = Mix.of(batch_size, sampler.longest, isinstance(network, SlowmoNet))
        if isinstance(network, SlowmoNet):
            network.polisher.requires_grad_(polish)
        self.gap_weights = torch.tensor(GAP_WEIGHTS, device=sampler.device)
        chain = [0.0, *[1.0] * (CHAIN_PAIRS - 1)]
        links = [0.0] * (batch_size - CHAIN_PAIRS * mix.chains) + chain * mix.chains
        self.follows = torch.tensor(links, device=sampler.device).view(-1, 1, 1, 1)
        with seeded(0, sampler.device):
            count = min(VALIDATION_SAMPLES, 4 * batch_size)
            self.validation_set = self._real(held_out, count, pairs=1)

    def _gaps(self, sampler: CropSampler, count: int, pairs: int, least: int = 0) -> Tensor:
        gaps = torch.arange(len(GAP_WEIGHTS), device=sampler.device)
        fits = (gaps >= least) & (gaps * pairs < sampler.longest)
        return pick((self.gap_weights * fits).expand(count, -1), 1)

    def _real(self, sampler: CropSampler, count: int, pairs: int) -> tuple[Tensor, Tensor]:
        """Triplets (N x 3 x 3 x S x S) and the times of their middle frames."""
        device, gap = sampler.device, self._gaps(sampler, count, pairs)
        inside = 1 + (torch.rand(count, pairs, device=device) * (gap - 1)).long().minimum(gap - 2)
        starts = torch.arange(pairs, device=device) * gap
        steps = torch.stack([starts, starts + inside, starts + gap], 2).flatten(1)
        crops = recolour(sampler.sample(steps, pan=0.25))
        return crops.unflatten(1, (pairs, 3)).flatten(0, 1), (inside / gap).view(-1, 1, 1, 1)

    def _wide(self, count: int) -> tuple[Tensor, Tensor]:
        """Five frames spread over each gap, and the times of their middle ones."""
        gap = self._gaps(self.sampler, count, pairs=1, least=WIDE_GAP)
        steps = torch.arange(5, device=gap.device) * gap // 4
        crops = recolour(self.sampler.sample(steps, pan=0.25))
        return crops, (steps[:, 2:3] / gap).view(-1, 1, 1, 1)

    def _textures(self, count: int, each: int) -> Tensor:
        stills = torch.zeros(count * each, 1, dtype=torch.long, device=self.sampler.device)
        return recolour(self.sampler.sample(stills))[:, 0].unflatten(0, (count, each))

    def sample_batch(self) -> TripletBatch:
        mix, device = self.mix, self.sampler.device
        t = 0.03 + 0.94 * torch.rand(mix.generated, 1, 1, 1, device=device)
        made = scenes.generate(self._textures(mix.generated, scenes.TEXTURES), t)
        parts, pasted, wide = [(made.frames, t)], None, None
        if mix.pasted:
            bare, t = self._real(self.sampler, mix.pasted, pairs=1)
            covered = scenes.paste(bare, self._textures(mix.pasted, 2), t)
            pasted = covered.labels, bare
            parts.append((covered.frames, t))
        if mix.wide:
            wide, t = self._wide(mix.wide)
            parts.append((wide[:, ::2], t))
        for count, pairs in ((mix.lone, 1), (mix.chains, CHAIN_PAIRS)):
            if count:
                parts.append(self._real(self.sampler, count, pairs))
        frames, times = (torch.cat(each) for each in zip(*parts, strict=True))
        # The middle frame is the answer, so it stays clean.
        first, second = scenes.with_grain(frames[:, ::2]).transpose(0, 1).contiguous()
        # Real clips freeze and drop frames, and then a neighbour's speed says nothing of a curve.
        luck = torch.rand(2, *times.shape, device=device)
        scales = torch.where(
            luck < 0.06, 15 * luck**2, torch.where(luck > 0.97, 0.5 + 50 * (1 - luck), 1)
        )
        truth = frames[:, 1].contiguous()
        return TripletBatch(first, truth, second, times, scales, made.labels, pasted, wide)

    def labels(self, batch: TripletBatch) -> FlowLabels:
        """For the batch's first pairs."""
        parts = [batch.generated]
        # The self-test for training doesn't reach the Triton kernels that serve inference.
        with kernels.enabled(kernels.active() and batch.t.is_cpu):
            if batch.pasted is not None:
                labels, bare = batch.pasted
                parts.append(labels.over(chained_labels(self.network, bare)))
            if batch.wide is not None:
                parts.append(chained_labels(self.network, batch.wide))
        return joined(*parts)

    def forward(self, batch: TripletBatch, progress: Tensor) -> Tensor:
        first, truth, second, t, scales = batch[:5]
        network, labels, width = self.network, self.labels(batch), first.shape[-1]
        generated, labelled = self.mix.generated, len(labels.flows)
        motion = network.match_halves(torch.cat([first, second]))
        if motion.flow is not None and self.mix.chains:
            spans = self.follows, self.follows.roll(-1, 0)
            before, after = (
                Neighbour(motion.flow.roll(shift, 0) * scale.repeat(2, 1, 1, 1), span)
                for shift, scale, span in zip((1, -1), scales, spans, strict=True)
            )
            motion = network.with_acceleration(motion, before, after)

        def leading(stacked: Tensor, count: int) -> Tensor:
            return stacked.unflatten(0, (2, -1))[:, :count].flatten(0, 1)

        exact = labels.between_ends()
        if isinstance(network, SlowmoNet) and isinstance(motion, Paths):
            *upper, coarse, fine = motion.levels
            widened, share = exact.widened(), 1.5 / len(motion.levels)
            levels = [(flow, exact, share) for flow in upper]
            levels += [(coarse, widened, share), (fine, exact, 1.0)]
            splatted, *stages = network.stages(motion, t, self.polish)
            # Small pictures show which way to go even when the flow is pixels off.
            small = [F.avg_pool2d(frame, CELL) for frame in (first, second, truth)]
            rough_frame = compose(Source(small[0]), Source(small[1]), splatted)
            loss = 0.3 * frame_loss(rough_frame, small[2]).mean()
            sides = motion.first, motion.second
            features = torch.cat([side.coarse[0][:generated, :COARSE_MATCH] for side in sides])
            loss = loss + 0.04 * matching_loss(features, leading(widened.flows, generated)).mean()
            # Left to the picture's loss, small flows shrink and the refiner makes up for it. That
            # misleads the curves, which are drawn from the flows alone.
            rough, refined = ((f.flow_t1 - f.flow_t0)[generated:] for f in (splatted, stages[0]))
            loss = loss + 0.12 * flow_loss(rough, refined.detach(), width).mean()
            loss = loss + 0.5 * alignment_loss(first, second, motion.flow).mean()
        else:
            levels = [] if motion.flow is None else [(motion.flow, exact, 1.0)]
            stages, loss = [network.intermediate_flow(motion, t)], t.new_zeros(())
        levels.append((torch.cat([stages[0].flow_t0, stages[0].flow_t1]), labels.from_t(), 1.0))
        flow_error = sum(
            weight * labelled_flow_loss(leading(flow, labelled), goal, width).mean()
            for flow, goal, weight in levels
        )
        weights = motion_weights(first, truth, second, t)
        for flow_t in stages:
            frame = predict(network, first, second, flow_t)
            loss = loss + frame_loss(weights * frame, weights * truth).mean()
        # True flow teaches matching quickly; in the end it is the picture that counts.
        return loss + (0.06 + 0.09 * (1 - progress) ** 3) * flow_error

    def validate(self) -> float:
        scores, batches = [], (each.split(len(self.follows)) for each in self.validation_set)
        for frames, t in zip(*batches, strict=True):
            first, truth, second = frames.unbind(1)
            scores.append(psnr(interpolate(self.network, first, second, t), truth))
        return torch.cat(scores).mean().item()
