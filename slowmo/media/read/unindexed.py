"""Reading a long MP4 or Matroska file for playback, with no pass over all of it first."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from slowmo.errors import SlowmoError
from slowmo.media.clip import Clip
from slowmo.media.read.deinterlace import Timed
from slowmo.media.read.demux import can_seek, fraction, open_container, packets, seek
from slowmo.media.read.index import Index, Keyframe, scan
from slowmo.media.read.video import VideoClip
from slowmo.timeline import ZERO

_OPENING_SECONDS, _LONG_SECONDS = 10, 60
_ROUNDING_SECONDS = Fraction(1, 500)


def stated_duration(path: Path, name: str) -> Fraction | None:
    """None unless the file is long, and can be read without an index."""
    try:
        with open_container(path, name) as container:
            duration = Fraction(container.duration or 0, av.time_base)
            return duration if can_seek(container) and duration > _LONG_SECONDS else None
    except SlowmoError:  # The usual reader has more to say about it.
        return None


class UnindexedClip(VideoClip):
    """Its rate is that of its opening, and its length is what its header says."""

    indexed = False

    def __init__(self, path: Path, name: str, fields: str, duration: Fraction) -> None:
        self._stated_duration = duration
        super().__init__(path, name, salvage=True, fields=fields)
        clock = self._clock
        self.duration, self.audio_end = duration, None
        self._tolerance = _ROUNDING_SECONDS + max(
            abs((pts - clock.pts[0]) * clock.time_base - clock.time(n))
            for n, pts in enumerate(clock.pts)
        )

    def _find_damage(self) -> None:
        return None

    def _scan(self, container: InputContainer, stream: av.VideoStream) -> Index:
        index = scan(container, stream, self._path.stat().st_size, _OPENING_SECONDS)
        # Places from all over the film, at which its fields are looked at.
        third = self._stated_duration / 3 // fraction(stream.time_base)
        index.keyframes = [Keyframe(n * third, n, None) for n in range(3)]
        return index

    def rewind(self, time: Fraction, count: int) -> Fraction:
        return Clip.rewind(self, time, 2 * count)

    def _keyframe_before(self, start: Fraction) -> Keyframe | None:
        """Only its time is known."""
        pts = (start + self.origin) // self._clock.time_base
        return Keyframe(pts, 0, None) if start > self._lead else None

    @contextmanager
    def _reading(
        self, keyframe: Keyframe | None
    ) -> Iterator[tuple[av.VideoStream, Iterator[av.Packet]]]:
        with self._opened() as (container, stream):
            if keyframe is not None:
                seek(container, keyframe.pts * self._clock.time_base)
            yield stream, packets(container, [stream])

    def _timed(self, start: Fraction) -> Iterator[Timed]:
        rate = self._clock.rate
        held: tuple[av.VideoFrame, Fraction] | None = None
        with closing(self._decoded(self._keyframe_before(start), self.note_damage)) as frames:
            for frame in frames:
                time = held[1] + 1 / rate if held else max(start, ZERO)
                if frame.pts is not None:
                    time = frame.pts * self._clock.time_base - self.origin
                on_grid = round(time * rate) / rate
                time = on_grid if abs(on_grid - time) <= self._tolerance else time
                if held is None or time > held[1]:
                    if held is not None:
                        yield *held, time
                    held = frame, time
        if held is not None:
            yield *held, held[1] + 1 / rate
