"""Keeping a long job's memory flat, where the allocator is glibc's."""

import ctypes
import os
import platform
import time
from collections.abc import Iterable, Iterator

_SECONDS_BETWEEN_TRIMS = 2
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_heap() -> None:
    """Let all threads reuse what any frees. It binds the whole process, so it is for programs."""
    if _glibc:
        _glibc.mallopt(_ARENA_MAX, 1)
        # Memory that goes back to the system after each frame is slow to get again.
        _glibc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        _glibc.mallopt(_TRIM_THRESHOLD, 512 << 20)


def keep_large_blocks_apart() -> None:
    """They leave large holes in the heap. Huge pages, if set before torch runs, make it cheap."""
    if _glibc:
        _glibc.mallopt(_MMAP_THRESHOLD, 4 << 20)
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def trimming[Item](items: Iterable[Item]) -> Iterator[Item]:
    """The same items. A heap keeps its freed memory, so now and then hand it back."""
    trimmed = time.monotonic()
    for item in items:
        yield item
        if _glibc and time.monotonic() - trimmed > _SECONDS_BETWEEN_TRIMS:
            _glibc.malloc_trim(0)
            trimmed = time.monotonic()
