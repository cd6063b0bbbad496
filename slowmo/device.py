"""Choosing the device to run on, and the precision to run in."""

import logging
from dataclasses import dataclass

import torch

from slowmo.errors import SlowmoError, UsageError

PRECISIONS = ("auto", "fp32", "half")
CPU = torch.device("cpu")

log = logging.getLogger(__name__)


class DeviceError(SlowmoError):
    """A GPU can't do the work, and the CPU may not take its place."""


@dataclass(frozen=True)
class Mode:
    """A device, and the accelerations in use on it."""

    device: torch.device
    precision: torch.dtype = torch.float32
    graphs: bool = False
    kernels: bool = False

    @property
    def traced(self) -> bool:
        """Whether each stage is one compiled program. Bfloat16 is left to torch."""
        return self.device == CPU and self.kernels and self.precision != torch.bfloat16


def is_auto(name: str) -> bool:
    """Whether the choice was left to us. `auto:N` is `auto` for the worker that has GPU N."""
    return name.partition(":")[0] == "auto"


def present_devices() -> list[str]:
    """Their names, fastest first."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.insert(0, "mps")
    if torch.cuda.is_available():
        present[:0] = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    return present


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or the fastest one present."""
    present = present_devices()
    if name == "auto":
        return torch.device(present[0])
    if (actual := name.replace("auto:", "cuda:")) in present:
        return torch.device(actual)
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
    enabled = precision in (torch.float16, torch.bfloat16)
    return torch.autocast(device.type, precision if enabled else None, enabled, cache_enabled=False)


def out_of_memory(error: Exception) -> bool:
    """MPS, the driver, cuBLAS and cuDNN raise plain errors."""
    signs = "out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED"
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def cause_of(error: Exception) -> str:
    """A few words, to go in brackets."""
    if out_of_memory(error):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    # Triton's errors open with the source, and CUDA's end with advice on debugging.
    text = getattr(error, "error_message", None) or str(error)
    return (text.strip() or type(error).__name__).splitlines()[0].split(". ")[0].rstrip(".")[:200]


def fall_back_to_cpu(problem: str, allowed: bool) -> None:
    """Say that the CPU takes over, or raise if it may not."""
    if not allowed:
        raise DeviceError(f"{problem}: use --device cpu, and see `slowmo doctor`.")
    log.warning("%s: using the CPU.", problem)
