"""Checking a GPU's gradients against the CPU's, and training on the CPU when the GPU can't."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

from slowmo.device import CPU, DeviceError, Mode, cause_of, fall_back_to_cpu, is_auto
from slowmo.model import checkpoint
from slowmo.model.selftest import SelfTest, sample_pair
from slowmo.training import workers
from slowmo.training.losses.interpolation import interpolate
from slowmo.training.optimizer import Optimizer
from slowmo.training.step import EAGER_STEPS, TrainingStep
from slowmo.training.tasks.task import Batch, TrainingTask


class _SampleTask(TrainingTask):
    """Its target is wrong on purpose, so that the gradient stands far above rounding errors."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(checkpoint.load().to(device))
        self.pictures = sample_pair(96, 96, 2).flip(2).to(device)

    def sample_batch(self) -> Batch:
        return self.pictures, self.pictures.new_full((1, 1, 1, 1), 0.5)

    def forward(self, batch: Batch, progress: Tensor) -> Tensor:
        pictures, t = batch
        first, second = pictures.chunk(2)
        return (interpolate(self.network, first, second, t, "best") - second).square().mean()

    def validate(self) -> float:
        return -self(self.sample_batch(), torch.ones(())).item()


def _sample_gradient(mode: Mode) -> Tensor:
    """At a learning rate of 0 the weights stay, and momentum holds the gradient's direction."""
    task = _SampleTask(mode.device).train()
    optimizer = Optimizer(task)
    step = TrainingStep(task, optimizer, mode, shared=False)
    for _ in range(EAGER_STEPS + 1 if mode.graphs else 0):
        step(0, 0)
    task.pictures.copy_(sample_pair(96, 96))
    optimizer.momentum.zero_()
    step(0, 0)
    return optimizer.momentum.cpu()


TRAINING = SelfTest("training", _sample_gradient, tolerance=0.5)


def with_cpu_fallback[Result](
    work: Callable[[torch.device], Result], device: torch.device, name: str
) -> Result:
    """Do `work` on `device`; if that can't train and its `name` was `auto`, anew on the CPU."""
    if device == CPU:
        return work(CPU)
    failed = TRAINING.verified(Mode(device), is_auto(name)).device == CPU
    if not workers.largest(failed)[0]:
        try:
            return work(device)
        except (RuntimeError, DeviceError) as error:
            if isinstance(error, DeviceError) and not is_auto(name):
                raise
            cause = "a check" if isinstance(error, DeviceError) else cause_of(error)
        # One of torchrun's workers can't start again without the others.
        allowed = is_auto(name) and not workers.together()
        fall_back_to_cpu(f"Training on {device} failed ({cause})", allowed)
        gc.collect()
    return work(CPU)
