"""What one pass over a video file's packets shows, with no decoding."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Stream

from slowmo.media.read.demux import fraction, packets
from slowmo.timeline import broadcast_rate


class Keyframe(NamedTuple):
    pts: int
    number: int
    """Among its stream's packets."""
    position: int | None
    """In the file."""


@dataclass
class Index:
    pts: array[int] = field(default_factory=lambda: array("q"))
    """Of the packets that are shown, sorted."""
    has_pts: bool = True
    """Whether decoded frames will carry these pts; if not, they are counted."""
    keyframes: list[Keyframe] = field(default_factory=list)
    last_duration: int = 0
    """How long the last frame lasts in the time base, if the file says."""
    audio_start: Fraction | None = None
    audio_end: Fraction | None = None
    cut_short: bool = False
    durations: array[int] = field(default_factory=lambda: array("q"))

    def note_cut_short(self) -> None:
        self.cut_short = True


def scan(
    container: InputContainer, stream: av.VideoStream, file_size: int, seconds: int | None = None
) -> Index:
    """With `seconds`, only about that much of the opening."""
    index = Index()
    kind = container.format.name.split(",")[0]
    end_pts: dict[Stream, int] = {}
    number = last_byte = 0
    latest: int | None = None
    for packet in packets(container, list(container.streams), index.note_cut_short):
        owner = container.streams[packet.stream_index]
        if packet.pts is not None:
            end = packet.pts + (packet.duration or 0)
            end_pts[owner] = max(end, end_pts.get(owner, end))
            if owner.type == "audio" and index.audio_start is None:
                index.audio_start = max(packet.pts, 0) * fraction(packet.time_base)
        if owner is not stream:
            continue
        # Joining transport streams upsets their counters, which flags healthy packets.
        index.cut_short |= packet.is_corrupt and kind != "mpegts"
        index.has_pts &= packet.pts is not None and kind != "avi"
        # AVI has no times to show frames at, and marks a dropped one by a gap in decoding order.
        pts = (packet.dts if kind == "avi" else packet.pts) or 0
        # Only where no later packet is shown earlier, or the last pts would have gaps.
        leads = latest is not None and pts > latest and len(index.pts) > 1
        if seconds and leads and (pts - index.pts[0]) * fraction(stream.time_base) > seconds:
            index.pts = array("q", sorted(index.pts))
            return index
        if packet.is_keyframe:
            index.keyframes.append(Keyframe(pts, number, packet.pos))
        if not packet.is_discard:
            index.pts.append(pts)
            index.durations.append(packet.duration or 0)
            if latest is None or pts >= latest:
                latest, index.last_duration = pts, packet.duration or 0
        number, last_byte = number + 1, (packet.pos or 0) + packet.size

    if not index.has_pts:
        index.keyframes, index.last_duration = [], 0
        if kind != "avi":
            _generate_pts(index, stream)
    index.pts = array("q", sorted(index.pts))
    ends = {track: end * fraction(track.time_base) for track, end in end_pts.items()}
    index.audio_end = max((e for track, e in ends.items() if track.type == "audio"), default=None)
    if kind == "yuv4mpegpipe":
        index.cut_short |= last_byte < file_size
    elif kind == "mov":
        entries = stream.index_entries
        index.cut_short |= len(entries) > 0 and entries[len(entries) - 1].pos >= file_size
        if stream.duration and latest is not None:
            # With reordered frames a packet's own duration belongs to another frame.
            index.last_duration = (stream.start_time or 0) + stream.duration - latest
    elif kind in ("flv", "mxf", "asf") and container.duration and ends:
        index.cut_short |= Fraction(container.duration, av.time_base) - max(ends.values()) > 1
    return index


def _generate_pts(index: Index, stream: av.VideoStream) -> None:
    """For raw streams, which have no pts, and MPEG files, in which only some frames have one."""
    step = 1 / ((fraction(stream.guessed_rate) or 25) * fraction(stream.time_base))
    start = stream.start_time or 0
    lengths = Counter(index.durations).most_common(2)
    (short, shorts), (long, longs) = min(lengths, default=(0, 0)), max(lengths, default=(0, 0))
    if 1.4 * short < long < 1.6 * short and min(shorts, longs) > 0.4 * len(index.pts):
        step = Fraction(sum(index.durations), len(index.pts))  # Soft telecine.
        film = 1 / (broadcast_rate(24) * fraction(stream.time_base))
        step = film if abs(step - film) * len(index.pts) < film else step
    index.pts = array("q", (start + round(n * step) for n in range(len(index.pts))))
