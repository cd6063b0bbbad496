"""Keeping a long job's memory flat."""

import ctypes
import platform
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
_SECONDS_BETWEEN_TRIMS = 2


def trimming(items: Iterable[Item]) -> Iterator[Item]:
    """The same items. glibc keeps each thread's freed memory, so now and then hand it back."""
    trim = ctypes.CDLL(None).malloc_trim if platform.libc_ver()[0] == "glibc" else None
    trimmed = time.monotonic()
    for item in items:
        yield item
        if trim and time.monotonic() - trimmed > _SECONDS_BETWEEN_TRIMS:
            trim(0)
            trimmed = time.monotonic()
