"""Opening a media file so that it can open nothing else, and reading its packets."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.container import InputContainer
from av.stream import Discard, Stream

from slowmo.errors import SlowmoError

VIDEO_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,yuv4mpegpipe,gif,apng,flv,asf,ogg,mxf,nut,dv,ivf,obu,"
    "h264,hevc,m4v,rm"
)
IMAGE_FORMATS = (
    "png_pipe,jpeg_pipe,webp_pipe,bmp_pipe,exr_pipe,dpx_pipe,ppm_pipe,pgm_pipe,tiff_pipe"
)
# Both lists are needed: playlists are recognised by content, and name other files and URLs.
_SANDBOX = {
    "format_whitelist": f"{VIDEO_FORMATS},{IMAGE_FORMATS},image2",
    "protocol_whitelist": "file",
    "pattern_type": "none",
}
# Only the image reader knows that last option, and av warns for all the others.
warnings.filterwarnings("ignore", ".*did not use these options.*pattern_type")
_RESTARTING_FORMATS = ("mpegts", "mpeg")
_LONGEST_BROADCAST_GAP_SECONDS = 10


def open_container(source: Path | BinaryIO, name: str) -> InputContainer:
    # An absolute path is never taken for a protocol.
    target = str(source.absolute()) if isinstance(source, Path) else source
    options = _SANDBOX if isinstance(source, Path) else {**_SANDBOX, "protocol_whitelist": "none"}
    try:
        return av.open(target, "r", container_options=options)
    except av.FFmpegError:
        raise SlowmoError(
            f"{name} is not a video or image that can be read (text and playlists are not, and "
            "the file may be damaged): check that it plays."
        ) from None


def fraction(value: Any) -> Fraction:
    """One of av's rationals; unset is 0."""
    return Fraction(value.numerator, value.denominator) if value else Fraction(0)


def can_seek(container: InputContainer) -> bool:
    """Whether every packet has its own time, which is the same however it was reached."""
    return container.format.name.split(",")[0] in ("mov", "matroska")


def seek(container: InputContainer, time: Fraction) -> None:
    """To a keyframe at or before this time on the container's clock, if there is one."""
    with suppress(av.FFmpegError):
        container.seek(int(time * av.time_base))


def _demuxed(
    container: InputContainer, streams: Iterable[Stream], on_damage: Callable[[], None] | None
) -> Iterator[av.Packet]:
    try:
        yield from (packet for packet in container.demux(*streams) if packet.size)
    except av.InvalidDataError, av.PatchWelcomeError:  # Noise can pass for a rare feature.
        if on_damage:
            on_damage()
    except IndexError:  # At the end, av tries to flush any stream that appeared along the way.
        return


def packets(
    container: InputContainer,
    streams: Sequence[Stream],
    on_damage: Callable[[], None] | None = None,
) -> Iterator[av.Packet]:
    """The streams' packets, with time running on where joined broadcast files restart it.

    They end where the container can't be followed any further, after a call to `on_damage`.
    """
    if container.format.name not in _RESTARTING_FORMATS:
        for stream in set(container.streams) - set(streams):
            stream.discard = Discard.all
        yield from _demuxed(container, streams, on_damage)
        return
    # Every reader follows the same streams, so that all agree on the shifts.
    followed = {*streams, *container.streams.video, *container.streams.audio}
    shifts = [0]
    part: dict[int, int] = {}
    expected: dict[int, int] = {}
    for packet in _demuxed(container, followed, on_damage):
        index = packet.stream_index
        part.setdefault(index, len(shifts) - 1)
        if container.streams[index].type == "subtitle":  # Too sparse to tell gaps from restarts.
            part[index] = len(shifts) - 1
        elif packet.dts is not None:
            jump = packet.dts + shifts[part[index]] - expected.get(index, packet.dts + shifts[-1])
            restarted = jump < -2 * (packet.duration or 1 / packet.time_base / 10)
            if restarted or jump * packet.time_base > _LONGEST_BROADCAST_GAP_SECONDS:
                part[index] += 1
                if part[index] == len(shifts):
                    shifts.append(shifts[-1] - jump)
            expected[index] = packet.dts + shifts[part[index]] + (packet.duration or 0)
        if packet.dts is not None:
            packet.dts += shifts[part[index]]
        if packet.pts is not None:
            packet.pts += shifts[part[index]]
        if packet.stream in streams:
            yield packet
