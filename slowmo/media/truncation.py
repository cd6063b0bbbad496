"""Telling from a file's structure that its end is missing. Demuxers mostly stop in silence."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"styp")
_MATROSKA_HEADER, _MATROSKA_SEGMENT = 0x1A45DFA3, 0x18538067
_TS_SYNC = 0x47


def _mp4(file: BinaryIO, size: int) -> bool:
    while len(header := file.read(8)) == 8:
        start = file.tell() - 8
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(file.read(8))
        if length < 8:
            return False
        if start + length > size:
            # Phones append trailers of their own, which are not boxes.
            return header[4:] in (b"mdat", b"moov", b"moof")
        file.seek(start + length)
    return False


def _ebml_number(file: BinaryIO) -> tuple[int, int]:
    """A variable-length number with its length marker, and the marker."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    return int.from_bytes(first + file.read(length - 1)), 1 << 7 * length


def _matroska(file: BinaryIO, size: int) -> bool:
    while file.tell() < size:
        element, _ = _ebml_number(file)
        marked, marker = _ebml_number(file)
        length = marked - marker
        if length == marker - 1:  # Live recordings leave lengths open, so look inside.
            continue
        if length < 0:  # A browser's last chunk stops just after the first byte of a block.
            return False
        if file.tell() + length > size:
            return element != 0
        if element == _MATROSKA_SEGMENT:
            return False
        file.seek(length, os.SEEK_CUR)
    return False


def _riff(file: BinaryIO, size: int) -> bool:
    while (header := file.read(8))[:4] == b"RIFF":
        length = int.from_bytes(header[4:], "little")
        if length != 0xFFFFFFFF and file.seek(length, os.SEEK_CUR) > size:
            return True
    return False


def _gif(file: BinaryIO, size: int) -> bool:
    def skip_palette(flags: bytes) -> None:
        if flags and flags[0] & 0x80:
            file.seek(6 << (flags[0] & 7), os.SEEK_CUR)

    skip_palette(file.read(13)[10:11])
    while (kind := file.read(1)) in (b"!", b","):
        if kind == b",":
            skip_palette(file.read(9)[8:])
        file.read(1)
        while (length := file.read(1)) != b"\0":
            if not length:
                return True
            file.seek(length[0], os.SEEK_CUR)
    return False


def _png(file: BinaryIO, size: int) -> bool:
    file.seek(8)
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        file.seek(int.from_bytes(header[:4]) + 4, os.SEEK_CUR)
    return header[4:] != b"IEND"


def _transport_stream(packet_size: int) -> Callable[[BinaryIO, int], bool]:
    return lambda _, size: size % packet_size != 0


def _checker(head: bytes) -> Callable[[BinaryIO, int], bool] | None:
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
        if head[packet_size - 188 :: packet_size][:3] == bytes([_TS_SYNC] * 3):
            return _transport_stream(packet_size)
    return None


def ends_early(path: Path) -> bool:
    """True if the file stops inside a part whose length it declares."""
    with path.open("rb") as file:
        checker = _checker(file.read(512))
        file.seek(0)
        return checker is not None and checker(file, path.stat().st_size)
