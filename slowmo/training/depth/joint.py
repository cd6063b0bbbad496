"""Learning depth, camera motion and flow together from unlabelled video, as in DF-Net."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from slowmo.model.geometry.camera import rigid_flow
from slowmo.model.geometry.depth import Geometry
from slowmo.model.geometry.egomotion import EgomotionEstimate, estimate_egomotion
from slowmo.model.network import Network
from slowmo.model.ops.warp import (
    forward_backward_error,
    inside,
    resize,
    resize_flow,
    swap,
    valid,
    warp,
)
from slowmo.training.data.crops import as_pictures, fitting_crop
from slowmo.training.depth.parallax import Baseline, pair_flow
from slowmo.training.depth.priors import prior_loss
from slowmo.training.losses.geometry import (
    bending,
    census_error,
    depth_mismatch,
    distance,
    masked_mean,
    roughness,
)
from slowmo.training.losses.interpolation import psnr
from slowmo.training.tasks.task import Batch, TrainingTask

LEARNING_RATE = 4e-3
FLOW_LEARNING_RATE = 1.5e-4
CROP = 128
SCALES = (1, 2, 4)
MASKS_FROM = 0.2
"""Until this far into a run, depth is too rough for its masks to mean anything."""
FLOW_FROM = 0.5
"""And until this far, too rough to teach the flow network."""
VALIDATION_PAIRS = 4


@dataclass(frozen=True)
class JointTerms:
    """The weight of each loss term, with flows in pixels. The defaults are the paper's."""

    photometric: float = 1.0
    smoothness: float = 3.0
    forward_backward: float = 0.2
    cross_task: float = 0.5


PAPER = JointTerms()


class JointBatch(NamedTuple):
    pairs: EgomotionEstimate
    crop: Tensor
    """Of the first pair's frames, which are of `size`; its top left is at `corner`."""
    corner: list[int]
    size: tuple[int, ...]


class Joint(TrainingTask):
    """A step trains depth on whole, small pairs, and flow on a full-size crop of the first."""

    use_graphs = False

    def __init__(
        self,
        network: Network,
        geometry: Geometry,
        pairs: Sequence[Baseline],
        terms: JointTerms,
        flow_terms: JointTerms,
    ) -> None:
        """`terms` are for depth and pose, and `flow_terms` for the flow network."""
        super().__init__(network)
        self.geometry, self.terms, self.flow_terms = geometry, terms, flow_terms
        self.frames = [pair.frames for pair in pairs]
        self.egomotions = [
            estimate_egomotion(pair.small, pair.flow, geometry.intrinsics) for pair in pairs
        ]
        self.count = 1 if self.frames[0].is_cpu else 8
        self.lr_scales = {"network": FLOW_LEARNING_RATE / LEARNING_RATE}

    def _stacked(self, egomotions: Sequence[EgomotionEstimate]) -> EgomotionEstimate:
        return EgomotionEstimate(
            *(torch.stack(each, 1).flatten(0, 1) for each in zip(*egomotions, strict=True))
        )

    def sample_batch(self) -> JointBatch:
        indices = torch.randint(len(self.frames), (self.count,)).tolist()
        frames = self.frames[indices[0]]
        size = torch.tensor(frames.shape[1:3])
        side = fitting_crop(CROP, int(size.min()))
        top, left = corner = (torch.rand(2) * (size - side + 1).clamp(min=0)).long()
        crop = as_pictures(frames[:, top : top + side, left : left + side])
        pairs = self._stacked([self.egomotions[index] for index in indices])
        return JointBatch(pairs, crop, corner.tolist(), frames.shape[1:3])

    def forward(self, batch: JointBatch, progress: Tensor) -> Tensor:
        pairs, crop, (top, left), size = batch
        # Half precision can't tell apart the rays of neighbouring pixels.
        with torch.autocast(progress.device.type, enabled=False):
            loss, rigid, trusted = self.depth_loss(pairs, bool(progress > MASKS_FROM))
            if progress <= FLOW_FROM:
                return loss
            window = ..., slice(top, top + crop.shape[2]), slice(left, left + crop.shape[3])
            rigid = resize_flow(rigid[:: self.count], size)[window]
            trusted = resize(trusted[:: self.count].float(), size)[window] > 0.99
            return loss + self.flow_loss(crop, rigid, trusted)

    def depth_loss(self, pair: EgomotionEstimate, masks: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, the rigid flow, and where that may be trusted."""
        terms, pictures = self.terms, pair.pictures
        disparity, pose = self.geometry(pair)
        rigid, reprojected = rigid_flow(disparity, pose, self.geometry.intrinsics)
        step = pose[..., 3].detach().norm(dim=1).view(-1, 1, 1, 1)
        trusted = (valid(rigid) if masks else inside(rigid)) & pair.stands_still(step)
        loss = terms.smoothness * roughness(disparity, pictures)
        for scale in SCALES:
            smaller, mask = (F.avg_pool2d(each.float(), scale) for each in (pictures, trusted))
            error = census_error(smaller, F.avg_pool2d(rigid, scale) / scale)
            loss = loss + terms.photometric * masked_mean(error, mask) / len(SCALES)
        mismatch = depth_mismatch(disparity, reprojected, rigid)
        loss = loss + terms.forward_backward * masked_mean(mismatch, trusted)
        apart = distance(rigid - pair.flow)
        loss = loss + terms.cross_task * masked_mean(apart, trusted * pair.sure)
        return loss + prior_loss(disparity, pair, trusted), rigid, trusted

    def flow_loss(self, crop: Tensor, rigid: Tensor, trusted: Tensor) -> Tensor:
        terms, flow = self.flow_terms, pair_flow(self.network, crop)
        visible, error = valid(flow), census_error(crop, flow)
        loss = terms.photometric * masked_mean(error, visible) + terms.smoothness * bending(flow)
        loss = loss + terms.forward_backward * masked_mean(
            distance(forward_backward_error(flow)), visible
        )
        with torch.no_grad():
            # Where the flow fits the pixels clearly better, the depth is wrong or something moves.
            worse = F.avg_pool2d(census_error(crop, rigid) - error, 9, 1, 4) > 0.3
        return (
            loss + terms.cross_task * (distance(rigid - flow) * (trusted & visible & ~worse)).mean()
        )

    def validate(self) -> float:
        """How well the rigid flow rebuilds one frame from the other, on pairs that it trains on."""
        pair = self._stacked(self.egomotions[:: -(-len(self.egomotions) // VALIDATION_PAIRS)])
        disparity, pose = self.geometry(pair)
        rigid, _ = rigid_flow(disparity, pose, self.geometry.intrinsics)
        return psnr(warp(swap(pair.pictures), rigid), pair.pictures).mean().item()


class Alongside(TrainingTask):
    """Another task, with the same network learning from depth too. Only the other is scored."""

    use_graphs = False

    def __init__(self, main: TrainingTask, joint: Joint, learning_rate: float) -> None:
        super().__init__(main.network)
        self.main, self.joint = main, joint
        self.lr_scales = {"joint": LEARNING_RATE / learning_rate}

    def sample_batch(self) -> Batch:
        return self.main.sample_batch(), self.joint.sample_batch()

    def forward(self, batch: Batch, progress: Tensor) -> Tensor:
        main, joint = batch
        loss: Tensor = self.main(main, progress) + self.joint(joint, progress)
        return loss

    def validate(self) -> float:
        return self.main.validate()
