"""Writing frames as a video file, an animated image, a folder of images or a TIFF stack."""

import io
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import av
import numpy as np

from slowmo.errors import SlowmoError
from slowmo.frame import Frame
from slowmo.media.clip import StreamInfo
from slowmo.media.filters import palettised
from slowmo.media.pixels import tag
from slowmo.media.tracks.muxing import TrackOptions, Tracks
from slowmo.media.write import y4m
from slowmo.media.write.animation import APNGMuxer, WebPMuxer
from slowmo.media.write.availability import why_unavailable
from slowmo.media.write.convert import FrameConverter
from slowmo.media.write.destination import FOLDER, Destination
from slowmo.media.write.encoding import Encoding, Request, choose_encoding
from slowmo.media.write.stills import image_file
from slowmo.paths import Location
from slowmo.timeline import TimeMap

if TYPE_CHECKING:
    from slowmo.media.write.tiff import StackFile

_MUXERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".gif": "gif"}
_PROGRESSIVE = 1
_MOST_GIF_REPEATS = 65535
_BUFFER = 1 << 20

EncodingError = av.FFmpegError
"""What a writer raises, besides `OSError`, when FFmpeg refuses something."""


class Writer(ABC):
    """Takes frames in the source's pixel format, one after another at a constant rate."""

    losses: list[str]
    """The source's tracks that this output can't hold."""

    def __init__(self, source: StreamInfo, encoding: Encoding) -> None:
        self._converter, self.encoding = FrameConverter(source, encoding), encoding
        self.count = 0

    def write(self, frame: Frame) -> None:
        self._write(frame)
        self.count += 1

    @abstractmethod
    def _write(self, frame: Frame) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Write whatever is still held back."""


class VideoWriter(Writer):
    def __init__(
        self,
        output: av.container.OutputContainer,
        source: StreamInfo,
        encoding: Encoding,
        rate: Fraction,
    ) -> None:
        super().__init__(source, encoding)
        self._output, self._rate = output, rate
        self._tracks: Tracks | None = None
        stream: Any = output.add_stream(encoding.encoder, rate, dict(encoding.options))
        self._stream, context = stream, stream.codec_context
        info = encoding.info
        context.width, context.height = info.width, info.height
        context.pix_fmt = "pal8" if encoding.codec == "gif" else encoding.pixel_format
        context.sample_aspect_ratio = info.pixel_aspect
        tag(context, info.form)
        context.thread_type, context.field_order = "AUTO", _PROGRESSIVE
        if encoding.codec.startswith("hevc") and encoding.kind != ".mkv":
            context.codec_tag = "hvc1"  # The only tag that Apple's players accept.
        if info.display_matrix:
            stream.set_display_matrix(info.display_matrix)
        if info.stereo_mode:
            stream.metadata["stereo_mode"] = info.stereo_mode

    def start(self, tracks: Tracks | None) -> None:
        self._tracks = tracks
        try:
            self._output.start_encoding()
        except av.FFmpegError as error:
            if error.filename and not error.filename.startswith("avcodec_open2"):
                raise
            info, codec = self.encoding.info, self.encoding.codec
            reason = why_unavailable(codec) or (
                f"can't encode {info.width}x{info.height} {self.encoding.pixel_format} "
                f"at {float(self._rate):g} fps"
            )
            raise SlowmoError(f"{codec} {reason}: choose another --codec.") from None

    def _encode(self, av_frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(av_frame):
            self._store(packet)

    def _store(self, packet: av.Packet) -> None:
        packet.duration = packet.duration or 1
        if self._tracks is not None:
            self._tracks.write_until((packet.pts or 0) / self._rate)
        self._output.mux(packet)

    @property
    def header(self) -> bytes:
        """What a decoder is told first. Encoders that agree on it can share one stream."""
        return bytes(self._stream.codec_context.extradata or b"")

    def write_encoded(self, packet: av.Packet) -> None:
        """Add a frame from another encoder with the same header. Its pts count frames."""
        packet.stream, packet.time_base = self._stream, 1 / self._rate
        self._store(packet)
        self.count += 1

    def _av_frame(self, frame: Frame) -> av.VideoFrame:
        return self._converter.av_frame(frame)

    def _write(self, frame: Frame) -> None:
        av_frame = self._av_frame(frame)
        av_frame.pts, av_frame.time_base = self.count, 1 / self._rate
        self._encode(av_frame)

    def finish(self) -> None:
        self._encode(None)
        if self._tracks is not None:
            self._tracks.write_until(None)


class GifWriter(VideoWriter):
    """Gives each frame its own palette, since one for the whole clip means holding it all."""

    def _av_frame(self, frame: Frame) -> av.VideoFrame:
        return palettised(super()._av_frame(frame))


class Y4mWriter(Writer):
    def __init__(
        self, file: BinaryIO, source: StreamInfo, encoding: Encoding, rate: Fraction
    ) -> None:
        super().__init__(source, encoding)
        self._file = file
        file.write(y4m.header(encoding.info, rate))

    def _write(self, frame: Frame) -> None:
        self._file.write(b"FRAME\n")
        for plane in self._converter.frame(frame).planes:
            self._file.write(np.ascontiguousarray(plane).data)
        self._file.flush()


class ImageWriter(Writer):
    """Encodes each frame on its own, as the bytes of an image file."""

    @abstractmethod
    def _store(self, image: bytes) -> None: ...

    def _write(self, frame: Frame) -> None:
        self._store(image_file(frame, self._converter, self.encoding))

    def write_encoded(self, image: bytes) -> None:
        self._store(image)
        self.count += 1


class FolderWriter(ImageWriter):
    def __init__(self, folder: Path, source: StreamInfo, encoding: Encoding) -> None:
        super().__init__(source, encoding)
        folder.mkdir()
        self._folder = folder

    def _store(self, image: bytes) -> None:
        ending = ".tif" if self.encoding.codec == "tiff" else ".png"
        (self._folder / f"{self.count:06d}{ending}").write_bytes(image)


class AnimationWriter(ImageWriter):
    def __init__(
        self, file: BinaryIO, source: StreamInfo, encoding: Encoding, rate: Fraction
    ) -> None:
        super().__init__(source, encoding)
        self._muxer = (WebPMuxer if encoding.kind == ".webp" else APNGMuxer)(
            file, encoding.info, rate
        )

    def _store(self, image: bytes) -> None:
        self._muxer.add(image, self.count)

    def finish(self) -> None:
        self._muxer.finish(self.count)


class TiffWriter(Writer):
    def __init__(self, file: StackFile, source: StreamInfo, encoding: Encoding) -> None:
        super().__init__(source, encoding)
        self._file, self._has_projection = file, bool(source.stack and source.stack.images > 1)

    def _write(self, frame: Frame) -> None:
        if self._has_projection:
            colours = frame.form.colours
            starts = range(colours, len(frame.planes), colours)
            self._file.add([frame.with_planes(frame.planes[n : n + colours]) for n in starts])
        else:
            self._file.add([self._converter.frame(frame)])

    def finish(self) -> None:
        self._file.finish(self.count)


class _Pipe:
    """Hands on each write at once, and hides that a redirected output might seek."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: bytes) -> int:
        self._file.write(data)
        self._file.flush()
        return len(data)


@contextmanager
def open_output(
    path: Path | BinaryIO | None, encoding: Encoding
) -> Iterator[av.container.OutputContainer]:
    """`path` may be a pipe. None writes to memory, and drops the result."""
    kind, plays, options = encoding.kind, encoding.info.plays, {}
    if path and kind in (".mp4", ".mov"):
        options["movflags"] = "+faststart" + "+use_metadata_tags" * encoding.keep_metadata
    if kind == ".gif" and plays:  # A GIF counts the repeats after its first play; -1 is none.
        options["loop"] = str(min(plays - 1, _MOST_GIF_REPEATS) or -1)
    target: Any = io.BytesIO()
    if isinstance(path, Path):
        target = str(path.absolute())
    elif path:
        # Packets come in order. By default, ten seconds of them would wait for the next subtitle.
        target, options["max_interleave_delta"] = _Pipe(path), "1"
        options["strict"] = "unofficial"  # For the tags of deep and 4:4:4 raw video.
    output = av.open(target, "w", _MUXERS[kind], container_options=options, buffer_size=_BUFFER)
    try:
        yield output
    except BaseException:
        with suppress(av.FFmpegError, OSError):  # A second failure must not hide the first.
            output.close()
        raise
    output.close()


@contextmanager
def open_writer(
    path: Path | None,
    source: StreamInfo,
    encoding: Encoding,
    rate: Fraction,
    track_options: TrackOptions | None = None,
    frame_count: int | None = None,
    pipe: BinaryIO | None = None,
) -> Iterator[Writer]:
    """`path` None writes to `pipe`, which by default is standard output.

    Without `track_options`, only the video is written.
    """
    with ExitStack() as cleanup:
        writer: Writer
        output = None
        if encoding.kind == ".y4m":
            stream = cleanup.enter_context(path.open("wb")) if path else pipe or sys.stdout.buffer
            writer = Y4mWriter(stream, source, encoding, rate)
        elif path is None:
            output = cleanup.enter_context(open_output(pipe or sys.stdout.buffer, encoding))
            if frame_count:  # The muxer can't go back to fill it in.
                minutes, seconds = divmod(float(frame_count / rate), 60)
                output.metadata["DURATION"] = f"{minutes // 60:.0f}:{minutes % 60:.0f}:{seconds:f}"
            writer = VideoWriter(output, source, encoding, rate)
        elif encoding.kind == FOLDER:
            writer = FolderWriter(path, source, encoding)
        elif encoding.kind == ".tif":
            from slowmo.media.write.tiff import StackFile  # Slow to import, and seldom needed.

            time_map = track_options.schedule.time_map if track_options else TimeMap()
            file = StackFile(path, encoding.info, rate, time_map, frame_count)
            cleanup.callback(file.close)
            writer = TiffWriter(file, source, encoding)
        elif encoding.kind in (".webp", ".apng"):
            writer = AnimationWriter(cleanup.enter_context(path.open("wb")), source, encoding, rate)
        else:
            output = cleanup.enter_context(open_output(path, encoding))
            writer_type = GifWriter if encoding.kind == ".gif" else VideoWriter
            writer = writer_type(output, source, encoding, rate)
        tracks = Tracks(track_options, encoding, output, cleanup) if track_options else None
        writer.losses = tracks.losses if tracks else []
        if isinstance(writer, VideoWriter):
            writer.start(tracks)
        yield writer
        writer.finish()


def save(
    output: Location,
    frames: Iterable[Frame],
    info: StreamInfo,
    rate: Fraction,
    lossless: bool = False,
    overwrite: bool = False,
) -> None:
    """Write frames alone, in the format that the name's ending picks."""
    destination = Destination.parse(output)
    encoding = choose_encoding(Request(destination.kind, lossless=lossless), info, None)
    with (
        destination.staged(overwrite) as path,
        open_writer(path, info, encoding, rate) as writer,
    ):
        for frame in frames:
            writer.write(frame)
