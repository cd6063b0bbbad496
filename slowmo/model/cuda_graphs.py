"""CUDA graphs for inference: a small network's time on a GPU is mostly spent launching kernels."""

import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from slowmo.model import kernels as fusion

Result = TypeVar("Result")

PLAIN_CALLS = 2
"""Calls with one set of shapes before they are worth recording."""

MOST_SHAPES = 8

_RECORDING = threading.Lock()
"""A recording starts by waiting for the whole device, which would spoil another one."""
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


def with_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """`value` with each tensor in its tuples, lists and dataclasses changed."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, tuple | list):
        items = [with_tensors(item, change) for item in value]
        return getattr(value, "_make", type(value))(items)
    if is_dataclass(value) and not isinstance(value, type):
        return type(value)(**{key: with_tensors(part, change) for key, part in vars(value).items()})
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    with_tensors(value, found.append)
    return found


def on_host(value: Any) -> Any:
    """Without blocking, copies from CUDA go to pinned memory, which is much faster."""
    return with_tensors(value, lambda tensor: tensor.to("cpu", non_blocking=tensor.is_cuda))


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


class Recording:
    """One graph, with the tensors that it reads and writes."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        arguments = with_tensors(arguments, torch.clone)
        self.inputs = tensors_in(arguments)
        self.held: list[Callable[[], Tensor | None]] = [lambda: None] * len(self.inputs)
        # Not on a stream that does other work: freeing a frame, on any thread, can touch that one.
        self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(priority=-1)
        with _RECORDING, torch.cuda.graph(self.graph, None, stream, "thread_local"):
            self.result = function(*arguments)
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
        return with_tensors(self.result, lambda tensor: results[id(tensor)])


class Replayed(threading.local, Generic[Result]):
    """A function of CUDA tensors, recorded once per thread and shapes, and then replayed."""

    def __init__(self, function: Callable[..., Result], to_host: bool = False) -> None:
        """With `to_host`, the result may come back in main memory, which saves a copy."""
        self.function, self.to_host = function, to_host
        self.known: dict[Hashable, int | Recording] = {}

    def __call__(self, *arguments: Any) -> Result:
        given: list[Tensor] = []
        layout = repr(with_tensors(arguments, given.append))
        shapes = layout, fusion.active(), *((tensor.shape, tensor.dtype) for tensor in given)
        if shapes not in self.known and len(self.known) >= MOST_SHAPES:
            self.known.clear()
        known = self.known.get(shapes, 0)
        if isinstance(known, int):
            if known < PLAIN_CALLS:
                self.known[shapes] = known + 1
                return self.function(*arguments)
            known = self.known[shapes] = Recording(self.function, arguments)
        result: Result = known.replay(given, self.to_host)
        return result
