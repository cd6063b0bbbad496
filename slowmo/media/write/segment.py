"""A stretch of the output's video in a file of its own, and copying it into the output.

A segment is a run of .npy arrays, not a video file: the packets then reach the output's own muxer
just as the encoder gave them, and the result is tagged exactly like one written in one go.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from slowmo.frame import Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.tracks.muxing import TrackOptions, Tracks
from slowmo.media.write.destination import FOLDER
from slowmo.media.write.encoding import Encoding
from slowmo.media.write.stills import image_file
from slowmo.media.writers import ImageWriter, VideoWriter, Writer, open_output

_ALPHA: Any = "matroska_block_additional"
"""VP9 keeps its alpha beside each packet."""


def _save_bytes(file: BinaryIO, data: Any) -> None:
    np.save(file, np.frombuffer(bytes(data), "uint8"))


class _PacketWriter(VideoWriter):
    def __init__(self, file: BinaryIO, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._file = file

    def _store(self, packet: av.Packet) -> None:
        np.save(self._file, np.array([packet.pts, packet.dts, packet.is_keyframe], "int64"))
        _save_bytes(self._file, packet)
        _save_bytes(self._file, packet.get_sidedata(_ALPHA) or b"")


def _next_packet(file: BinaryIO, first: int) -> av.Packet:
    pts, dts, is_keyframe = np.load(file).tolist()
    data, alpha = np.load(file), np.load(file)
    packet: av.Packet = av.Packet(data.size)
    packet.update(data)
    packet.pts, packet.dts, packet.is_keyframe = first + pts, first + dts, bool(is_keyframe)
    if alpha.size:
        side_data_type: Any = PacketSideData
        beside = side_data_type(packet_sidedata_type_from_literal(_ALPHA), alpha.size)
        beside.update(alpha)
        packet.set_sidedata(beside)
    return packet


class _FrameWriter(Writer):
    """Images as their files' bytes. GIF, y4m and TIFF as planes, to be written at the join."""

    def __init__(self, file: BinaryIO, source: StreamInfo, encoding: Encoding) -> None:
        super().__init__(source, encoding)
        self._file = file

    def _write(self, frame: Frame) -> None:
        if self.encoding.kind in (FOLDER, ".webp", ".apng"):
            _save_bytes(self._file, image_file(frame, self._converter, self.encoding))
            return
        for plane in frame.planes:
            np.save(self._file, np.ascontiguousarray(plane))


@contextmanager
def open_segment(
    path: Path, source: StreamInfo, encoding: Encoding, rate: Fraction
) -> Iterator[Writer]:
    with path.open("xb") as file:
        if not encoding.is_video:
            yield _FrameWriter(file, source, encoding)
            return
        with open_output(None, encoding) as output:
            writer = _PacketWriter(file, output, source, encoding, rate)
            writer.start(None)
            yield writer
            writer.finish()


def _copy_frame(file: BufferedReader, writer: Writer, source: StreamInfo, first: int) -> None:
    if isinstance(writer, ImageWriter):
        writer.write_encoded(np.load(file).tobytes())
    elif isinstance(writer, VideoWriter) and writer.encoding.is_video:
        writer.write_encoded(_next_packet(file, first))
    else:
        writer.write(Frame(tuple(np.load(file) for _ in range(source.plane_count)), source.form))


def append_segment(path: Path, writer: Writer, source: StreamInfo) -> None:
    first = writer.count
    with path.open("rb") as file:
        while file.peek(1):
            _copy_frame(file, writer, source, first)


def dry_run(track_options: TrackOptions, encoding: Encoding) -> tuple[list[str], bytes]:
    """Start the output in memory, so that what would fail at the join fails before any work.

    Returns the tracks that the output can't hold, and the header that all segments must share.
    """
    with ExitStack() as cleanup:
        if not encoding.is_video:
            return Tracks(track_options, encoding, None, cleanup).losses, b""
        output = cleanup.enter_context(open_output(None, encoding))
        writer = VideoWriter(output, track_options.clip.info, encoding, track_options.schedule.rate)
        losses = Tracks(track_options, encoding, output, cleanup).losses
        writer.start(None)
        writer.finish()
        return losses, writer.header
