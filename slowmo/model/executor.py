"""Running the stages in the fastest mode that works, and in a simpler one if a GPU fails."""

import functools
import gc
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from slowmo.device import (
    CPU,
    Mode,
    autocast,
    cause_of,
    choose_precision,
    fall_back_to_cpu,
    log,
    out_of_memory,
)
from slowmo.model import kernels
from slowmo.model.cuda_graphs import own_stream
from slowmo.model.kernels.cpu.convolution import has_int8
from slowmo.model.nested import map_tensors
from slowmo.model.network import Network
from slowmo.model.selftest import ACCELERATIONS
from slowmo.model.stages import Stages

FEWEST_KERNEL_PIXELS = 40_000
"""A frame with fewer, and with a view as small, is left to torch: it would not repay tracing."""

MOST_CALLS = 64
"""At one time: more than any job makes."""


def fastest_mode(device: torch.device, precision: str = "auto", ours: bool = True) -> Mode:
    """Only our own network has graphs and kernels."""
    cuda = device.type == "cuda"
    compiled = ours and (device == CPU or (cuda and kernels.backend("cuda") is not None))
    dtype = choose_precision(precision, device)
    if compiled and device == CPU and precision == "auto" and has_int8():
        dtype = torch.int8
    return Mode(device, dtype, ours and cuda, compiled)


def _for_cpu(tensor: Tensor) -> Tensor:
    tensor = tensor.cpu()
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


class Executor:
    """Safe to call from many threads. A `fixed` mode is never left."""

    def __init__(
        self, network: Network, quality: str, mode: Mode, fixed: bool, may_use_cpu: bool
    ) -> None:
        self.network, self.quality, self.mode = network, quality, mode
        self._fixed, self.may_use_cpu = fixed, may_use_cpu
        self.expected_pixels: float | None = None
        """All the work announced so far. None, for work of unknown size, always takes kernels."""
        self._worth_using = functools.lru_cache(1)(kernels.worth_using)
        self._stages: Stages | None = None
        self._left_gpu = False
        self._calls = MOST_CALLS
        self._slots, self._changing = threading.Semaphore(self._calls), threading.Lock()
        self._building = threading.Lock()
        self.run(lambda stages: None, 0)  # Puts the network on the device.

    def run[Result](self, stage: Callable[..., Result], pixels: int, *arguments: Any) -> Result:
        """Call a method of `Stages`, for a frame of this size, in a mode that works."""
        while True:
            with self._slots:
                tried = self.mode, self._calls
                try:
                    return self._attempt(stage, pixels, arguments)
                except Exception as error:
                    if self._fixed or self.mode.device == CPU:
                        raise
                    cause, memory = cause_of(error), out_of_memory(error)
            # Outside the handler, whose traceback holds the failed call's tensors.
            with self._changing:
                if tried == (self.mode, self._calls):
                    self._step_down(cause, memory)

    def _uses_kernels(self, mode: Mode, pixels: int) -> bool:
        if not (mode.kernels and pixels >= FEWEST_KERNEL_PIXELS):
            return False
        expected = self.expected_pixels
        return expected is None or self._worth_using(mode.device.type, expected)

    def _attempt[Result](self, stage: Callable[..., Result], pixels: int, arguments: Any) -> Result:
        mode = self.mode
        with self._building, torch.inference_mode(False):
            stages = self._stages = self._stages or Stages(self.network, self.quality, mode)
        with (
            torch.inference_mode(),
            own_stream(mode.device),
            autocast(mode.device, mode.precision),
            kernels.enabled(self._uses_kernels(mode, pixels), mode.device.type),
        ):
            if self._left_gpu:
                arguments = map_tensors(arguments, _for_cpu)
            return stage(stages, *arguments)

    def _step_down(self, cause: str, memory: bool) -> None:
        """Kernels and half precision save memory; graphs and parallel calls take it."""
        mode, calls = self.mode, self._calls
        problem = f"Inference on {mode.device} failed ({cause})"
        if memory and calls > 1:
            mode, calls = replace(mode, graphs=False), 1
            log.warning("%s: going on with one frame at a time.", problem)
        elif not memory and (mode.kernels or mode.graphs):
            dropped = ACCELERATIONS["kernels" if mode.kernels else "graphs"]
            mode = replace(mode, kernels=False, graphs=mode.kernels and mode.graphs)
            log.warning("%s: going on without %s.", problem, dropped)
        else:
            fall_back_to_cpu(problem, self.may_use_cpu)
            mode, calls = fastest_mode(CPU, ours=self.network.architecture == "slowmo"), MOST_CALLS
        for _ in range(self._calls):  # Wait for the calls under way.
            self._slots.acquire()
        self.mode, self._calls, self._left_gpu = mode, calls, mode.device == CPU
        self._stages = None
        gc.collect()  # The stages and their graphs refer to each other.
        self._slots.release(calls)
