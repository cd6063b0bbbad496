"""Timing that is right on an accelerator too, where work is queued and finishes later."""

import statistics
import time
from collections.abc import Callable

import torch


def clock(device: torch.device) -> float:
    """The time in seconds, once everything queued on the device has finished."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def seconds_per_call(work: Callable[[], object], device: torch.device, budget: float) -> float:
    """The median of at least three rounds of calls, after a warm-up, over `budget` seconds."""

    def round_of(calls: int) -> float:
        start = clock(device)
        for _ in range(calls):
            work()
        return (clock(device) - start) / calls

    round_of(1 if device.type == "cpu" else 5)
    # A round of many calls keeps an accelerator's queue full, as a real job does.
    calls = 1 if device.type == "cpu" else max(1, int(budget / 5 / round_of(2)))
    rounds: list[float] = []
    while len(rounds) < 3 or sum(rounds) * calls < budget:
        rounds.append(round_of(calls))
    return statistics.median(rounds)
