"""What the training loop needs to know about the thing being taught."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from slowmo.model.network import Network

Batch = Any
"""A named tuple of the task's own."""


class TrainingTask(nn.Module, ABC):
    """A network with its data and loss. A module, so that DistributedDataParallel can wrap it."""

    use_graphs = True
    """Whether a step never waits for the host, so that a CUDA graph can hold it."""
    use_triton = False
    """On CUDA: whether a run is long enough to compile, and needs no gradient by a picture."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.lr_scales: dict[str, float] = {}
        """What multiplies the learning rate for a part, by attribute; the default is 1."""

    @abstractmethod
    def sample_batch(self) -> Batch:
        """A random batch, made on the device from torch's global generator."""

    @abstractmethod
    def forward(self, batch: Batch, progress: Tensor) -> Tensor:
        """The loss. `progress` goes from 0 to 1 over the run."""

    @abstractmethod
    def validate(self) -> float:
        """A score in dB on frames that are never trained on; the same frames every time."""


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Sample repeatably, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)
        yield
