"""A recorded list of kernel launches, which runs as one call and leaves Python's lock free."""

import ctypes
import functools
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from slowmo.model.jit import llvm
from slowmo.model.jit.arrays import Array, Pointer, Stack
from slowmo.model.jit.vectors import Value, emit, function_of, loop, statement

_CACHE_LINE = 64
_SLACK = 512
"""Bytes after each buffer, which a kernel may read but not use."""
_Function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_NUMBER, _TABLE, _WORKSPACE = range(3)
"""What a word of the program is relative to. The tensors of a call follow."""


@dataclass(eq=False)
class Buffer:
    size: int
    base: int = _WORKSPACE
    offset: int = 0
    first_launch: int = -1
    last_launch: int = -1


class Plane(NamedTuple):
    """Part of a buffer. All is counted in elements."""

    buffer: Buffer
    dtype: torch.dtype
    start: int
    height: int
    width: int
    stride: int
    step: int = 1

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def dense(self) -> bool:
        return self.step == 1 and self.stride == self.width

    def flat(self) -> Plane:
        area = self.height * self.width
        return Plane(self.buffer, self.dtype, self.start, 1, area, area)

    def sliced(self, rows: slice, columns: slice) -> Plane:
        ys, xs = range(self.height)[rows], range(self.width)[columns]
        start = self.start + ys.start * self.stride + xs.start * self.step
        steps = ys.step * self.stride, xs.step * self.step
        return Plane(self.buffer, self.dtype, start, len(ys), len(xs), *steps)


def planes_of(buffer: Buffer, dtype: torch.dtype, count: int, size: Sequence[int]) -> list[Plane]:
    height, width = size
    return [Plane(buffer, dtype, n * height * width, height, width, width) for n in range(count)]


def allocate(count: int, size: Sequence[int], dtype: torch.dtype = torch.float32) -> list[Plane]:
    return planes_of(Buffer(count * size[0] * size[1] * dtype.itemsize), dtype, count, size)


def scratch(height: int, width: int, dtype: torch.dtype = torch.float32) -> Plane:
    return allocate(1, (height, width), dtype)[0]


def _kind(argument: Any) -> Any:
    if isinstance(argument, Plane):
        return Array, argument.dtype, argument.step
    return (Stack, argument[0].dtype) if isinstance(argument, list) else type(argument)


def _parameters(kinds: Sequence[Any]) -> Iterator[Any]:
    """What a kernel is given, read from the words that `Recording.add` wrote."""
    words, places = Pointer("%words", torch.int64), count()

    def pointer(dtype: torch.dtype, step: int = 1) -> Pointer:
        return Pointer(emit(f"load ptr, ptr {(words + next(places)).name}"), dtype, step)

    def integers(number: int) -> list[Value]:
        return [words[next(places)] for _ in range(number)]

    for kind in kinds:
        if kind is int:
            yield words[next(places)]
        elif kind is float:
            yield (words + next(places)).viewed(torch.float32)[0]
        elif kind[0] is Array:
            yield Array(pointer(*kind[1:]), *integers(3))
        else:
            yield Stack(pointer(torch.int64), kind[1], *integers(4))


@functools.cache
def _address(
    kernel: Callable[..., None], kinds: tuple[Any, ...], constants: Any, _: llvm.Target
) -> int:
    return llvm.address_of(function_of(lambda: kernel(*_parameters(kinds), **dict(constants))))


def _replay(program: Array, bases: Array, resolved: Array, launches: Array) -> None:
    """The rows of `program` are its words, and which base each is relative to."""
    for n in loop(program.width):
        resolved.data[n] = program[0][n] + bases.data[program[1][n]]
    for n in loop(launches.width):
        words = resolved.data + launches.data[n]
        kernel = emit(f"load ptr, ptr {words.name}")
        statement(f"call void {kernel}(ptr {(words + 1).name})")


class Recording:
    def __init__(self) -> None:
        self.words: list[Any] = []
        """Numbers; planes, for their addresses; and tuples, for the addresses of other words."""
        self.launches: list[int] = []

    def add(self, kernel: Callable[..., None], *arguments: Any, **constants: Hashable) -> None:
        """Arguments are ints, floats, planes and lists of planes. Constants are compiled in."""
        kinds = tuple(map(_kind, arguments))
        words, tables = self.words, []
        for argument in arguments:
            if isinstance(argument, list):
                tables.append((len(words),))
                words += argument
        self.launches.append(len(words))
        words.append(_address(kernel, kinds, tuple(constants.items()), llvm.target()))
        for argument in arguments:
            if isinstance(argument, Plane):
                words += argument, *argument[3:6]
            elif isinstance(argument, list):
                words += tables.pop(0), len(argument), *argument[0][3:6]
            elif isinstance(argument, float):
                words += struct.unpack("q", struct.pack("ff", argument, 0))
            else:
                words.append(argument)
            for plane in argument if isinstance(argument, list) else [argument]:
                if isinstance(plane, Plane):
                    plane.buffer.last_launch = len(self.launches)
                    if plane.buffer.first_launch < 0:
                        plane.buffer.first_launch = len(self.launches)


def _share_memory(buffers: Sequence[Buffer]) -> int:
    """Give each the lowest place that is free while it is in use, and return the size of all."""
    live: list[tuple[int, int, int]] = []
    most = 0
    for buffer in buffers:
        live = sorted(each for each in live if each[2] >= buffer.first_launch)
        size, place = buffer.size + -buffer.size % _CACHE_LINE + _SLACK, 0
        for start, stop, _ in live:
            if start - place >= size:
                break
            place = stop
        live.append((place, place + size, buffer.last_launch))
        buffer.offset, most = place, max(most, place + size)
    return most


class Program:
    def __init__(self, recording: Recording, tensors: Sequence[Buffer]) -> None:
        """`tensors` are the buffers that each call brings. All others share a workspace."""
        for index, buffer in enumerate(tensors):
            buffer.base = _WORKSPACE + 1 + index
        used = dict.fromkeys(word.buffer for word in recording.words if type(word) is Plane)
        shared = sorted((b for b in used if b.base == _WORKSPACE), key=lambda b: b.first_launch)
        self._resolved_at = _share_memory(shared)
        self.workspace_size = self._resolved_at + 8 * len(recording.words)

        def relative(word: Any) -> tuple[int, int]:
            if type(word) is Plane:
                return word.buffer.offset + word.start * word.dtype.itemsize, word.buffer.base
            return (8 * word[0], _TABLE) if type(word) is tuple else (word, _NUMBER)

        self._words = (
            np.array(list(map(relative, recording.words)), np.int64).reshape(-1, 2).T.copy()
        )
        self._launches = np.array(recording.launches, np.int64)
        self._addresses = self._words.ctypes.data, self._launches.ctypes.data
        kinds = ((Array, torch.int64, 1),) * 4
        self._replay = _Function(_address(_replay, kinds, (), llvm.target()))

    def __call__(self, tensors: Sequence[Tensor], workspace: Tensor) -> None:
        start, words, launches = workspace.data_ptr(), self._words.shape[1], len(self._launches)
        resolved, count = start + self._resolved_at, _WORKSPACE + 1 + len(tensors)
        bases = (ctypes.c_int64 * count)(0, resolved, start, *map(Tensor.data_ptr, tensors))
        arrays = (
            *(self._addresses[0], 2, words, words),
            *(ctypes.addressof(bases), 1, count, count),
            *(resolved, 1, words, words),
            *(self._addresses[1], 1, launches, launches),
        )
        self._replay(struct.pack("16q", *arrays))
