"""Looking at a stream through a bounded window."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import TypeVar

Item = TypeVar("Item")
Window = tuple[list[Item], Item, list[Item]]


def peek(items: Iterable[Item]) -> tuple[Item | None, Iterator[Item]]:
    """The first item, if any, and all the items still to be read."""
    rest = iter(items)
    first = next(rest, None)
    return first, rest if first is None else chain([first], rest)


def windows(items: Iterable[Item], reach: int) -> Iterator[Window[Item]]:
    """Each item with up to `reach` of those before it and after it, nearest first."""
    held: deque[Item | None] = deque([None] * 2 * reach, maxlen=2 * reach + 1)
    for newest in chain(items, repeat(None, reach)):
        held.append(newest)
        centre = held[reach]
        if centre is not None:
            before = [item for n in range(reach) if (item := held[reach - 1 - n]) is not None]
            after = [item for n in range(reach) if (item := held[reach + 1 + n]) is not None]
            yield before, centre, after
