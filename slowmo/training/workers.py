"""Training under torchrun: joining the other workers, and agreeing with them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as distributed

from slowmo.device import choose_device
from slowmo.runtime.distributed import launcher_group, launcher_rank, own_device


def together() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank() -> int:
    """This worker's number, also before the group opens and after it closes."""
    return distributed.get_rank() if together() else launcher_rank() or 0


def largest(*values: float) -> list[float]:
    """Each value's maximum over all workers, so that all of them stop at the same step."""
    if not together():
        return list(values)
    shared = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(shared, distributed.ReduceOp.MAX)
    return shared.tolist()


@contextmanager
def joined(device_name: str) -> Iterator[torch.device]:
    """This worker's device, with the process group open if torchrun started several."""
    device = choose_device(own_device([device_name]))
    if together() or launcher_rank() is None:
        yield device
        return
    with launcher_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"):
        yield device
