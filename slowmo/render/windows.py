"""Looking at a stream through a bounded window."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import TypeVar

Item = TypeVar("Item")


def windows(items: Iterable[Item], reach: int) -> Iterator[tuple[list[Item], Item, list[Item]]]:
    """Each item with up to `reach` of those before it and after it, nearest first."""
    held: deque[Item | None] = deque([None] * 2 * reach, maxlen=2 * reach + 1)
    for newest in chain(items, repeat(None, reach)):
        held.append(newest)
        centre = held[reach]
        if centre is not None:
            before = [item for n in range(reach) if (item := held[reach - 1 - n]) is not None]
            after = [item for n in range(reach) if (item := held[reach + 1 + n]) is not None]
            yield before, centre, after
