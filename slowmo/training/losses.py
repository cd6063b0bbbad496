"""Loss terms. Each gives one value per sample, so that batches can be split among workers."""

import torch
from torch import Tensor

from slowmo.model.network import Network
from slowmo.model.warp import compose, resize


def predict(network: Network, first: Tensor, second: Tensor, field: Tensor) -> Tensor:
    """The RGB frame that one of the network's fields describes."""
    mode, colour = network.sampling
    outside = None if colour is None else torch.stack([field.new_full((1, 1), c) for c in colour])
    return compose(first, second, field, mode, outside)


def squared_error(frame: Tensor, truth: Tensor) -> Tensor:
    return (frame - truth).square().mean((1, 2, 3))


def absolute_error(frame: Tensor, truth: Tensor) -> Tensor:
    """Rounded at zero (Charbonnier), so that its gradient is smooth."""
    return ((frame - truth).square() + 1e-6).sqrt().mean((1, 2, 3))


def frame_loss(frame: Tensor, truth: Tensor) -> Tensor:
    """A logarithm, like PSNR, so that a hopeless sample can't drown the others."""
    typical = absolute_error(frame, truth) + 0.4 * (squared_error(frame, truth) + 1e-8).sqrt()
    return torch.log(typical + 0.006)


def flow_loss(flow: Tensor, truth: Tensor, picture_width: int) -> Tensor:
    """A robust end-point error between stacked flows, on the coarser of their two grids."""
    size = min(flow.shape[-2:], truth.shape[-2:])
    flow, truth = (
        resize(each, size) * (picture_width / each.shape[-1]) for each in (flow, truth)
    )
    squared = (flow - truth).unflatten(1, (-1, 2)).square().sum(2)
    return (squared + (0.03 * picture_width / size[-1]) ** 2).pow(0.3).mean((1, 2, 3))


def decibels(frame: Tensor, truth: Tensor) -> Tensor:
    """PSNR, capped at 50 dB so that still crops don't rule a mean."""
    return -10 * torch.log10(squared_error(frame.clamp(0, 1), truth) + 1e-5)
