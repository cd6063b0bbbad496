"""Holding a GPU and each acceleration on it to the CPU's result, and remembering the verdicts."""

import functools
import hashlib
import json
import platform
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import slowmo
from slowmo.device import CPU, Mode, cause_of, fall_back_to_cpu, log, out_of_memory
from slowmo.paths import cache_folder

DEVICE = "device"
ACCELERATIONS = {"precision": "half precision", "graphs": "CUDA graphs", "kernels": "Triton"}

Verdicts = dict[str, str | None]
"""For the device and each acceleration that was tried: why it failed, or None."""


def sample_pair(height: int, width: int, shift: int = 7) -> Tensor:
    """2 x 3 x H x W, from 0 to 1: a texture whose upper and lower halves move opposite ways."""
    generator = torch.Generator().manual_seed(0)
    noise = torch.rand(1, 3, height // 4, width // 4 + shift, generator=generator)
    scene = F.interpolate(noise, scale_factor=4, mode="bicubic")[0].clamp(0, 1)
    pair = torch.stack([scene[..., :width], scene[..., shift : shift + width]])
    upper, lower = pair.chunk(2, 2)
    return torch.cat([upper, lower.flip(0)], 2)


def version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "absent"


def describe(device: torch.device) -> str:
    if device.type != "cuda":
        return f"{platform.machine()}, {platform.system()} {platform.release()}"
    gpu = torch.cuda.get_device_properties(device)
    return (
        f"{gpu.name}, compute capability {gpu.major}.{gpu.minor}, "
        f"{gpu.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda}"
    )


@dataclass(frozen=True)
class SelfTest:
    task: str
    run: Callable[[Mode], Tensor]
    """Does a little of the task. The result is on the CPU."""
    tolerance: float
    """Of the mean difference from the CPU's result, as a share of that result's mean size."""

    def verified(self, wanted: Mode, may_use_cpu: bool) -> Mode:
        """As much of `wanted` as works. What does not is told in one line."""
        if wanted.device == CPU:
            return wanted
        mode, verdicts = self.examine(wanted)
        subject = f"{self.task.capitalize()} on {wanted.device}"
        if verdicts[DEVICE]:
            fall_back_to_cpu(f"{subject} failed a check ({verdicts[DEVICE]})", may_use_cpu)
        elif failed := [f"{name} ({cause})" for name, cause in verdicts.items() if cause]:
            log.warning("%s goes without %s.", subject, " and ".join(failed))
        return mode

    def examine(self, wanted: Mode, afresh: bool = False) -> tuple[Mode, Verdicts]:
        """Try the plain device, then add each acceleration and keep it if it passes."""
        expected = functools.cache(lambda: self.run(Mode(CPU)))
        mode, on_cpu = Mode(wanted.device), Mode(CPU, kernels=True)
        cause, _ = self._verdict(mode, expected, afresh)
        verdicts = {DEVICE: cause}
        for field, name in ACCELERATIONS.items():
            change: dict[str, Any] = {field: getattr(wanted, field)}
            if verdicts[DEVICE] or (trial := replace(mode, **change)) == mode:
                continue
            verdicts[name], is_new = self._verdict(trial, expected, afresh)
            if not verdicts[name]:
                mode = trial
            elif is_new:  # Some CUDA errors spoil the device until the process ends.
                verdicts[DEVICE], _ = self._failure(mode, expected)
        return on_cpu if verdicts[DEVICE] else mode, verdicts

    def _failure(self, mode: Mode, expected: Callable[[], Tensor]) -> tuple[str | None, bool]:
        """Why `mode` fails, or None; and whether the same would happen next time."""
        truth = expected()
        try:
            with warnings.catch_warnings(action="ignore"):
                result = self.run(mode)
        except Exception as error:  # Drivers and compilers fail in almost any way.
            passing = out_of_memory(error) or isinstance(error, OSError) or "busy" in str(error)
            return cause_of(error), not passing
        agrees = (result - truth).abs().mean() <= self.tolerance * truth.abs().mean()
        return None if agrees else "its results differ from the CPU's", True

    def _verdict(
        self, mode: Mode, expected: Callable[[], Tensor], afresh: bool
    ) -> tuple[str | None, bool]:
        """Why `mode` fails, or None; and whether it was run just now."""
        try:
            with warnings.catch_warnings(action="ignore"):
                hardware = describe(mode.device)
        except Exception as error:
            return cause_of(error), True
        versions = slowmo.__version__, torch.__version__, version_of("triton")
        key = hashlib.sha256(repr((self.task, mode, hardware, versions)).encode()).hexdigest()
        file = cache_folder() / "checks" / f"{key[:32]}.json"
        if not afresh:
            with suppress(OSError, ValueError):
                match json.loads(file.read_bytes()):
                    case {"failure": str() | None as cause}:
                        return cause, False
        cause, lasting = self._failure(mode, expected)
        if lasting:
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps({"failure": cause}))
        return cause, True
