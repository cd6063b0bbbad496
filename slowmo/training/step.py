"""One training step, replayed as a CUDA graph where it can be."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from slowmo.device import CPU, Mode, autocast, log, out_of_memory
from slowmo.model import kernels
from slowmo.model.cuda_graphs import capture
from slowmo.training.optimizer import Optimizer
from slowmo.training.tasks.task import Batch, TrainingTask

EAGER_STEPS = 3
"""Steps run plainly before capture, so that kernels are chosen by then."""


def fastest_training_mode(device: torch.device, graphs: bool = True, triton: bool = True) -> Mode:
    """`graphs` and `triton` say whether a task can use them on CUDA."""
    if device.type != "cuda":
        return Mode(device, kernels=device == CPU)
    precision = torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float32
    return Mode(device, precision, graphs, triton and kernels.backend("cuda") is not None)


class TrainingStep:
    """Small networks spend most of an eager GPU step on launching kernels; a graph doesn't."""

    def __init__(self, task: TrainingTask, optimizer: Optimizer, mode: Mode, shared: bool) -> None:
        """With `shared`, gradients are averaged over torchrun's workers."""
        self.task, self.optimizer = task, optimizer
        self.mode, self.device = mode, mode.device
        self.loss: Callable[[Batch, Tensor], Tensor] = task
        if shared:
            self.loss = DistributedDataParallel(task, find_unused_parameters=True)
        self.learning_rate = torch.zeros((), device=self.device)
        self.progress = torch.zeros((), device=self.device)
        self.last_loss = torch.zeros((), device=self.device)
        self.stream = torch.cuda.Stream(self.device) if mode.graphs else None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.taken = 0

    def _run(self) -> None:
        with torch.no_grad():
            batch = self.task.sample_batch()
        mode = self.mode
        with autocast(mode.device, mode.precision), kernels.enabled(mode.kernels, mode.device.type):
            loss = self.loss(batch, self.progress)
        loss.backward()
        self.optimizer.step(self.learning_rate)
        self.last_loss.copy_(loss.detach())

    def __call__(self, learning_rate: float, progress: float) -> float:
        try:
            return self._take(learning_rate, progress)
        except RuntimeError as error:
            if self.stream is None or not out_of_memory(error):
                raise
        # A graph needs a memory pool of its own.
        log.warning("Training on %s ran out of memory: going on without CUDA graphs.", self.device)
        self.stream.synchronize()
        self.stream = self.graph = None
        self.task.zero_grad()
        return self._take(learning_rate, progress)

    def _take(self, learning_rate: float, progress: float) -> float:
        self.learning_rate.fill_(learning_rate)
        self.progress.fill_(progress)
        self.taken += 1
        if self.stream is None:
            self._run()
        elif self.taken <= EAGER_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream(self.device))
            with torch.cuda.stream(self.stream):
                self._run()
            self.stream.synchronize()
        else:
            if self.graph is None:
                self.graph, _ = capture(self._run, self.stream)
            self.graph.replay()
        return self.last_loss.item()
