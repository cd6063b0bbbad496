"""Looking at a stream through a bounded window."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

type Window[Item] = tuple[list[Item], Item, list[Item]]


def peek[Item](items: Iterable[Item]) -> tuple[Item | None, Iterator[Item]]:
    """The first item, if any, and all the items still to be read."""
    rest = iter(items)
    first = next(rest, None)
    return first, rest if first is None else chain([first], rest)


def windows[Item](
    items: Iterable[Item], behind: int, ahead: int | None = None
) -> Iterator[Window[Item]]:
    """Each item with some of those before it and, by default as many, after it; nearest first."""
    ahead = behind if ahead is None else ahead
    held: deque[Item | None] = deque([None] * (behind + ahead), maxlen=behind + ahead + 1)
    for newest in chain(items, repeat(None, ahead)):
        held.append(newest)
        centre = held[behind]
        if centre is not None:
            before = [item for n in range(behind) if (item := held[behind - 1 - n]) is not None]
            after = [item for n in range(ahead) if (item := held[behind + 1 + n]) is not None]
            yield before, centre, after
