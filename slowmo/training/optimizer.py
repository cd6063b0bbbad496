"""Muon for hidden convolutions and Adam for the rest, with no step that waits for the host."""

import math
from collections import defaultdict
from itertools import chain

import torch
from torch import Tensor, nn

MOMENTUM, SMOOTHING = 0.9, 0.99


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring all singular values near 1, by the Newton-Schulz iteration of Muon (Jordan et al.)."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return (x.mT if tall else x).float()


def flat(tensor: Tensor) -> Tensor:
    """The values in channels-last order: a view of the weights, which are stored that way."""
    return (tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor).reshape(-1)


class Optimizer:
    """torch's Muon takes only matrices, one at a time; this one batches kernels of one shape."""

    def __init__(
        self,
        network: nn.Module,
        weight_decay: float = 0.0,
        lr_scales: dict[str, float] | None = None,
    ) -> None:
        """`lr_scales` scales the learning rate for some of the network's children, by name."""
        self.weight_decay = weight_decay
        kernels: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
        others = []
        scale_of: dict[Tensor, float] = {}
        for name, weight in network.named_parameters():
            if not weight.requires_grad:
                continue
            scale_of[weight] = (lr_scales or {}).get(name.split(".")[0], 1.0)
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
            if weight.ndim == 4 and min(weight.shape[:2]) >= 8 and "head" not in name:
                kernels[len(weight), weight[0].numel()].append(weight)
            else:
                others.append(weight)
        self.shapes = [(len(group), *shape) for shape, group in kernels.items()]
        self.weights = [*chain(*kernels.values()), *others]
        self.sizes = [*map(math.prod, self.shapes), sum(weight.numel() for weight in others)]
        self.lr_scales = torch.cat([w.new_full((w.numel(),), scale_of[w]) for w in self.weights])
        self.steps = self.weights[0].new_zeros(())
        self.momentum = self.steps.new_zeros(sum(self.sizes))
        self.variance = self.steps.new_zeros(self.sizes[-1])

    def state(self) -> dict[str, Tensor]:
        """The live tensors, to save or to copy saved values into."""
        return {"steps": self.steps, "momentum": self.momentum, "variance": self.variance}

    @torch.no_grad()
    def step(self, learning_rate: Tensor) -> None:
        """Move every weight by about a fifth of `learning_rate`, and clear the gradients."""
        gradient = torch.cat(
            [flat(torch.zeros_like(w) if w.grad is None else w.grad) for w in self.weights]
        )
        # Both rules ignore the gradient's scale, so unit length only tames outlying batches.
        gradient = (gradient / (gradient.norm() + 1e-12)).nan_to_num_(0, 0, 0)
        self.steps += 1
        self.momentum.lerp_(gradient, 1 - MOMENTUM)
        update = gradient.lerp(self.momentum, MOMENTUM)
        *groups, rest = update.split(self.sizes)
        for group, shape in zip(groups, self.shapes, strict=True):
            matrices = group.view(shape)
            torch.mul(orthogonalise(matrices), 0.2 * max(shape[1:]) ** 0.5, out=matrices)
        self.variance.lerp_(gradient.split(self.sizes)[-1].square(), 1 - SMOOTHING)
        rest *= 0.5 * torch.rsqrt(self.variance / (1 - SMOOTHING**self.steps) + 1e-18)
        values = [flat(weight) for weight in self.weights]
        update += self.weight_decay * torch.cat(values)
        update *= learning_rate * self.lr_scales
        torch._foreach_sub_(values, update.split([len(each) for each in values]))
        for weight in self.weights:
            weight.grad = None
