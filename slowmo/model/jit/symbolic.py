"""A stand-in for a tensor, which records what torch would do with it.

It is an array of nodes, one for each plane, so NumPy does all splitting, joining and broadcasting
of batches and channels, and none of that costs a copy. What it lacks raises NotImplementedError.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from slowmo.model.jit import fusion
from slowmo.model.jit.arrays import ELEMENTS
from slowmo.model.jit.fusion import Node
from slowmo.model.jit.program import Buffer, Plane, Recording, planes_of


class Trace(Recording):
    def __init__(self) -> None:
        super().__init__()
        self.constants: list[tuple[Tensor, Buffer]] = []
        """Tensors that were not arguments, such as weights. Each call reads them afresh."""
        self.remembered: dict[Hashable, Any] = {}


TRACE: ContextVar[Trace] = ContextVar("trace")


def launch(kernel: Callable[..., None], *arguments: Any, **constants: Hashable) -> None:
    TRACE.get().add(kernel, *arguments, **constants)


def constant(tensor: Tensor, height: int = 1) -> Plane:
    """A tensor's memory as it lies, in `height` rows."""
    TRACE.get().constants.append((tensor.detach(), buffer := Buffer(tensor.nbytes)))
    return planes_of(buffer, tensor.dtype, 1, (height, tensor.numel() // height))[0]


def _array(nodes: Sequence[Node], shape: Sequence[int]) -> np.ndarray:
    return np.array(nodes, object).reshape(*shape, 1, 1)


def symbolic(operand: Any) -> Symbolic:
    if isinstance(operand, Symbolic):
        return operand
    if not isinstance(operand, Tensor):
        return Symbolic(_array([Node(number=float(operand))], ()), (1, 1))
    if operand.shape[-2:].numel() == 1:
        numbers = [Node(number=float(number)) for number in operand.flatten().tolist()]
        return Symbolic(_array(numbers, operand.shape[:-2]), (1, 1))
    return Symbolic.of_buffer(constant(operand.contiguous()).buffer, operand)


def pointwise(operation: str, *operands: Any) -> Symbolic:
    given = list(map(symbolic, operands))
    sizes = {each.size for each in given} - {(1, 1)}
    if len(sizes) > 1:
        raise NotImplementedError("broadcasting within a plane")
    combine = np.frompyfunc(lambda *inputs: Node(operation, inputs), len(given), 1)
    dtype = torch.bool if operation in fusion.LOGICAL else torch.float32
    return Symbolic(combine(*(each.nodes for each in given)), max(sizes, default=(1, 1)), dtype)


def _method(operation: str, reflected: bool = False) -> Callable[..., Symbolic]:
    return lambda *operands: pointwise(operation, *operands[:: -1 if reflected else 1])


class Symbolic:
    FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}
    """Torch's functions that are not methods too, by name."""
    device, is_cpu, is_cuda, requires_grad = torch.device("cpu"), True, False, False

    def __init__(
        self, nodes: np.ndarray, size: tuple[int, int], dtype: torch.dtype = torch.float32
    ) -> None:
        """`nodes` has the tensor's shape, but for its last two axes, which are 1 x 1."""
        if nodes.shape[-2:] != (1, 1) or dtype not in ELEMENTS or dtype == torch.int64:
            raise NotImplementedError("a step across a plane, or another type")
        self.nodes, self.size, self.dtype = nodes, size, dtype
        self.shape, self.ndim = torch.Size((*nodes.shape[:-2], *size)), nodes.ndim

    @classmethod
    def of(cls, planes: Sequence[Plane], *shape: int) -> Symbolic:
        nodes = _array([Node(plane=plane) for plane in planes], shape)
        return cls(nodes, planes[0].size, planes[0].dtype)

    @classmethod
    def of_buffer(cls, buffer: Buffer, like: Tensor) -> Symbolic:
        if like.ndim < 2 or not like.numel():
            raise NotImplementedError("a tensor without planes")
        leading, size = like.shape[:-2], like.shape[-2:]
        return cls.of(planes_of(buffer, like.dtype, leading.numel(), size), *leading)

    def planes(self, dense: bool = True) -> list[Plane]:
        """Computed now, if they were still waiting."""
        return fusion.stored(TRACE.get(), self.nodes.ravel(), self.size, self.dtype, dense)  # type: ignore[arg-type]

    def uncast(self) -> Symbolic:
        """The integers that it was made from by `float`, which are quicker to read; or itself."""
        sources = [
            node.inputs[0].plane if node.operation == "float" else None for node in self.nodes.flat
        ]
        planes = [plane for plane in sources if plane and plane.size == self.size]
        return Symbolic.of(planes, *self.shape[:-2]) if len(planes) == len(sources) else self

    def pictures(self) -> list[list[Plane]]:
        """The float planes of each picture of a batch."""
        planes, channels = self.float().planes(), self.shape[1]
        return [planes[n : n + channels] for n in range(0, len(planes), channels)]

    def plane(self) -> Plane:
        (only,) = self.planes()
        return only

    def _with(self, nodes: np.ndarray) -> Symbolic:
        return Symbolic(nodes, self.size, self.dtype)

    def _outer(self, dim: int) -> int:
        if dim % self.ndim >= self.ndim - 2:
            raise NotImplementedError("a step across a plane")
        return dim % self.ndim

    @classmethod
    def __torch_function__(
        cls, function: Any, _: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if (name := function.__name__) in cls.FUNCTIONS:
            return cls.FUNCTIONS[name](*arguments, **keywords or {})
        return getattr(symbolic(arguments[0]), name)(*arguments[1:], **keywords or {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not name.endswith("_"):
            raise NotImplementedError(name)

        def in_place(*arguments: Any) -> Symbolic:
            self.nodes[...] = getattr(self, name[:-1])(*arguments).nodes
            return self

        return in_place

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise NotImplementedError("a choice that depends on the data")

    def __getitem__(self, index: Any) -> Symbolic:
        index = list(index) if isinstance(index, tuple) else [index]
        index += [...] * (... not in index)
        given, at = sum(each is not None for each in index) - 1, index.index(...)
        index[at : at + 1] = [slice(None)] * (self.ndim - given)
        *outer, rows, columns = index
        if not (isinstance(rows, slice) and isinstance(columns, slice)):
            if isinstance(rows, int) and rows >= len(self):
                raise IndexError(rows)
            raise NotImplementedError("a row or column")
        chosen = self._with(self.nodes[*outer, :, :])
        if rows == columns == slice(None):
            return chosen
        planes = [plane.sliced(rows, columns) for plane in chosen.uncast().planes(dense=False)]
        part = Symbolic.of(planes, *chosen.shape[:-2])
        return part.float() if self.is_floating_point() else part

    __add__ = __radd__ = add = _method("add")
    __mul__ = __rmul__ = mul = _method("mul")
    __sub__ = sub = _method("sub")
    __truediv__ = div = _method("div")
    __rsub__, __rtruediv__ = _method("sub", True), _method("div", True)
    __gt__, __lt__, __and__, __or__ = map(_method, ("gt", "lt", "and", "or"))
    __invert__, abs, exp, log, sqrt = map(_method, ("not", "abs", "exp", "log", "sqrt"))
    maximum, minimum, lerp, ne = map(_method, ("maximum", "minimum", "lerp", "ne"))

    def __neg__(self) -> Symbolic:
        return self * -1

    def square(self) -> Symbolic:
        return self * self

    def rsqrt(self) -> Symbolic:
        return 1 / self.sqrt()

    def sigmoid(self) -> Symbolic:
        return 1 / (1 + (-self).exp())

    def tanh(self) -> Symbolic:
        return 2 * (2 * self).sigmoid() - 1

    def logit(self, eps: float) -> Symbolic:
        inside = self.clamp(eps, 1 - eps)
        return (inside / (1 - inside)).log()

    def clamp(self, min: Any = None, max: Any = None) -> Symbolic:
        raised = self if min is None else self.maximum(min)
        return raised if max is None else raised.minimum(max)

    def nan_to_num(self, nan: float, posinf: float, neginf: float) -> Symbolic:
        most, result = torch.finfo().max, self
        for found, new in ((self.ne(self), nan), (self > most, posinf), (self < -most, neginf)):
            result = pointwise("where", found, new, result)
        return result

    def where(self, condition: Symbolic, other: Any) -> Symbolic:
        return pointwise("where", condition, self, other)

    def _reduced(self, operation: str, dim: int, keepdim: bool) -> Symbolic:
        result = functools.reduce(_method(operation), self.split(1, dim))
        return result if keepdim else result._with(result.nodes.squeeze(dim))

    def sum(self, dim: int, keepdim: bool = False) -> Symbolic:
        return self._reduced("add", dim, keepdim)

    def amax(self, dim: int, keepdim: bool = False) -> Symbolic:
        return self._reduced("maximum", dim, keepdim)

    def amin(self, dim: int, keepdim: bool = False) -> Symbolic:
        return self._reduced("minimum", dim, keepdim)

    def mean(self, dim: int, keepdim: bool = False) -> Symbolic:
        return self.sum(dim, keepdim) * (1 / self.shape[dim])

    def split(self, sizes: int | Sequence[int], dim: int = 0) -> tuple[Symbolic, ...]:
        edges = (
            range(sizes, self.shape[dim], sizes)
            if isinstance(sizes, int)
            else np.cumsum(sizes[:-1])
        )
        return tuple(map(self._with, np.split(self.nodes, list(edges), self._outer(dim))))

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Symbolic, ...]:
        return self.split(-(-self.shape[dim] // chunks), dim)

    def roll(self, shift: int, dim: int) -> Symbolic:
        return self._with(np.roll(self.nodes, shift, self._outer(dim)))

    def repeat(self, *times: int) -> Symbolic:
        return self._with(np.tile(self.nodes, times))

    def unflatten(self, dim: int, sizes: Sequence[int]) -> Symbolic:
        shape, dim = self.nodes.shape, self._outer(dim)
        return self._with(self.nodes.reshape(*shape[:dim], *sizes, *shape[dim + 1 :]))

    def flatten(self, start: int = 0, end: int = -1) -> Symbolic:
        shape = self.nodes.shape
        return self._with(self.nodes.reshape(*shape[:start], -1, *shape[self._outer(end) + 1 :]))

    def expand_as(self, other: Symbolic) -> Symbolic:
        return Symbolic(np.broadcast_to(self.nodes, other.nodes.shape), other.size, self.dtype)

    def detach(self, **_: Any) -> Symbolic:
        return self

    contiguous = detach

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def float(self) -> Symbolic:
        return self if self.is_floating_point() else pointwise("float", self)


def _cat(parts: Sequence[Any], dim: int = 0) -> Symbolic:
    first, *_ = given = list(map(symbolic, parts))
    if len({part.dtype for part in given}) > 1:
        first, *_ = given = [part.float() for part in given]
    return first._with(np.concatenate([part.nodes for part in given], first._outer(dim)))


Symbolic.FUNCTIONS.update(
    cat=_cat,
    stack=lambda parts: _cat([part[None] for part in parts]),
    where=_method("where"),
    zeros_like=symbolic(0).expand_as,
    ones_like=symbolic(1).expand_as,
)
