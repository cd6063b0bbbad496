"""Supervised training: generated scenes with exact motion, mixed with real frames held back."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.network import Neighbour, Network
from slowmo.model.ops.compose import Source, compose
from slowmo.model.slowmonet.blocks import CELL
from slowmo.model.slowmonet.flow import COARSE_MATCH
from slowmo.model.slowmonet.net import Paths, SlowmoNet
from slowmo.training.data import scenes
from slowmo.training.data.crops import CropSampler, pick, recolour
from slowmo.training.losses.interpolation import (
    alignment_loss,
    flow_loss,
    frame_loss,
    interpolate,
    matching_loss,
    predict,
    psnr,
)
from slowmo.training.tasks.task import TrainingTask, seeded

GAP_WEIGHTS = (0, 0, 5, 1.5, 2.5, 0.5, 0.7, 0, 0.7)
"""How often a pair's two frames are this many frames of the clip apart."""

CHAIN_PAIRS = 4
"""Pairs in a row, so that each can learn its curvature from the others."""

VALIDATION_SAMPLES = 96


class TripletBatch(NamedTuple):
    first: Tensor
    truth: Tensor
    second: Tensor
    t: Tensor
    neighbour_scales: Tensor
    """What multiplies the flows of the pairs before and after."""
    true_flow: Tensor
    true_flows_from_t: Tensor


class Supervised(TrainingTask):
    """A batch holds generated scenes, then lone real pairs, then chains of real pairs."""

    use_triton = True

    def __init__(
        self, network: Network, sampler: CropSampler, held_out: CropSampler, batch_size: int
    ) -> None:
        super().__init__(network)
        self.sampler = sampler
        self.chains = (batch_size + 3) // 12 if sampler.longest > 2 * CHAIN_PAIRS else 0
        self.generated = max(1, round(batch_size / 4.5))
        self.lone = max(1, batch_size - self.generated - CHAIN_PAIRS * self.chains)
        self.gap_weights = torch.tensor(GAP_WEIGHTS, device=sampler.device)
        chain = [0.0, *[1.0] * (CHAIN_PAIRS - 1)]
        links = [0.0] * (self.generated + self.lone) + chain * self.chains
        self.follows = torch.tensor(links, device=sampler.device).view(-1, 1, 1, 1)
        with seeded(0, sampler.device):
            count = min(VALIDATION_SAMPLES, 4 * batch_size)
            self.validation_set = self._real(held_out, count, pairs=1)

    def _real(self, sampler: CropSampler, count: int, pairs: int) -> tuple[Tensor, Tensor]:
        """Triplets (N x 3 x 3 x S x S) and the times of their middle frames."""
        device = sampler.device
        fits = torch.arange(len(GAP_WEIGHTS), device=device) * pairs < sampler.longest
        gap = pick((self.gap_weights * fits).expand(count, -1), 1)
        inside = 1 + (torch.rand(count, pairs, device=device) * (gap - 1)).long().minimum(gap - 2)
        starts = torch.arange(pairs, device=device) * gap
        steps = torch.stack([starts, starts + inside, starts + gap], 2).flatten(1)
        crops = recolour(sampler.sample(steps, pan=0.25))
        return crops.unflatten(1, (pairs, 3)).flatten(0, 1), (inside / gap).view(-1, 1, 1, 1)

    def sample_batch(self) -> TripletBatch:
        count, device = self.generated, self.sampler.device
        stills = torch.zeros(count * scenes.LAYERS, 1, dtype=torch.long, device=device)
        textures = recolour(self.sampler.sample(stills))[:, 0].unflatten(0, (count, scenes.LAYERS))
        t = 0.03 + 0.94 * torch.rand(count, 1, 1, 1, device=device)
        made = scenes.generate(textures, t)
        parts = [(made.frames, t), self._real(self.sampler, self.lone, pairs=1)]
        if self.chains:
            parts.append(self._real(self.sampler, self.chains, CHAIN_PAIRS))
        frames, times = (torch.cat(each) for each in zip(*parts, strict=True))
        # Compression has taken most of the footage's grain, and flow must not chase it.
        strength = torch.rand(len(frames), 1, 1, 1, 1, device=device).sub(0.75).clamp(min=0) * 0.06
        grain = torch.randn_like(frames[:, :, :1]) + 0.4 * torch.randn_like(frames)
        frames = (frames + strength * grain).clamp(0, 1)
        # Real clips freeze and drop frames, and then a neighbour's speed says nothing of a curve.
        luck = torch.rand(2, *times.shape, device=device)
        scales = torch.where(
            luck < 0.06, 15 * luck**2, torch.where(luck > 0.97, 0.5 + 50 * (1 - luck), 1)
        )
        first, truth, second = frames.transpose(0, 1).contiguous()
        return TripletBatch(first, truth, second, times, scales, made.flow, made.flows_from_t)

    def forward(self, batch: TripletBatch, progress: Tensor) -> Tensor:
        first, truth, second, t, scales, true_flow, true_flows_from_t = batch
        network, count, width = self.network, self.generated, first.shape[-1]
        motion = network.match_halves(torch.cat([first, second]))
        if motion.flow is not None:
            spans = self.follows, self.follows.roll(-1, 0)
            before, after = (
                Neighbour(motion.flow.roll(shift, 0) * scale.repeat(2, 1, 1, 1), span)
                for shift, scale, span in zip((1, -1), scales, spans, strict=True)
            )
            motion = network.with_acceleration(motion, before, after)
        if isinstance(network, SlowmoNet) and isinstance(motion, Paths):
            levels = motion.levels
            splatted, *stages = network.stages(motion, t, polish=True)
            # Small pictures show which way to go even when the flow is pixels off.
            small = [F.avg_pool2d(frame, CELL) for frame in (first, second, truth)]
            rough_frame = compose(Source(small[0]), Source(small[1]), splatted)
            loss = 0.3 * frame_loss(rough_frame, small[2]).mean()
            features = torch.cat(
                [side.coarse[0][:count, :COARSE_MATCH] for side in (motion.first, motion.second)]
            )
            loss = loss + 0.04 * matching_loss(features, true_flow).mean()
            # Left to the picture's loss, small flows shrink and the refiner makes up for it. That
            # misleads the curves, which are drawn from the flows alone.
            rough, refined = (f.flow_t1[count:] - f.flow_t0[count:] for f in (splatted, stages[0]))
            loss = loss + 0.12 * flow_loss(rough, refined.detach(), width).mean()
            loss = loss + 0.5 * alignment_loss(first, second, motion.flow).mean()
        else:
            levels = [] if motion.flow is None else [motion.flow]
            stages, loss = [network.intermediate_flow(motion, t)], t.new_zeros(())
        flow_error = t.new_zeros(())
        for flow in levels:
            generated = flow.unflatten(0, (2, -1))[:, :count].flatten(0, 1)
            weight = 1.0 if flow is levels[-1] else 1.5 / len(levels)
            flow_error = flow_error + weight * flow_loss(generated, true_flow, width).mean()
        for flow_t in stages:
            loss = loss + frame_loss(predict(network, first, second, flow_t), truth).mean()
        error_from_t = flow_loss(stages[0].flows[:count], true_flows_from_t, width).mean()
        flow_error = flow_error + error_from_t
        # True flow teaches matching quickly; in the end it is the picture that counts.
        return loss + (0.04 + 0.06 * (1 - progress) ** 3) * flow_error

    def validate(self) -> float:
        scores, batches = [], (each.split(len(self.follows)) for each in self.validation_set)
        for frames, t in zip(*batches, strict=True):
            first, truth, second = frames.unbind(1)
            scores.append(psnr(interpolate(self.network, first, second, t), truth))
        return torch.cat(scores).mean().item()
