"""Reading a video file: its timing from an index of its packets, then decoding on demand."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain, dropwhile, islice, pairwise
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from PIL import Image

from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.media.clip import ENDS_EARLY, Clip, StreamInfo, check_size, reading_image
from slowmo.media.pixels import Converter
from slowmo.media.read.crop import Crop, crop_of
from slowmo.media.read.deinterlace import Timed
from slowmo.media.read.demux import fraction, open_container, packets
from slowmo.media.read.fields import TELECINE_NOTE, choose_scan_type
from slowmo.media.read.index import Index, Keyframe, scan
from slowmo.media.read.sidedata import stream_info
from slowmo.media.read.structure import find_damage
from slowmo.media.read.telecine import CYCLE, FILM_FRAMES, film_clock
from slowmo.media.timecode import converted
from slowmo.timeline import ONE, ZERO, Clock

AUDIO_OVERHANG_SECONDS = Fraction(1, 2)
"""Audio that starts or ends further than this from the video is content, not padding."""

# FFmpeg's own decoders ignore the alpha that WebM stores beside each frame.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_LONGEST_GAP_SECONDS = 6 * 3600
_INTERLACED_FIELD_ORDERS = (2, 3, 4, 5)
_FRAMES_OF_A_MOVING_TRACK = 4
# These decoders conceal a broken frame without flagging it, unless told to stop.
_SILENT_DECODERS = ("mjpeg", "gif")


def _main_stream(container: InputContainer, name: str) -> av.VideoStream:
    """The largest of the default video tracks that move. Cover art is not one."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        held = "only sound" if container.streams.audio else "no picture"
        raise SlowmoError(f"{name} holds {held}: give a file with video in it.")
    decodable = [stream for stream in streams if stream.codec_context is not None]
    if not decodable:
        raise SlowmoError(f"{name} has video that can't be decoded here: convert it to H.264.")
    frames: Counter[int] = Counter()
    if len(decodable) > 1:  # A motion photo or an AVIF has a still, often larger, as a track.
        for packet in packets(container, decodable):
            frames[packet.stream_index] += 1
            if all(frames[s.index] >= _FRAMES_OF_A_MOVING_TRACK for s in decodable):
                break
    return max(
        decodable,
        key=lambda s: (
            min(frames[s.index], _FRAMES_OF_A_MOVING_TRACK),
            bool(s.disposition & Disposition.default),
            s.codec_context.width * s.codec_context.height,
        ),
    )


def _plays(path: Path, codec: str) -> int:
    """APNG counts plays. GIF counts repeats, and without a count plays once."""
    with reading_image(path), Image.open(path) as image:
        count: int | None = image.info.get("loop")
    return 1 if count is None else count + (codec == "gif" and count > 0)


def _timecode(owners: Iterable[Any]) -> str | None:
    tags = (tag for owner in owners for tag in owner.metadata.items())
    return next((value for key, value in tags if key.lower() == "timecode"), None)


class VideoClip(Clip):
    def __init__(self, path: Path, name: str, salvage: bool = False, fields: str = "auto") -> None:
        self.container, self.name, self.salvage = path, name, salvage
        self._path = path
        if damage := self._find_damage():
            self.note_damage(damage)
        try:
            container = open_container(path, name)
        except SlowmoError:
            if self.damage is None:
                raise
            raise SlowmoError(f"{name} lost its index with its end: get a whole copy.") from None
        with container:
            self.track = _main_stream(container, name).index
        with self._opened() as (container, stream):
            context = stream.codec_context
            check_size(name, context.width, context.height)
            self.codec = context.codec.canonical_name
            time_base, claimed_rate = fraction(stream.time_base), fraction(stream.guessed_rate)
            pixel_aspect = fraction(stream.sample_aspect_ratio) or ONE
            flagged_interlaced = context.field_order in _INTERLACED_FIELD_ORDERS
            crop, is_animation = crop_of(stream), container.format.name in ("gif", "apng")
            timecode = _timecode([stream, container, *container.streams.data])
            self._index = self._scan(container, stream)
        if self._index.cut_short:
            self.note_damage(ENDS_EARLY)
        with closing(self._decoded(None, self.note_damage)) as decoded:
            first = next(decoded, None)
        if first is None or not self._index.pts:
            raise SlowmoError(f"{name} has no frame that can be decoded: check that it plays.")
        check_size(name, first.width, first.height)
        self._coded_size = first.width, first.height
        self._crop = crop if min(crop.size(*self._coded_size)) > 0 else Crop()
        width, height = self._crop.size(*self._coded_size)
        plays = _plays(path, self.codec) if is_animation else 0
        info = stream_info(first, pixel_aspect)
        self.info = replace(info, width=width, height=height, plays=plays)
        claimed_rate = claimed_rate or Fraction(25)
        self._clock = self._read_clock(first, time_base, claimed_rate)
        if fields == "auto" and is_animation:
            fields = "progressive"
        self._set_rate(fields, first.interlaced_frame or flagged_interlaced, info, claimed_rate)
        self._set_times()
        rate = self.timecode_rate
        self.timecode = timecode and converted(timecode, rate, -self._lead, rate)
        if self.codec == "gif" and all(frame.planes[-1].min() == 255 for frame in self):
            self.info = replace(self.info, form=replace(self.info.form, alpha=False))

    def _find_damage(self) -> str | None:
        return find_damage(self._path)

    def _scan(self, container: InputContainer, stream: av.VideoStream) -> Index:
        return scan(container, stream, self._path.stat().st_size)

    def _read_clock(
        self, first: av.VideoFrame, time_base: Fraction, claimed_rate: Fraction
    ) -> Clock:
        index = self._index
        pts = index.pts
        if index.has_pts and first.pts is not None:
            # A recording that began between keyframes starts with packets that show nothing.
            pts = pts[min(bisect_left(pts, first.pts), len(pts) - 1) :]
        if max((b - a for a, b in pairwise(pts)), default=0) * time_base > _LONGEST_GAP_SECONDS:
            raise SlowmoError(f"{self.name} has damaged timestamps, hours apart: get a whole copy.")
        last_duration = 0 if self.damage else index.last_duration
        return Clock.from_pts(pts, time_base, claimed_rate, last_duration)

    def _runs(self) -> Generator[Iterator[av.VideoFrame]]:
        """Frames from the start, and from keyframes further on. Damage is left for the reading."""
        keyframes = self._index.keyframes
        later = dict.fromkeys(keyframes[len(keyframes) * n // 3] for n in (1, 2) if keyframes)
        for keyframe in [None, *(each for each in later if each.number)]:
            with closing(self._decoded(keyframe, lambda damage: None)) as frames:
                yield frames

    def _set_rate(self, fields: str, flagged: bool, coded: StreamInfo, claimed: Fraction) -> None:
        if fields in ("auto", "telecine") and (film := film_clock(self._clock)):
            self._clock, fields = film, "progressive"
            self.notes.append(f"{TELECINE_NOTE}.")
            self.timecode_rate = film.rate * CYCLE / FILM_FRAMES
        else:
            self.timecode_rate = self._clock.rate
        rate, self.variable_rate = self._clock.rate, not self._clock.constant
        with closing(self._runs()) as runs:
            self._scan_type = choose_scan_type(fields, flagged, runs, coded, rate)
        self.notes += filter(None, [self._scan_type.note])
        interlaced = self._scan_type.kind == "interlaced"
        if interlaced and abs(rate / claimed - 2) < Fraction(1, 10):  # A pts for each field.
            rate = self.timecode_rate = rate / 2
        self.rate = rate * self._scan_type.rate_ratio

    def _set_times(self) -> None:
        index, video_start = self._index, self._clock.pts[0] * self._clock.time_base
        lead = ZERO if index.audio_start is None else video_start - index.audio_start
        leads = AUDIO_OVERHANG_SECONDS < lead < _LONGEST_GAP_SECONDS
        self._lead = round(lead * self.rate) / self.rate if leads else ZERO
        self.origin = video_start - self._lead
        self.duration = self._lead + self._clock.end
        audio_end = ZERO if index.audio_end is None else index.audio_end - self.origin
        if AUDIO_OVERHANG_SECONDS < audio_end - self.duration < _LONGEST_GAP_SECONDS:
            self.audio_end = audio_end

    def _decoder(self, stream: av.VideoStream) -> Any:
        decoder: Any = stream.codec_context
        tags = {key.lower(): value for key, value in stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and self.codec in _ALPHA_DECODERS:
            decoder = av.CodecContext.create(_ALPHA_DECODERS[self.codec], "r")
        if self.codec in _SILENT_DECODERS:
            decoder.options = {"err_detect": "explode"}
        return decoder

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, Any]]:
        with open_container(self._path, self.name) as container:
            yield container, container.streams[self.track]

    @contextmanager
    def _reading(
        self, keyframe: Keyframe | None
    ) -> Iterator[tuple[av.VideoStream, Iterator[av.Packet]]]:
        """The packets from a keyframe on: by a seek if that finds it, or else by counting."""
        if keyframe is not None:
            with self._opened() as (container, stream):
                if (sought := _sought(container, stream, keyframe)) is not None:
                    yield stream, sought
                    return
        with self._opened() as (container, stream):
            yield stream, islice(packets(container, [stream]), keyframe and keyframe.number, None)

    def _decoded(
        self, keyframe: Keyframe | None, on_damage: Callable[[str], None]
    ) -> Generator[av.VideoFrame]:
        with self._reading(keyframe) as (stream, source):
            decoder = self._decoder(stream)
            started = False
            for packet in chain(source, [None]):
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError:
                    # Packets before the first keyframe are ordinary in a broadcast recording.
                    if started or packet is None or packet.is_keyframe:
                        on_damage("has damaged frames")
                    continue
                for frame in frames:
                    started = True
                    if frame.is_corrupt:
                        on_damage("has damaged frames")
                    yield frame

    def _keyframe_before(self, start: Fraction) -> Keyframe | None:
        """Two keyframes back, since a keyframe's neighbours may lean on the frames before it."""
        pts = (start + self.origin) // self._clock.time_base
        keyframes = self._index.keyframes
        position = bisect_right(keyframes, pts, key=lambda keyframe: keyframe.pts) - 2
        return keyframes[position] if position > 0 else None

    def _timed(self, start: Fraction) -> Iterator[Timed]:
        """Each frame lasts until the next one that really decodes."""
        clock, pts = self._clock, self._clock.pts
        held: tuple[av.VideoFrame, Fraction] | None = None
        position = -1
        for frame in self._decoded(self._keyframe_before(start), self.note_damage):
            position += 1
            if self._index.has_pts and frame.pts is not None:
                position = max(position, bisect_left(pts, frame.pts))
            if position >= len(pts):
                break
            time = self._lead + clock.time(position)
            if held is not None and time > held[1]:
                yield *held, time
            held = frame, time
        if held is not None:
            yield *held, self._lead + clock.end

    def rewind(self, time: Fraction, count: int) -> Fraction:
        clock = self._clock
        count = max(count, math.ceil(count / self._scan_type.rate_ratio))
        position = bisect_left(clock.pts, (time + self.origin) / clock.time_base) - count - 1
        if position < 0:
            return super().rewind(ZERO, -position)
        return self._lead + clock.time(position)

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        form = self.info.form
        converter = Converter(form, *self._coded_size)
        history = self._scan_type.history
        timed = self._timed(self.rewind(start, history) if history else start)
        for frame, time, end in self._scan_type.whole_frames(
            timed, converter, self.rate, self._lead
        ):
            if end > start:
                planes = self._crop.planes(converter.planes(frame), form)
                yield Frame(planes, form, time, end - time)


def _sought(
    container: InputContainer, stream: av.VideoStream, keyframe: Keyframe
) -> Iterator[av.Packet] | None:
    """None unless the seek leads to that very packet, with the pts that the index saw."""
    position = keyframe.position
    if position is None:
        return None
    with suppress(av.FFmpegError):
        if container.format.name == "mpegts":  # By time, it lands past the target.
            container.seek(position, unsupported_byte_offset=True)
        else:
            container.seek(keyframe.pts, stream=stream)
        source = dropwhile(lambda p: (p.pos or 0) < position, packets(container, [stream]))
        first = next(source, None)
        if first is not None and (first.pos, first.pts) == (position, keyframe.pts):
            return chain([first], source)
    return None
