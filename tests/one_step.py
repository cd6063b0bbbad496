"""One step on one fixed batch, split among however many workers there are. Saves the change."""

import sys

import numpy as np
import torch
from clips import pan
from torch import distributed

from slowmo.model import checkpoint
from slowmo.training import workers
from slowmo.training.adapt import RECIPE, task_for
from slowmo.training.data.crops import Shot
from slowmo.training.tasks.cycle import ChainBatch
from slowmo.training.tasks.task import seeded
from slowmo.training.trainer import TrainingSchedule, run_training


def change(part=None):
    """`part` is this worker's number and how many there are."""
    number, count = part or (0, 1)
    network = checkpoint.load()
    start = [weight.detach().clone() for weight in network.parameters()]
    shots = [Shot(torch.from_numpy(np.stack(pan(range(0, 24, 3), size=(32, 96)))))]
    task = task_for(network, shots, lambda network: 0.0, RECIPE)
    with seeded(0, torch.device("cpu")):
        chains, times = zip(*(task.sample_batch() for _ in range(2)), strict=True)
    batch = ChainBatch(torch.cat(chains[number::count], 1), torch.cat(times[number::count]))
    task.sample_batch = lambda: batch
    run_training(task, TrainingSchedule(None, 1, 0.1))
    return torch.cat([(a - b).flatten() for a, b in zip(network.parameters(), start, strict=True)])


if __name__ == "__main__":
    with workers.joined("cpu"):
        moved = change((workers.rank(), distributed.get_world_size()))
        torch.save(moved, f"{sys.argv[1]}{workers.rank()}.pt")
