"""Joining still images into an animated WebP or an APNG, without decoding them.

The libraries' own writers hold the whole clip or try each frame several ways, and can't take
frames that were encoded in segments.
"""

import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO

from slowmo.errors import SlowmoError
from slowmo.media.clip import StreamInfo
from slowmo.media.write.stills import PNG_HEADER_END, png_chunk
from slowmo.timeline import ONE

_MOST_16_BITS, _MOST_24_BITS, _MOST_RIFF_BYTES = 2**16 - 1, 2**24 - 1, 2**32 - 10
_ANIMATION, _EXIF, _ALPHA, _ICC = 0x02, 0x08, 0x10, 0x20
_NO_BLENDING = b"\x02"


def _png_chunks(image: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = PNG_HEADER_END
    while at < len(image):
        length, name = struct.unpack_from(">I4s", image, at)
        yield name, image[at + 8 : at + 8 + length]
        at += length + 12


class APNGMuxer:
    def __init__(self, file: BinaryIO, info: StreamInfo, rate: Fraction) -> None:
        self._file, self._info, self._sequence = file, info, 0
        seconds = min(1 / rate, Fraction(_MOST_16_BITS))
        delay = seconds.limit_denominator(int(_MOST_16_BITS / max(ONE, seconds)))
        self._control = struct.pack(
            ">4I2H2B", info.width, info.height, 0, 0, delay.numerator, delay.denominator, 0, 0
        )

    def _write_numbered(self, name: bytes, content: bytes) -> None:
        self._file.write(png_chunk(name, self._sequence.to_bytes(4) + content))
        self._sequence += 1

    def _write_counts(self, count: int) -> None:
        self._file.write(png_chunk(b"acTL", struct.pack(">2I", count, self._info.plays)))

    def add(self, image: bytes, number: int) -> None:
        chunks = list(_png_chunks(image))
        if not number:
            self._file.write(image[:PNG_HEADER_END])
            self._write_counts(0)
            tags = (chunk for chunk in chunks if chunk[0] not in (b"IDAT", b"IEND"))
            self._file.writelines(png_chunk(*chunk) for chunk in tags)
        pixels = b"".join(content for name, content in chunks if name == b"IDAT")
        self._write_numbered(b"fcTL", self._control)
        if number:
            self._write_numbered(b"fdAT", pixels)
        else:
            self._file.write(png_chunk(b"IDAT", pixels))

    def finish(self, count: int) -> None:
        self._file.write(png_chunk(b"IEND", b""))
        self._file.seek(PNG_HEADER_END)
        self._write_counts(count)


def _riff_chunk(name: bytes, content: bytes) -> bytes:
    return name + struct.pack("<I", len(content)) + content + b"\0" * (len(content) % 2)


def _three_bytes_each(*numbers: int) -> bytes:
    return b"".join(min(number, _MOST_24_BITS).to_bytes(3, "little") for number in numbers)


class WebPMuxer:
    def __init__(self, file: BinaryIO, info: StreamInfo, rate: Fraction) -> None:
        self._file, self._rate = file, rate
        self._size = _three_bytes_each(info.width - 1, info.height - 1)
        self._exif = _riff_chunk(b"EXIF", info.exif) if info.exif else b""
        profile = _riff_chunk(b"ICCP", info.icc_profile) if info.icc_profile else b""
        flags = (
            _ANIMATION | _ALPHA * info.form.alpha | _ICC * bool(profile) | _EXIF * bool(info.exif)
        )
        file.write(
            b"RIFF\0\0\0\0WEBP" + _riff_chunk(b"VP8X", struct.pack("<I", flags) + self._size)
        )
        plays = min(info.plays, _MOST_16_BITS)
        file.write(profile + _riff_chunk(b"ANIM", struct.pack("<IH", 0, plays)))

    def add(self, image: bytes, number: int) -> None:
        # Delays are whole milliseconds, so round the times, or the errors would add up.
        start, end = (round(1000 * n / self._rate) for n in (number, number + 1))
        header = _three_bytes_each(0, 0) + self._size + _three_bytes_each(end - start)
        picture = image[30:] if image[12:16] == b"VP8X" else image[12:]
        self._file.write(_riff_chunk(b"ANMF", header + _NO_BLENDING + picture))
        if self._file.tell() + len(self._exif) > _MOST_RIFF_BYTES:
            raise SlowmoError("A WebP holds at most 4 GB: write a video, or a shorter part.")

    def finish(self, count: int) -> None:
        self._file.write(self._exif)
        size = self._file.tell() - 8
        self._file.seek(4)
        self._file.write(struct.pack("<I", size))
