"""Training under torchrun: joining the other workers, and agreeing with them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as distributed

from slowmo.device import choose_device


def together() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank() -> int:
    """This worker's number, also before the group opens and after it closes."""
    return distributed.get_rank() if together() else int(os.environ.get("RANK", 0))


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
    device = choose_device(device_name)
    if device.type == "cuda":
        index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
        device = torch.device("cuda", index)
        torch.cuda.set_device(device)
    if together() or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield device
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()
