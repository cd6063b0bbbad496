"""Reading y4m from a pipe, frame by frame as it arrives."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from typing import Any, BinaryIO, cast

from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.media.clip import ENDS_EARLY, Clip, check_size
from slowmo.media.pixels import Converter
from slowmo.media.read.demux import fraction, open_container, packets
from slowmo.media.read.fields import choose_scan_type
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

    def __init__(self, head: bytes, pipe: BinaryIO, name: str, salvage: bool, fields: str) -> None:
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
        self.info = stream_info(first, pixel_aspect)
        self._frames, self._seen = decoded, deque([first])
        flagged, rate = first.interlaced_frame, 1 / self._interval
        self._scan_type = choose_scan_type(fields, flagged, [self._opening()], self.info, rate)
        self.notes += filter(None, [self._scan_type.note])
        self.rate = rate * self._scan_type.rate_ratio

    def _opening(self) -> Iterator[Any]:
        """The first frames, which are kept to be read again."""
        yield self._seen[0]
        for frame in self._frames:
            self._seen.append(frame)
            yield frame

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
        frames = chain((self._seen.popleft() for _ in range(len(self._seen))), self._frames)
        timed = ((frame, n * step, (n + 1) * step) for n, frame in enumerate(frames))
        converter = Converter(self.info.form, self.info.width, self.info.height)
        for frame, time, end in self._scan_type.whole_frames(timed, converter, self.rate, ZERO):
            if end > start:
                yield Frame(converter.planes(frame), self.info.form, time, end - time)
