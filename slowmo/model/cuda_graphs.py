"""CUDA graphs: a small network's time on a GPU is mostly spent launching kernels."""

import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from slowmo.model import kernels
from slowmo.model.nested import layout_of, map_tensors, tensors_in

PLAIN_CALLS = 2
"""Calls with one set of shapes before they are worth capturing."""

MOST_SHAPES = 8

_CAPTURING = threading.Lock()
"""A capture starts by waiting for the whole device, which would spoil another one."""
_STREAMS = threading.local()


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """Queue CUDA work beside that of other threads, and see it finished on leaving."""
    if device.type != "cuda":
        yield
        return
    if not hasattr(_STREAMS, str(device)):
        setattr(_STREAMS, str(device), torch.cuda.Stream(device))
    stream = getattr(_STREAMS, str(device))
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        try:
            yield
        finally:
            # Asleep: by default a waiting thread spins, on a core that the encoder could use.
            stream.record_event(torch.cuda.Event(blocking=True)).synchronize()


def on_host(value: Any) -> Any:
    """Without blocking, copies from CUDA go to pinned memory, which is much faster."""
    return map_tensors(value, lambda tensor: tensor.to("cpu", non_blocking=tensor.is_cuda))


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    """Most are float32, and those take one launch between them."""
    together: tuple[list[Tensor], list[Tensor]] = [], []
    for target, source in zip(targets, sources, strict=True):
        if source.dtype == torch.float32 and source.is_contiguous():
            together[0].append(target)
            together[1].append(source)
        else:
            target.copy_(source)
    if together[0]:
        torch._foreach_copy_(*together)


def capture[Result](
    function: Callable[[], Result], stream: torch.cuda.Stream
) -> tuple[torch.cuda.CUDAGraph, Result]:
    """A graph of the work that `function` queues, and the result that each replay fills in."""
    graph = torch.cuda.CUDAGraph()
    with _CAPTURING, torch.cuda.graph(graph, None, stream, "thread_local"):
        return graph, function()


class CapturedGraph:
    """One graph, with the tensors that it reads and writes."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        arguments = map_tensors(arguments, torch.clone)
        self.inputs = tensors_in(arguments)
        self.held: list[Callable[[], Tensor | None]] = [lambda: None] * len(self.inputs)
        # Not on a stream that does other work: freeing a frame, on any thread, can touch that one.
        stream = torch.cuda.Stream(priority=-1)
        self.graph, self.result = capture(lambda: function(*arguments), stream)
        unique = {id(tensor): tensor for tensor in tensors_in(self.result)}
        passed_on = set(map(id, self.inputs))
        self.outputs = [tensor for key, tensor in unique.items() if key not in passed_on]

    def replay(self, given: list[Tensor], to_host: bool) -> Any:
        # No stage changes its inputs, so one that was given last time is still in place.
        new = [n for n, tensor in enumerate(given) if self.held[n]() is not tensor]
        _copy([self.inputs[n] for n in new], [given[n] for n in new])
        self.held = list(map(weakref.ref, given))
        self.graph.replay()
        if to_host:
            return on_host(self.result)
        kept = list(map(torch.empty_like, self.outputs))
        _copy(kept, self.outputs)
        results = dict(zip(map(id, self.inputs + self.outputs), given + kept, strict=True))
        return map_tensors(self.result, lambda tensor: results[id(tensor)])


class Graphed[Result](threading.local):
    """A function of CUDA tensors, captured once per thread and shapes, and then replayed."""

    def __init__(self, function: Callable[..., Result], to_host: bool = False) -> None:
        """With `to_host`, the result may come back in main memory, which saves a copy."""
        self.function, self.to_host = function, to_host
        self.known: dict[Hashable, int | CapturedGraph] = {}

    def __call__(self, *arguments: Any) -> Result:
        given: list[Tensor] = []
        shapes = layout_of(arguments, given), kernels.active()
        if shapes not in self.known and len(self.known) >= MOST_SHAPES:
            self.known.clear()
        known = self.known.get(shapes, 0)
        if isinstance(known, int):
            if known < PLAIN_CALLS:
                self.known[shapes] = known + 1
                return self.function(*arguments)
            known = self.known[shapes] = CapturedGraph(self.function, arguments)
        result: Result = known.replay(given, self.to_host)
        return result
