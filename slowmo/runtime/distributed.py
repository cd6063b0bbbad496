"""The workers on a job: this process with any it starts for other devices, or torchrun's."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed, multiprocessing

from slowmo.device import choose_device, is_auto
from slowmo.errors import SlowmoError
from slowmo.runtime.launcher import launcher_rank

Task = Callable[[str], None]
"""Is given a device's name. It has to survive pickling."""

_LONGEST_WAIT = timedelta(days=30)
"""For the slowest worker. A dead one is noticed at once, by its closed connection."""
_POLL_SECONDS = 0.2
_GROUPS_OPENED = "slowmo/groups"


def own_device(devices: Sequence[str]) -> str:
    """The first; under torchrun, the one for this worker's place on its machine.

    `auto` stays `auto`, since only a device that the user named may not give way to the CPU.
    """
    launched = launcher_rank() is not None
    place = int(os.environ["LOCAL_RANK"]) if launched else 0
    name = devices[place % len(devices)]
    device = choose_device(name)
    if launched and str(device) == "cuda":
        device = choose_device(f"cuda:{place}")
    if device.index is not None:
        torch.cuda.set_device(device)
    if is_auto(name):
        return "auto" if device.index is None else f"auto:{device.index}"
    return str(device)


@contextmanager
def launcher_group(backend: str = "gloo") -> Iterator[None]:
    """The process group of torchrun's workers, also after it has restarted them."""
    # The store outlives a restart, with the dead workers' addresses in it, and torchrun's own
    # count of restarts differs from machine to machine.
    store, rank, size = next(distributed.rendezvous("env://"))
    fresh = distributed.PrefixStore(f"slowmo/{store.add(_GROUPS_OPENED, 0)}", store)
    distributed.init_process_group(backend, None, _LONGEST_WAIT, size, rank, fresh)
    if rank == 0:
        store.add(_GROUPS_OPENED, 1)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def exchange[Value](value: Value) -> list[Value]:
    """Every torchrun worker's value, in order, once all have got this far."""
    values: list[Any] = [None] * distributed.get_world_size()
    try:
        distributed.all_gather_object(values, value)
    except RuntimeError:
        raise SlowmoError("Another worker stopped: see its message, and run this again.") from None
    return values


def _run_task(
    number: int, tasks: Sequence[Task], devices: Sequence[str], threads: int, errors: Any
) -> None:
    torch.set_num_threads(threads)
    try:
        tasks[number](devices[number])
    except SlowmoError as error:
        errors.put(error)
        raise SystemExit(1) from None


class WorkerProcesses(ExitStack):
    """A process for each task, on its own device. They share the cores with this one."""

    def __init__(self, tasks: Sequence[Task], devices: Sequence[str]) -> None:
        super().__init__()
        self._processes: Any = None
        if not tasks:
            return
        threads = max(1, torch.get_num_threads() // (len(tasks) + 1))
        self._errors = multiprocessing.get_context("spawn").SimpleQueue()
        self._processes = multiprocessing.spawn(
            _run_task, (tasks, devices, threads, self._errors), len(tasks), join=False
        )
        self.callback(self._stop)
        self.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)

    def _stop(self) -> None:
        for process in self._processes.processes:
            process.kill()
            process.join()

    def done(self, wait: float = _POLL_SECONDS) -> bool:
        """Whether all have finished. Raises the error of one that failed."""
        try:
            return self._processes is None or self._processes.join(wait)
        except multiprocessing.ProcessExitedException as error:
            if not self._errors.empty():
                raise self._errors.get() from None
            raise SlowmoError(f"A worker stopped ({error}): run this again to go on.") from None
