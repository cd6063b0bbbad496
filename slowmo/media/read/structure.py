"""Telling from a file's structure that it is cut short or damaged.

Demuxers mostly stop, or skip to the next part that they recognise, in silence.
"""

import mmap
import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from slowmo.media.clip import DAMAGED, ENDS_EARLY

File = mmap.mmap
_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"styp")
_MATROSKA_HEADER, _SEGMENT, _CLUSTER, _BLOCK_GROUP, _CRC = (
    0x1A45DFA3, 0x18538067, 0x1F43B675, 0xA0, 0xBF,
)  # fmt: skip
_IN_CLUSTER = (0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xAF, 0xEC, _BLOCK_GROUP, _CRC)
_AVI_CHUNK = re.compile(rb"[\w ]{4}")
_GIF_FRAME_START = re.compile(rb"\0!\xf9\x04.{4}\0[,!]", re.DOTALL)
_TS_SYNC, _TS_PACKET = 0x47, 188


def _mp4(file: File) -> str | None:
    at = 0
    while at + 8 <= len(file):
        length = int.from_bytes(file[at : at + 4])
        if length == 1:
            length = int.from_bytes(file[at + 8 : at + 16])
        if length < 8:
            return None
        if at + length > len(file):
            # Phones append trailers of their own, which are not boxes.
            return ENDS_EARLY if file[at + 4 : at + 8] in (b"mdat", b"moov", b"moof") else None
        at += length
    return None


def _ebml_element(file: File, at: int) -> tuple[int, int, int | None]:
    """Its ID, and where its content starts and ends. The ID is 0 if this is no element."""
    size_at = at + 9 - file[at].bit_length()
    width = 9 - int.from_bytes(file[size_at : size_at + 1]).bit_length()
    start, marker = size_at + width, 1 << 7 * width
    if size_at - at > 4 or width > 8:
        return 0, start, None
    length = int.from_bytes(file[size_at:start].ljust(width, b"\0")) - marker
    # Live recordings leave lengths open.
    return int.from_bytes(file[at:size_at]), start, None if length == marker - 1 else start + length


def _cluster_is_whole(file: File, at: int, stop: int) -> bool:
    while at < stop:
        element, start, end = _ebml_element(file, at)
        if element not in _IN_CLUSTER or end is None or end > stop:
            return False
        if element == _CRC and zlib.crc32(file[end:stop]).to_bytes(4, "little") != file[start:end]:
            return False
        at = end
    return True


def _matroska(file: File) -> str | None:
    at, stop, live = 0, len(file), False
    while at < stop - 1:  # A browser's last chunk stops just after the first byte of a block.
        element, start, end = _ebml_element(file, at)
        if not element:
            return None if live and not file[at:].strip(b"\0") else DAMAGED
        if end is not None and end > len(file):
            return ENDS_EARLY
        if element == _CLUSTER and end is not None and not _cluster_is_whole(file, start, end):
            return DAMAGED
        if element == _SEGMENT:
            at, stop, live = start, end or stop, end is None
        else:
            at = end or start
    return None


def _riff(file: File) -> str | None:
    at = 0
    while file[at : at + 4] == b"RIFF":
        length = int.from_bytes(file[at + 4 : at + 8], "little")
        if length == 0xFFFFFFFF:  # Written to a pipe.
            length = len(file) - at - 8
        if at + 8 + length > len(file):
            return ENDS_EARLY
        if file[at + 8 : at + 11] == b"AVI" and not _avi_is_whole(file, at + 12, at + 8 + length):
            return DAMAGED
        at += 8 + length + length % 2
    return None


def _avi_is_whole(file: File, at: int, stop: int, in_movie: bool = False) -> bool:
    """Whether the chunks that hold the frames follow on from one another."""
    while at + 8 <= stop:
        end = at + 8 + int.from_bytes(file[at + 4 : at + 8], "little")
        if not in_movie and file[at : at + 4] + file[at + 8 : at + 12] == b"LISTmovi":
            return _avi_is_whole(file, at + 12, min(end, stop), True)
        if in_movie and (end > stop + 1 or not _AVI_CHUNK.fullmatch(file[at : at + 4])):
            return False
        at = at + 12 if in_movie and file[at : at + 4] == b"LIST" else end + (end - at) % 2
    return True


def _gif(file: File) -> str | None:
    def palette(flags: bytes) -> int:
        return 6 << (flags[0] & 7) if flags and flags[0] & 0x80 else 0

    at = 13 + palette(file[10:11])
    while (kind := file[at : at + 1]) in (b"!", b","):
        start = at = at + (2 if kind == b"!" else 11 + palette(file[at + 9 : at + 10]))
        while at < len(file) and file[at]:
            at += 1 + file[at]
        if at >= len(file):
            return ENDS_EARLY
        if kind == b"," and _GIF_FRAME_START.search(file, start, at):
            return DAMAGED  # A wrong length has swallowed the next frame.
        at += 1
    # Anything may follow the trailer, except more frames; and some writers leave it out.
    more_frames = _GIF_FRAME_START.search(file, at)
    return None if re.match(rb"\0?(;|\Z)", file[at : at + 2]) and not more_frames else DAMAGED


def _png(file: File) -> str | None:
    at = 8
    while file[at + 4 : at + 8] != b"IEND":
        end = at + 8 + int.from_bytes(file[at : at + 4])
        if end + 4 > len(file):
            return ENDS_EARLY
        holds_pixels = file[at + 4 : at + 8] in (b"IDAT", b"fdAT")
        if holds_pixels and zlib.crc32(file[at + 4 : end]).to_bytes(4) != file[end : end + 4]:
            return DAMAGED
        at = end + 4
    return None


def _video_packets_are_missing(packets: np.ndarray) -> bool:
    """Each stream counts its packets. The count also jumps where files were joined."""
    flags, low, control, adaptation, marks = packets[:, 1:6].T.copy()
    pid = (flags & 0x1F).astype("uint16") << 8 | low
    starts, adapted = flags & 0x40 > 0, control & 0x20 > 0
    announced = adapted & (adaptation > 0) & (marks & 0x80 > 0)
    keyframe = adapted & (adaptation > 0) & (marks & 0x40 > 0)
    could_open_file = starts & (keyframe | (control & 0x0F == 0))
    tables = np.cumsum(pid == 0)
    for stream in np.unique(pid[starts]):
        own = np.flatnonzero((pid == stream) & (control & 0x10 > 0))
        first = np.argmax(starts & (pid == stream))
        payload = packets[first, 5 + int(adaptation[first]) if adapted[first] else 4 :]
        if re.match(rb"\0\0\x01[\xe0-\xef]", payload.tobytes()):
            before, after = own[:-1], own[1:]
            jumps = (control[after] - control[before]) & 0x0F > 1
            joined = could_open_file[after] & (tables[after] > tables[before])
            if (jumps & ~joined & ~announced[after]).any() or (flags[own] & 0x80).any():
                return True
    return False


def _transport_stream(packet_size: int, file: File) -> str | None:
    count, rest = divmod(len(file), packet_size)
    packets = np.frombuffer(file, "uint8", count * packet_size).reshape(count, -1)[:, -_TS_PACKET:]
    if (packets[:, 0] != _TS_SYNC).any() or _video_packets_are_missing(packets):
        return DAMAGED
    return ENDS_EARLY if rest else None


def _checker(head: bytes) -> Callable[[File], str | None] | None:
    if head[4:8] in _MP4_FIRST_BOXES:
        return _mp4
    if int.from_bytes(head[:4]) == _MATROSKA_HEADER:
        return _matroska
    if head.startswith(b"RIFF"):
        return _riff
    if head.startswith(b"GIF8"):
        return _gif
    if head.startswith(b"\x89PNG"):
        return _png
    for packet_size in (188, 192):
        if head[packet_size - _TS_PACKET :: packet_size][:3] == bytes([_TS_SYNC] * 3):
            return partial(_transport_stream, packet_size)
    return None


def find_damage(path: Path) -> str | None:
    """What is wrong, in words that follow the file's name."""
    with path.open("rb") as file:
        checker = _checker(file.read(512))
        return checker and checker(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
