"""Training with two real workers, over loopback."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import one_step
import torch
from clips import pan

from slowmo.model import checkpoint


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launcher, *loopback, *map(str, arguments)], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_two_workers_take_the_same_step_as_one_on_the_joined_batch(here):
    torchrun(one_step.__file__, "worker")
    first, second = torch.load("worker0.pt"), torch.load("worker1.pt")
    joined, half = one_step.change(), one_step.change((0, 2))
    assert torch.equal(first, second)
    assert (first - joined).norm() < 0.01 * joined.norm()
    assert (half - joined).norm() > 0.2 * joined.norm()


def test_train_and_adapt_run_under_torchrun_and_speak_once(here):
    np.save("pan.npy", pan(range(0, 24, 2), size=(32, 48)))
    trained = torchrun("-m", "slowmo", "train", "pan.npy", "--steps=2", "--batch=2", "--crop=32")
    assert trained.count("Wrote model.safetensors after 2 steps") == 1
    adapted = torchrun(
        "-m", "slowmo", "adapt", "pan.npy", "--minutes=.01", "--model=model.safetensors"
    )
    assert adapted.count("Reading the footage") == adapted.count("steps of the") == 1
    assert len(re.findall("Estimate from|Nothing helped", adapted)) == 1
    assert checkpoint.load("pan_adapted.safetensors").architecture == "slowmo"
    assert len(list(Path().iterdir())) == 3


DIES_ONCE = """
import os, pathlib, slowmo, slowmo.training.trainer

def report(status):
    if status.steps == 2 and os.environ["RANK"] == "1" and not os.path.exists("died"):
        pathlib.Path("died").touch()
        os.kill(os.getpid(), 9)
    print(status.steps, file=open("steps" + os.environ["RANK"], "a"))

slowmo.training.trainer.SECONDS_BETWEEN_SAVES = 0
slowmo.train("pan.npy", steps=4, batch=2, crop=32, report=report)
"""


def test_training_continues_when_torchrun_restarts_a_killed_worker(here):
    np.save("pan.npy", pan(range(0, 24, 2), size=(32, 48)))
    Path("dies_once.py").write_text(DIES_ONCE)
    torchrun("--max-restarts=1", "dies_once.py")
    assert Path("steps0").read_text().split() == ["1", "2", "3", "4"]
    assert Path("died").exists()
    assert checkpoint.load("model.safetensors").architecture == "slowmo"
