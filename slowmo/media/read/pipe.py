"""Reading y4m from a pipe, frame by frame as it arrives."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from typing import Any, BinaryIO, cast

from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.media.clip import ENDS_EARLY, Clip, check_size
from slowmo.media.pixels import Converter
from slowmo.media.read.deinterlace import split_fields
from slowmo.media.read.demux import fraction, open_container, packets
from slowmo.media.read.sidedata import stream_info
from slowmo.timeline import ONE, ZERO


class _Counted:
    """A pipe with its first bytes put back, which counts what it hands out."""

    def __init__(self, head: bytes, pipe: BinaryIO) -> None:
        self._head, self._pipe, self.count = head, pipe, 0

    def read(self, size: int) -> bytes:
        data, self._head = self._head[:size], self._head[size:]
        data += self._pipe.read(size - len(data))
        self.count += len(data)
        return data


class PipedClip(Clip):
    """Can be read only once."""

    def __init__(self, head: bytes, pipe: BinaryIO, name: str, salvage: bool) -> None:
        self.name, self.duration, self.salvage = name, None, salvage
        self._pipe = _Counted(head, pipe)
        self._container = open_container(cast(BinaryIO, self._pipe), name)
        stream = self._container.streams.video[0]
        check_size(name, stream.codec_context.width, stream.codec_context.height)
        self._interval = fraction(stream.time_base)
        pixel_aspect = fraction(stream.sample_aspect_ratio) or ONE
        decoded = self._decoded()
        first = next(decoded, None)
        if first is None:
            raise SlowmoError(f"{name} ended before its first frame: check what feeds the pipe.")
        self._frames = chain([first], decoded)
        self.info = stream_info(first, pixel_aspect)
        self.interlaced = first.interlaced_frame
        self.rate = (2 if self.interlaced else 1) / self._interval

    def _decoded(self) -> Iterator[Any]:
        used = 0
        with self._container as container:
            for packet in packets(container, container.streams.video):
                used = (packet.pos or 0) + packet.size
                yield from packet.decode()
        if used and used < self._pipe.count:
            self.note_damage(ENDS_EARLY)

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        step = self._interval
        timed = ((frame, n * step, (n + 1) * step) for n, frame in enumerate(self._frames))
        converter = Converter(self.info.form, self.info.width, self.info.height)
        for frame, time, end in split_fields(timed, self.rate) if self.interlaced else timed:
            if end > start:
                yield Frame(converter.planes(frame), self.info.form, time, end - time)
