"""`slowmo doctor`: what works on this machine, in words that suit a bug report."""

import os
import platform
import re
import time
from collections.abc import Iterator

import typer

import slowmo

PACKAGES = ("torch", "triton", "llvmlite", "numpy", "av", "pillow", "safetensors", "typer")
TIMED_SIZE = (360, 640)
TIMED_PAIRS = 3
_PATH = re.compile(r"""[^\s'"(]*[\\/][^'"\n]*""")
"""To the next quote or the end of the line, since a path may hold spaces."""


def doctor() -> None:
    """List versions, devices and encoders, check each GPU against the CPU, and time them."""
    for section in (_versions(), _devices(), _encoders()):
        for line in section:
            typer.echo(_PATH.sub("<path>", line))


def _versions() -> Iterator[str]:
    from slowmo.model.selftest import version_of

    yield f"slowmo {slowmo.__version__}, Python {platform.python_version()}"
    yield ", ".join(f"{name} {version_of(name)}" for name in PACKAGES)


def _devices() -> Iterator[str]:
    from slowmo.device import cause_of, present_devices

    for name in present_devices():
        if name != "cuda":  # It is listed again with its number.
            yield f"\nDevice {name}"
            try:
                yield from (f"  {line}" for line in _device(name))
            except Exception as error:  # A broken machine is what this report is for.
                yield f"  failed ({cause_of(error)})"


def _device(name: str) -> Iterator[str]:
    import torch

    from slowmo.device import CPU
    from slowmo.model.cuda_graphs import PLAIN_CALLS
    from slowmo.model.engine import INFERENCE, Engine, halfway
    from slowmo.model.executor import fastest_mode
    from slowmo.model.selftest import DEVICE, describe, sample_pair
    from slowmo.training.fallback import TRAINING
    from slowmo.training.step import fastest_training_mode

    device = torch.device(name)
    yield describe(device)
    mode = fastest_mode(device)
    if device == CPU:
        yield f"{os.cpu_count()} cores, {torch.get_num_threads()} in use"
    if device.type == "cuda" and not mode.kernels:
        yield "Triton: not installed, or it finds no C compiler"
    mode, inference = INFERENCE.examine(mode, afresh=True)
    _, training = TRAINING.examine(fastest_training_mode(device), afresh=True)
    for task, verdicts in (("inference", inference), ("training", training)):
        if device == CPU:  # Its 8-bit arithmetic is part of its kernels, which are checked last.
            verdicts = {"LLVM" if key != DEVICE else key: cause for key, cause in verdicts.items()}
        for layer, cause in verdicts.items():
            yield f"{task}, {layer}: " + (f"failed ({cause})" if cause else "ok")
    if inference[DEVICE]:
        return
    engine, pictures = Engine(None, "balanced", mode), sample_pair(*TIMED_SIZE)
    seconds = []
    for _ in range(TIMED_PAIRS + (PLAIN_CALLS + 1) * mode.graphs):
        began = time.perf_counter()
        halfway(engine, pictures)
        seconds.append(time.perf_counter() - began)
    height, width = TIMED_SIZE
    yield f"{1000 * min(seconds):.0f} ms to match a {width}x{height} pair and make one frame"


def _encoders() -> Iterator[str]:
    from slowmo.media.write.encoding import available_codecs

    yield "\nEncoders"
    for name, cause in available_codecs().items():
        yield f"  {name}: {cause or 'ok'}"
