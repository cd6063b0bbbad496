"""Tracing a function once for each set of shapes, and from then on running its program."""

import logging
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from slowmo.model.jit import fusion
from slowmo.model.jit.program import Buffer, Program, allocate, planes_of
from slowmo.model.jit.symbolic import TRACE, Symbolic, Trace
from slowmo.model.nested import layout_of, map_tensors

MOST_SHAPES = 24

log = logging.getLogger(__name__)
_TRACING = threading.Lock()


class Workspaces:
    """Memory for programs' temporary planes: as many pieces as ever ran at once."""

    def __init__(self) -> None:
        self._free: list[Tensor] = []
        self._lock = threading.Lock()

    def run(self, program: Program, tensors: list[Tensor]) -> None:
        with self._lock:
            memory = self._free.pop() if self._free else None
        if memory is None or memory.nbytes < program.workspace_size:
            del memory
            memory = torch.empty(program.workspace_size, dtype=torch.uint8)
        program(tensors, memory)
        self._free.append(memory)


class _Slot(NamedTuple):
    """Stands for one of a call's tensors in its result."""

    position: int


class _Compiled(NamedTuple):
    program: Program
    constants: list[Tensor]
    outputs: list[tuple[torch.Size, torch.dtype]]
    result: Any


def _compiled(function: Callable[..., Any], arguments: tuple[Any, ...]) -> _Compiled:
    trace, buffers, shapes, outputs = TRACE.get(), [], [], []

    def as_input(tensor: Tensor) -> Symbolic:
        buffers.append(Buffer(tensor.nbytes))
        shapes.append(tensor.shape)
        return Symbolic.of_buffer(buffers[-1], tensor)

    def as_output(made: Symbolic) -> _Slot:
        nodes = list(made.nodes.flat)
        planes = [node.plane for node in nodes]
        buffer = planes[0].buffer if planes[0] else Buffer(0)
        whole = buffer.size == made.shape.numel() * made.dtype.itemsize
        whole = whole and planes == planes_of(buffer, made.dtype, len(nodes), made.size)
        if whole and buffer in buffers and shapes[buffers.index(buffer)] == made.shape:
            return _Slot(buffers.index(buffer))
        if not whole or buffer in buffers or any(buffer is other for _, other in trace.constants):
            copies = allocate(len(nodes), made.size, made.dtype)
            fusion.store(trace, nodes, copies)
            buffer = copies[0].buffer
        buffers.append(buffer)
        shapes.append(made.shape)
        outputs.append((made.shape, made.dtype))
        return _Slot(len(buffers) - 1)

    result = map_tensors(function(*map_tensors(arguments, as_input)), as_output, Symbolic)
    program = Program(trace, [*buffers, *(buffer for _, buffer in trace.constants)])
    return _Compiled(program, [tensor for tensor, _ in trace.constants], outputs, result)


class Traced[Result]:
    """A function of CPU tensors that changes none of them, and needs no gradient."""

    def __init__(
        self,
        function: Callable[..., Result],
        context: Callable[[], AbstractContextManager[None]] = nullcontext,
        workspaces: Workspaces | None = None,
    ) -> None:
        """`context` is entered for tracing."""
        self._function, self._context = function, context
        self._workspaces = workspaces or Workspaces()
        self._known: dict[Hashable, _Compiled | None] = {}

    def _traced(self, key: Hashable, arguments: tuple[Any, ...]) -> _Compiled | None:
        with _TRACING, self._context(), torch.no_grad():
            if key not in self._known:
                if len(self._known) >= MOST_SHAPES:
                    del self._known[next(iter(self._known))]
                token = TRACE.set(Trace())
                try:
                    self._known[key] = _compiled(self._function, arguments)
                except NotImplementedError as error:
                    log.debug("%s is left to torch: %s", self._function.__name__, error)
                    self._known[key] = None
                finally:
                    TRACE.reset(token)
            return self._known[key]

    def __call__(self, *arguments: Any) -> Result:
        """NotImplemented if it can't be traced for these."""
        given: list[Tensor] = []
        key = layout_of(arguments, given)
        compiled = self._known.get(key) or self._traced(key, arguments)
        if compiled is None:
            return NotImplemented
        outputs = [torch.empty(shape, dtype=dtype) for shape, dtype in compiled.outputs]
        inputs = [tensor if tensor.is_contiguous() else tensor.contiguous() for tensor in given]
        self._workspaces.run(compiled.program, [*inputs, *outputs, *compiled.constants])
        given += outputs
        result: Result = map_tensors(compiled.result, lambda slot: given[slot.position], _Slot)
        return result
