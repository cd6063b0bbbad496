"""Teach a model to follow small, fast things, and to do all else as it did.

Balls are pasted over real frames. Away from them the answer is what the starting model gives for
the bare frames, which is far less noisy than the hidden frame, so a CPU's small batches are enough.
Slow look-alikes and repeating patterns keep it from jumping to whatever looks the same.
"""

import argparse
import copy
import math
import sys
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F

from slowmo.model import checkpoint
from slowmo.model.ops.warp import swap
from slowmo.model.slowmonet.flow import COARSE_MATCH
from slowmo.training.data.crops import CropSampler, coin, recolour
from slowmo.training.data.holdout import hold_out_ends
from slowmo.training.data.sources import open_clips
from slowmo.training.data.steady_shots import read_steady_shots
from slowmo.training.losses.interpolation import predict
from slowmo.training.tasks.supervised import Supervised
from slowmo.training.train import SCALES
from slowmo.training.trainer import TrainingSchedule, run_training

CROP, BATCH, BALLS = 128, 4, 3
BARE_CROP = 256
LEARNING_RATE, FRAME_BYTES = 4e-4, 1.44e9


def between(low, high, *shape):
    return low + (high - low) * torch.rand(*shape, 1, 1)


class Throw:
    """One ball for each crop, some of them absent, on a straight path within it."""

    def __init__(self, textures):
        count = len(textures)
        self.radius = between(math.log(3), math.log(14), count, 1).exp()
        self.radius -= 1000 * coin(0.3, count, 1, 1, 1, device="cpu")
        self.unique = self.radius.flatten() > 0
        heading = between(0, 2 * math.pi, count, 1)
        self.velocity = (
            between(0, 1, count, 1).sqrt() * 96 * torch.cat([heading.cos(), heading.sin()], 1)
        )
        room = CROP - 12 - self.velocity.abs()
        self.middle = room * between(-0.5, 0.5, count, 2)
        self.smear = self.velocity * between(-0.12, 0.08, count, 1).clamp(min=1e-4)
        self.softness = between(0, 2.5, count, 1).clamp(min=1)
        greyness = between(-0.5, 1, count, 1).clamp(min=0)
        self.paint = between(0, 1, count, 3).lerp(between(-0.2, 1.2, count, 1), greyness)
        self.texture = between(-1, 1.5, count, 1).clamp(min=0) * (
            textures - textures.mean((2, 3), keepdim=True)
        )

    def join(self, leader, flock):
        """In the crops that have a flock, look like `leader` and move slowly."""
        for name in ("radius", "softness", "paint", "texture"):
            setattr(self, name, torch.where(flock, getattr(leader, name), getattr(self, name)))
        pace = torch.where(flock, 0.2, 1)
        self.velocity, self.smear = pace * self.velocity, pace * self.smear
        self.middle = torch.where(flock, between(-48, 48, len(flock), 2), self.middle)
        self.unique &= ~flock.flatten()

    def offset(self, t, cells):
        along = (torch.arange(cells) + 0.5) * CROP / cells - CROP / 2
        places = torch.stack(torch.meshgrid(along, along, indexing="xy"))
        return places - self.middle - (t - 0.5) * self.velocity

    def depth(self, t, cells):
        """How far inside the ball each cell's centre is, in pixels."""
        offset = self.offset(t, cells)
        along = (offset * self.smear).sum(1, True) / self.smear.square().sum(1, True)
        return self.radius - (offset - along.clamp(-1, 1) * self.smear).norm(dim=1, keepdim=True)

    def over(self, picture, t):
        grid = self.offset(t, CROP).permute(0, 2, 3, 1) * 2 / CROP
        colour = self.paint + F.grid_sample(self.texture, grid, align_corners=False)
        opacity = (self.depth(t, CROP) / self.softness + 0.5).clamp(0, 1)
        return picture.lerp(colour.clamp(0, 1), opacity)

    def depth_at_ends(self, cells):
        return torch.cat([self.depth(0, cells), self.depth(1, cells)])


def distance(values, goal):
    return ((values - goal).square().sum(1, keepdim=True) + 1e-3).pow(0.35)


def repeating(picture):
    """Two frames in which a piece of the picture, mirrored over and over, drifts a little."""
    half_periods = torch.randint(12, 48, (2, 1, 1))
    places = torch.arange(BARE_CROP) + (half_periods * between(0, 0.6, 2, 2)[..., 0]).long()
    rows, columns = (places % (2 * half_periods) - half_periods).abs()
    return picture[:, rows[..., None], columns[:, None]].transpose(0, 1).contiguous()


def between_frames(network, first, second, t):
    motion = network.match_halves(torch.cat([first, second]))
    flow_t = network.stages(motion, t, polish=False)[-1]
    return motion, flow_t, predict(network, first, second, flow_t)


def info_nce(features, throw):
    """How badly a ball's feature picks out the same ball among all of the batch's other frames."""
    ends = torch.cat([throw.middle - throw.velocity / 2, throw.middle + throw.velocity / 2])
    places = (ends + between(-4, 4, len(ends), 2)).permute(0, 2, 3, 1) * 2 / CROP
    own = F.grid_sample(features, places, "nearest", align_corners=False).flatten(1)
    others, depth = (
        swap(features).flatten(2),
        swap(throw.depth_at_ends(features.shape[-1])).flatten(1),
    )
    scores = 16 * torch.einsum("bc,ocn->bon", own, others)
    match = scores.diagonal().T.masked_fill(depth < -6, -1e4).logsumexp(1)
    itself = swap(torch.eye(len(features), dtype=torch.bool))[..., None]
    rivals = scores.masked_fill(itself, -1e4).logsumexp((1, 2))
    return ((rivals - match) * throw.unique.repeat(2)).mean()


class SmallThings(Supervised):
    def __init__(self, network, sampler, held_out):
        super().__init__(network, sampler, held_out, BATCH)
        self.start = copy.deepcopy(network).requires_grad_(False)
        network.polisher.requires_grad_(False)
        network.curvature.requires_grad_(False)

    def sample_batch(self):
        frames, t = self._real(self.sampler, BATCH + 1, pairs=1)
        stills = torch.zeros(BATCH * BALLS, 1, dtype=torch.long)
        textures = recolour(self.sampler.sample(stills))[:, 0, :, :CROP, :CROP]
        first, _, second = frames[1:, ..., :CROP, :CROP].transpose(0, 1).contiguous()
        bare = repeating(frames[0, 0]) if torch.rand(()) < 0.2 else frames[0, ::2]
        return *bare.chunk(2), t[:1], first, second, t[1:], textures

    def forward(self, batch, progress):
        return 3 * self.drift(*batch[:3]) + self.with_balls(*batch[3:])

    def drift(self, first, second, t):
        """On a crop with more levels and no balls, how far the model has left its start."""
        outputs = []
        for network in (self.network, self.start):
            motion, flow_t, frame = between_frames(network, first, second, t)
            outputs.append(
                (
                    *motion.levels,
                    flow_t.flows,
                    torch.cat([flow_t.blend_mask, flow_t.fade], 1),
                    20 * frame,
                )
            )
        return sum(distance(*both).mean() for both in zip(*outputs, strict=True)) / 2

    def with_balls(self, first, second, t, textures):
        throws = [Throw(each) for each in textures.chunk(BALLS)]
        flock = coin(0.35, BATCH, 1, 1, 1, device="cpu")
        for throw in throws:
            throw.join(throws[0], flock)
        known, _, truth = between_frames(self.start, first, second, t)
        for throw in throws:
            first, truth, second = throw.over(first, 0), throw.over(truth, t), throw.over(second, 1)
        motion, flow_t, frame = between_frames(self.network, first, second, t)

        def goal(flow, margin):
            """The flow with the balls' in it, and how far inside a ball each cell is."""
            cells = flow.shape[-1]
            depths = [throw.depth_at_ends(cells) for throw in throws]
            for throw, depth in zip(throws, depths, strict=True):
                moved = torch.cat([throw.velocity, -throw.velocity]) * cells / CROP
                flow = torch.where(depth > -margin, moved, flow)
            return flow, torch.stack(depths).amax(0)

        # A lone cell's flow would not survive being enlarged, so a coarse ball is drawn wider.
        loss = 0
        for level, margin in ((-2, 6), (-1, 1)):
            flow, depth = goal(known.levels[level], margin)
            weights = 2 * (depth > -margin) + (depth < -margin - 6)
            loss += (weights * distance(motion.levels[level], flow)).mean()
        loss += 0.3 * ((depth < -16) * distance(motion.context, known.context)).mean()
        features = torch.cat(
            [side.coarse[0][:, :COARSE_MATCH] for side in (motion.first, motion.second)]
        )
        loss += 0.03 * sum(info_nce(features, throw) for throw in throws)

        for throw in throws:
            ends = torch.cat([-t * throw.velocity, (1 - t) * throw.velocity], 1) / 2
            loss += 0.5 * ((throw.depth(t, CROP // 2) > 0) * distance(flow_t.flows, ends)).mean()
        near = torch.stack([each.depth(time, CROP) for each in throws for time in (0, t, 1)])
        error = (frame - truth).square() + 1e-6
        return loss + 60 * (error.sqrt() + 6 * error * (near.amax(0) > -6)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("--model", type=Path, help="the default is the built-in one")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with open_clips([options.clips], None, warnings.warn) as clips:
        shots = read_steady_shots(clips, FRAME_BYTES)
    sampler = (
        CropSampler(part, BARE_CROP, torch.device("cpu"), SCALES) for part in hold_out_ends(shots)
    )
    network = checkpoint.load(options.model).to(memory_format=torch.channels_last)
    run_training(
        SmallThings(network, *sampler),
        TrainingSchedule(options.minutes, None, LEARNING_RATE, seed=options.seed),
    )
    sys.stdout.buffer.write(checkpoint.to_bytes(network))


if __name__ == "__main__":
    main()
