"""One step on one fixed batch, split among however many workers there are. Saves the change."""

import sys

import numpy as np
import torch
from clips import pan
from torch import distributed

from slowmo.device import CPU
from slowmo.model import checkpoint
from slowmo.training import workers
from slowmo.training.data.crops import Shot
from slowmo.training.recipes import RECIPES, sampler_for, task_for
from slowmo.training.tasks.adapting import AdaptingBatch
from slowmo.training.tasks.cycle import ChainBatch
from slowmo.training.tasks.task import seeded
from slowmo.training.trainer import TrainingSchedule, run_training


def change(part=None):
    """`part` is this worker's number and how many there are."""
    number, count = part or (0, 1)
    network = checkpoint.load()
    start = [weight.detach().clone() for weight in network.parameters()]
    shots = [Shot(torch.from_numpy(np.stack(pan(range(0, 24, 3), size=(32, 96)))))]
    task = task_for(network, sampler_for(shots, 1, CPU), RECIPES[0], checkpoint.load())
    with seeded(0, CPU):
        cycles, long_chains = zip(
            *[task.sample_batch() for _ in range(2)][number::count], strict=True
        )
    chains, times = zip(*cycles, strict=True)
    batch = AdaptingBatch(
        ChainBatch(torch.cat(chains, 1), torch.cat(times)), torch.cat(long_chains, 1)
    )
    task.sample_batch = lambda: batch
    run_training(task, TrainingSchedule(None, 1, 0.1))
    return torch.cat([(a - b).flatten() for a, b in zip(network.parameters(), start, strict=True)])


if __name__ == "__main__":
    with workers.joined("cpu"):
        moved = change((workers.rank(), distributed.get_world_size()))
        torch.save(moved, f"{sys.argv[1]}{workers.rank()}.pt")
