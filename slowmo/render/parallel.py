"""Working on several frames at once. On small tensors that beats splitting each step over cores."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from slowmo.frame import Frame
from slowmo.model.engine import Engine
from slowmo.runtime.concurrency import bounded_map

_MOST_PIXELS_IN_WORK = 8_400_000
"""Of the views being worked on at once, which is what takes memory: sixteen for 1080p."""
_MOST_GPU_WORKERS = 4
_GPU_BYTES_PER_PIXEL = 2000
"""Each worker keeps its own CUDA graphs, and most of the GPU's memory is left to others."""
MATCHING_COST = 3
"""In torch, matching takes this many times the memory of making a frame."""


def worker_count(engine: Engine, frame: Frame, cost: int = 1) -> int:
    """On a CPU, one for each core, since a compiled program uses only one."""
    if engine.device.type == "mps":
        return 1
    cost *= 4 if engine.quality == "best" else 1
    height, width = engine.view_size(frame.height, frame.width)
    if engine.device.type == "cuda":
        memory = torch.cuda.get_device_properties(engine.device).total_memory
        room = min(memory // (height * width * cost * _GPU_BYTES_PER_PIXEL), _MOST_GPU_WORKERS)
    elif engine.mode.traced:
        room = max(2, _MOST_PIXELS_IN_WORK // (height * width))
    else:
        room = _MOST_PIXELS_IN_WORK // (4 * height * width * cost)
    return max(1, min(torch.get_num_threads(), room))


@functools.cache
def _pool(workers: int, threads: int) -> ThreadPoolExecutor:
    pool, all_started = ThreadPoolExecutor(workers, "slowmo-model"), threading.Barrier(workers)

    def set_threads(index: int) -> None:
        torch.get_num_threads()  # A thread's first call applies the default, so it goes first.
        torch.set_num_threads(max(1, (threads + index) // workers))
        all_started.wait()

    list(pool.map(set_threads, range(workers)))
    torch.set_num_threads(threads)  # The workers changed the default for later threads too.
    return pool


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """`map`, in order and never more than `workers` items ahead."""
    if workers == 1:
        return map(work, items)
    return bounded_map(_pool(workers, torch.get_num_threads()), work, items, workers)
