"""Running decoding and encoding beside the model, through short queues."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count, takewhile
from typing import cast

_DEPTH = 2


def bounded_map[Item, Result](
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], depth: int
) -> Generator[Result]:
    """`map` on a pool: in order, and never more than `depth` items ahead of the caller."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@contextmanager
def read_ahead[Item](items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """The same items, fetched a few ahead on another thread. Its errors are raised here."""
    source = iter(items)
    with (
        ThreadPoolExecutor(1, "slowmo-read") as pool,
        closing(bounded_map(pool, lambda _: next(source, None), count(), _DEPTH)) as fetched,
    ):
        yield cast(Iterator[Item], takewhile(lambda item: item is not None, fetched))


def write_behind[Item](write: Callable[[Item], None], items: Iterable[Item]) -> None:
    """Write each item on another thread while the next is made. Its errors are raised here."""
    failed = False

    def write_unless_failed(item: Item) -> None:
        nonlocal failed
        if not failed:  # An item that was already queued must not take the failed one's place.
            failed = True
            write(item)
            failed = False

    with ThreadPoolExecutor(1, "slowmo-write") as pool:
        for _ in bounded_map(pool, write_unless_failed, items, _DEPTH):
            pass
