"""Choosing the device to run on, and the precision to run in."""

import torch

from slowmo.errors import SlowmoError, UsageError

PRECISIONS = ("auto", "fp32", "half")


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or the fastest one present."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.insert(0, "mps")
    if torch.cuda.is_available():
        present[:0] = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name == "auto":
        return torch.device(present[0])
    if name in present:
        return torch.device(name)
    error = SlowmoError if name.partition(":")[0] in ("cuda", "mps") else UsageError
    raise error(f"There is no device '{name}' here: choose auto, {', '.join(present)}.")


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """The type that convolutions run in. Flows and positions are always float32."""
    if name not in PRECISIONS:
        raise UsageError(f"There is no precision '{name}': choose {', '.join(PRECISIONS)}.")
    if name == "fp32" or (name == "auto" and device.type != "cuda"):
        return torch.float32
    return torch.bfloat16 if device.type == "cpu" else torch.float16


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    # Cached casts would go stale inside a CUDA graph.
    enabled = precision != torch.float32
    return torch.autocast(device.type, precision if enabled else None, enabled, cache_enabled=False)
