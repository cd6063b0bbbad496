"""One training step, replayed as a CUDA graph where it can be."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from slowmo.device import autocast
from slowmo.model import fusion
from slowmo.training import workers
from slowmo.training.lesson import Batch, Lesson
from slowmo.training.optimizer import Optimizer

EAGER_STEPS = 3
"""Steps run plainly before capture, so that kernels are chosen by then."""


class Step:
    """Small networks spend most of an eager GPU step on launching kernels; a graph doesn't."""

    def __init__(self, lesson: Lesson, optimizer: Optimizer) -> None:
        self.lesson, self.optimizer = lesson, optimizer
        self.device = optimizer.steps.device
        self.precision = torch.bfloat16 if self.device.type == "cuda" else torch.float32
        if self.device.type == "cuda" and not torch.cuda.is_bf16_supported(False):
            self.precision = torch.float32
        shared = workers.together()
        self.loss: Callable[[Batch, Tensor], Tensor] = lesson
        if shared:
            self.loss = DistributedDataParallel(lesson, find_unused_parameters=True)
        self.rate = torch.zeros((), device=self.device)
        self.progress = torch.zeros((), device=self.device)
        self.last_loss = torch.zeros((), device=self.device)
        replayed = self.rate.is_cuda and lesson.replayable and not shared
        self.stream = torch.cuda.Stream(self.device) if replayed else None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.fused = self.rate.is_cpu or (self.rate.is_cuda and lesson.fusable)
        self.taken = 0

    def _run(self) -> None:
        with torch.no_grad():
            batch = self.lesson.draw()
        with autocast(self.device, self.precision), fusion.enabled(self.fused, self.device.type):
            loss = self.loss(batch, self.progress)
        loss.backward()
        self.optimizer.step(self.rate)
        self.last_loss.copy_(loss.detach())

    def __call__(self, rate: float, progress: float) -> float:
        self.rate.fill_(rate)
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
                self.graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self._run()
            self.graph.replay()
        return self.last_loss.item()
