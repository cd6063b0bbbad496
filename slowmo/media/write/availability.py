"""Whether an encoder works on this machine, and if not, why."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import av
import av.logging

from slowmo.errors import SlowmoError
from slowmo.media.write.codecs import CODECS

os.environ.setdefault("SVT_LOG", "1")  # Its banner goes straight to the terminal.

_ABSENT = "is not in the PyAV package for this system"
_PROBE_SIDE = 256
"""NVENC refuses very small frames."""
_NVENC_REASONS = {
    "Driver does not support": "needs a newer NVIDIA driver than the one installed",
    "Cannot load libnvidia-encode": "needs the NVIDIA driver's video library, libnvidia-encode",
    "Cannot load": "needs an NVIDIA GPU and its driver, and no driver was found",
    "": "needs an NVIDIA GPU that can encode it",
}
"""By the words in FFmpeg's log, since its error codes don't tell them apart."""


def check_installed(name: str) -> None:
    if CODECS[name].encoder not in av.codecs_available:
        raise SlowmoError(f"{name} {_ABSENT}: choose another --codec.")


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture(local=False) as log:
            yield log
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips)


def _open(name: str) -> None:
    context: Any = av.CodecContext.create(CODECS[name].encoder, "w")
    context.width = context.height = _PROBE_SIDE
    context.pix_fmt = "yuv422p10le" if CODECS[name].profiles else "yuv420p"
    context.time_base = Fraction(1, 25)
    context.options = {"x265-params": "log-level=none"} if name == "hevc" else {}
    context.options |= {"profile": "dnxhr_hqx"} if name == "dnxhr" else {}
    context.open()


def why_unavailable(name: str) -> str | None:
    """The rest of a sentence that starts with the codec's name, or None if its encoder opens."""
    if CODECS[name].encoder not in av.codecs_available:
        return _ABSENT
    with _logged_errors() as log:
        try:
            _open(name)
        except av.FFmpegError as error:
            if not name.endswith("_nvenc"):
                return f"does not start here ({error.strerror})"
            said = " ".join(message for _, _, message in log)
            return next(reason for words, reason in _NVENC_REASONS.items() if words in said)
    return None
