"""Everything in a file besides the video: audio, subtitles, chapters, fonts and tags."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition

from slowmo.media.clip import Clip
from slowmo.media.read.demux import can_seek, fraction, open_container, packets, seek
from slowmo.media.timecode import converted
from slowmo.media.tracks import audio, layouts, subtitles
from slowmo.media.tracks.tags import dropped_tags, kept_tags, printable
from slowmo.media.write.encoding import RAW, Encoding
from slowmo.timeline import Schedule

# FFmpeg writes a language to MOV only under the one of its codes that it lists.
_MOV_LANGUAGES = {
    **{"bod": "tib", "cym": "wel", "cze": "ces", "deu": "ger", "ell": "gre", "eus": "baq"},
    **{"fas": "per", "fre": "fra", "hye": "arm", "isl": "ice", "kat": "geo", "mkd": "mac"},
    **{"msa": "may", "mya": "bur", "nld": "dut", "rum": "ron", "slo": "slk", "sqi": "alb"},
    **{"swe": "sve", "zho": "chi"},
}
_CHAPTER_TIME_BASE = Fraction(1, 1000)
_MOST_TIMECODE_FPS = 255
"""A timecode track holds its rate in one byte."""
_SOUND_LEAD_SECONDS, _CUE_LEAD_SECONDS = 10, 30
"""How long before a late start its sound and its subtitles are read from."""
_CUE_LOOKAHEAD_SECONDS = 5

_Timed = tuple[Fraction, av.Packet | None]
"""An output time, and what to write then. None only says that nothing comes earlier."""
_Rewrite = Callable[[Iterator[av.Packet]], Iterator[av.Packet]]


@dataclass(frozen=True)
class TrackOptions:
    """Whose other tracks to carry, and on what timing."""

    clip: Clip
    schedule: Schedule
    audio: bool = True
    lossless: bool = False
    keep_metadata: bool = False


def _codec_name(stream: Any) -> str:
    return stream.codec_context.codec.canonical_name if stream.codec_context else ""


def _is_timecode(stream: Any) -> bool:
    return stream.type == "data" and "timecode" in stream.metadata


def _describe(stream: Any) -> str:
    if stream.type == "video" and stream.disposition & Disposition.attached_pic:
        return "the cover art"
    detail = _codec_name(stream) or printable(stream.metadata.get("handler_name", ""))
    kind = "still picture" if stream.type == "video" and stream.frames == 1 else stream.type
    return f"{kind} track {stream.index}" + (f" ({detail})" if detail else "")


class Tracks:
    """Adds the other tracks to an output, then feeds them in step with its video."""

    def __init__(
        self,
        options: TrackOptions,
        encoding: Encoding,
        output: OutputContainer | None,
        cleanup: ExitStack,
    ) -> None:
        """With no `output`, this only finds what will be lost. `cleanup` closes the readers."""
        self.losses: list[str] = []
        self._options, self._kind, self._cleanup = options, encoding.kind, cleanup
        self._for_editing = encoding.for_editing
        self._is_raw = encoding.codec == RAW
        self._subtitles: dict[int, tuple[Any, _Rewrite]] = {}
        self._clip, self._schedule = options.clip, options.schedule
        self._output: Any = output if encoding.is_video else None
        stack, time_map = encoding.info.stack, options.schedule.time_map
        if stack and stack.interval and time_map.least_slowness != time_map.most_slowness:
            self.losses.append("the frame interval, which a ramp makes uneven")
        feeds = self._add_all() if options.clip.container else []
        self._feed = heapq.merge(*feeds, key=lambda timed: timed[0])
        self._waiting: _Timed | None = None

    def write_until(self, output_time: Fraction | None) -> None:
        """None writes all that is left."""
        while timed := self._waiting or next(self._feed, None):
            if output_time is not None and timed[0] > output_time:
                self._waiting = timed
                return
            self._waiting = None
            if timed[1] is not None:
                self._output.mux(timed[1])

    def _open(self) -> InputContainer:
        assert self._clip.container is not None
        return self._cleanup.enter_context(open_container(self._clip.container, self._clip.name))

    @property
    def _duration(self) -> Fraction:
        assert self._schedule.end is not None
        return self._schedule.frames_until(self._schedule.end) / self._schedule.rate

    def _add_all(self) -> list[Iterator[_Timed]]:
        source = self._open()
        video = source.streams[self._clip.track]
        if source.metadata.get("major_brand") == "avis":
            # An animated AVIF also holds its first frame as a still, and its alpha as a track.
            moving = [stream for stream in source.streams.video if stream.frames > 1]
            self.losses += ["transparency"] * (len(moving) > 1)
            return []
        tags = [*source.metadata, *video.metadata]
        chapters = source.chapters()
        feeds = []
        for stream in source.streams:
            # MP4 shows its chapter list as a data track too.
            lists_chapters = chapters and stream.type == "data" and stream.name == "bin_data"
            unwanted = stream.type == "audio" and not self._options.audio
            if stream is video or lists_chapters or unwanted or _is_timecode(stream):
                continue
            if self._output is not None and stream.type == "attachment" and self._kind == ".mkv":
                self._copy_of(stream)
            elif self._output is not None and (added := self._add_track(stream)):
                target, feed = added
                tags += stream.metadata
                target.metadata.update(self._kept(stream.metadata))
                if self._kind == ".mov" and stream.language in _MOV_LANGUAGES:
                    target.metadata["language"] = _MOV_LANGUAGES[stream.language]
                target.disposition = stream.disposition
                feeds.append(_addressed(feed, target))
            else:
                self.losses.append(_describe(stream))
        if self._output is not None:
            self._output.metadata.update(self._kept(source.metadata))
            self._output.streams.video[0].metadata.update(self._kept(video.metadata))
            self._add_chapters(chapters)
        elif chapters:
            self.losses.append("the chapters")
        if self._subtitles:
            feeds.append(self._cues_in_step())
        self._add_timecode()
        self.losses += dropped_tags(tags, self._output is not None, self._options.keep_metadata)
        return feeds

    def _kept(self, tags: Mapping[str, str]) -> dict[str, str]:
        return kept_tags(tags, self._options.keep_metadata)

    def _add_timecode(self) -> None:
        clip, schedule = self._clip, self._schedule
        if clip.timecode is None:
            return
        has_track = self._kind in (".mov", ".mp4")
        if self._output is None or (has_track and round(schedule.rate) > _MOST_TIMECODE_FPS):
            self.losses.append("the timecode")
            return
        start = converted(clip.timecode, clip.timecode_rate, schedule.time_map.start, schedule.rate)
        (self._output.streams.video[0] if has_track else self._output).metadata["timecode"] = start

    def _add_track(self, stream: Any) -> tuple[Any, Iterator[av.Packet]] | None:
        if stream.codec_context is None:
            return None
        if stream.type == "audio":
            return self._add_audio(stream)
        return self._add_subtitles(stream) if stream.type == "subtitle" else None

    def _packets(self, *indices: int, lead: int | None = None) -> Iterator[av.Packet]:
        """Each call has its own reader, so that no track is buffered while another catches up.

        With `lead`, packets more than that many seconds before the start may be left out.
        """
        source, start = self._open(), self._schedule.time_map.start
        if lead is not None and start > lead and can_seek(source):
            seek(source, self._clip.origin + start - lead)
        return packets(source, [source.streams[index] for index in indices])

    def _copy_of(self, stream: Any) -> Any:
        return self._output.add_stream_from_template(stream, opaque=True)

    def _add_audio(self, stream: Any) -> tuple[Any, Iterator[av.Packet]] | None:
        clip, time_map, context = self._clip, self._schedule.time_map, stream.codec_context
        if not context.sample_rate:  # Broadcasts announce tracks that they never send.
            return None
        to_the_end = self._schedule.end == clip.duration
        unchanged = time_map.keeps_speed and not time_map.start and to_the_end
        codec, kind, lossless = _codec_name(stream), self._kind, self._options.lossless
        is_pcm = codec.startswith("pcm_")
        if unchanged and codec in audio.COPIED_CODECS[kind] and (is_pcm or not self._for_editing):
            if kind not in audio.PACKED_KINDS or not audio.has_gaps(self._packets(stream.index)):
                self._note_positions(stream, context.layout.name, codec)
                return self._copy_of(stream), audio.copy_audio(
                    self._packets(stream.index), clip.origin
                )
            lossless |= not context.codec.lossy  # Filling its gaps should cost it nothing.
        if not 0 < context.channels <= layouts.MOST_CHANNELS:
            return None
        duration = self._duration
        if to_the_end and clip.audio_end is not None:
            duration = time_map.output_time(clip.audio_end)
        wants_pcm = self._for_editing or (is_pcm and kind == ".mov")
        pcm = layouts.pcm_at_depth(context) if wants_pcm else None
        lossless |= (is_pcm and kind == ".mkv") or self._is_raw  # FLAC is also quicker than AAC.
        encoding = layouts.choose_audio_encoding(context.layout, codec, kind, lossless, pcm)
        self._note_positions(stream, encoding.layout, encoding.encoder)
        encoder = audio.add_audio_encoder(self._output, encoding, context.sample_rate)
        source = self._packets(stream.index, lead=_SOUND_LEAD_SECONDS)
        return encoder, audio.retime_audio(source, clip.origin, time_map, duration, encoder)

    def _note_positions(self, stream: Any, written: str, codec: str) -> None:
        layout = stream.codec_context.layout
        if layouts.loses_positions(layout, written, codec, self._kind):
            self.losses.append(
                f"the speaker positions ({layout.name}) of audio track {stream.index}, "
                "though every channel is kept"
            )

    def _add_subtitles(self, stream: Any) -> tuple[Any, Iterator[av.Packet]] | None:
        codec = _codec_name(stream)
        if copied := codec in subtitles.COPIED_CODECS[self._kind]:
            target = self._copy_of(stream)
        elif codec in subtitles.TEXT_CODECS:
            target = subtitles.add_text_encoder(self._output, stream, self._kind)
        else:
            return None
        origin, time_map, duration = self._clip.origin, self._schedule.time_map, self._duration

        def rewrite(source: Iterator[av.Packet]) -> Iterator[av.Packet]:
            cues = source if copied else subtitles.rewrite_text(source, target)
            return subtitles.retime_cues(cues, origin, time_map, duration)

        if self._clip.indexed:
            return target, rewrite(self._packets(stream.index))
        self._subtitles[stream.index] = target, rewrite
        return target, iter(())

    def _cues_in_step(self) -> Iterator[_Timed]:
        """Read beside the video, since a track's next cue may be gigabytes further on."""
        clip, schedule = self._clip, self._schedule
        for packet in self._packets(clip.track, *self._subtitles, lead=_CUE_LEAD_SECONDS):
            if packet.stream_index != clip.track:
                target, rewrite = self._subtitles[packet.stream_index]
                yield from _addressed(rewrite(iter([packet])), target)
            elif packet.pts is not None:
                time = packet.pts * fraction(packet.time_base) - clip.origin
                time -= _CUE_LOOKAHEAD_SECONDS
                if schedule.end is not None and time > schedule.end:
                    return
                yield schedule.time_map.output_time(time), None

    def _add_chapters(self, chapters: list[Any]) -> None:
        origin, time_map = self._clip.origin, self._schedule.time_map
        retimed: list[Any] = []
        for chapter in chapters:
            time_base = fraction(chapter["time_base"])
            start, end = (chapter[edge] * time_base - origin for edge in ("start", "end"))
            if shown := time_map.interval(start, end, self._duration):
                retimed.append(
                    {
                        "id": len(retimed) + 1,
                        "start": round(shown[0] / _CHAPTER_TIME_BASE),
                        "end": round(shown[1] / _CHAPTER_TIME_BASE),
                        "time_base": _CHAPTER_TIME_BASE,
                        "metadata": self._kept(chapter["metadata"]),
                    }
                )
        self._output.set_chapters(retimed)


def _addressed(feed: Iterator[av.Packet], target: Any) -> Iterator[_Timed]:
    for packet in feed:
        time = (packet.pts or 0) * fraction(packet.time_base)
        packet.stream = target
        yield time, packet
