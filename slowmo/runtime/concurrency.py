"""Running decoding and encoding beside the model, through short queues."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
_DEPTH = 2


@contextmanager
def _worker(name: str) -> Iterator[ThreadPoolExecutor]:
    worker = ThreadPoolExecutor(1, name)
    try:
        yield worker
    finally:
        worker.shutdown(cancel_futures=True)


@contextmanager
def read_ahead(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """The same items, fetched a few ahead on another thread. Its errors are raised here."""
    source = iter(items)
    with _worker("slowmo-read") as worker:

        def fetched() -> Iterator[Item]:
            pending = deque(worker.submit(next, source, None) for _ in range(_DEPTH))
            while (item := pending.popleft().result()) is not None:
                pending.append(worker.submit(next, source, None))
                yield item

        yield fetched()


def write_behind(write: Callable[[Item], None], items: Iterable[Item]) -> None:
    """Write each item on another thread while the next is made. Its errors are raised here."""
    with _worker("slowmo-write") as worker:
        pending: deque[Future[None]] = deque()
        for item in items:
            pending.append(worker.submit(write, item))
            if len(pending) > _DEPTH:
                pending.popleft().result()
        for written in pending:
            written.result()
