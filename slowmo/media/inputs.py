"""Opening any input as a clip."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path

from slowmo.errors import SlowmoError, UsageError
from slowmo.frame import measured_format
from slowmo.media.clip import Clip
from slowmo.media.read import images
from slowmo.media.read.exif import ICC_PROFILE
from slowmo.media.read.fields import check_fields
from slowmo.media.read.pipe import PipedClip
from slowmo.media.read.times import ImageSequence, Times
from slowmo.media.read.unindexed import UnindexedClip, stated_duration
from slowmo.media.read.video import VideoClip
from slowmo.media.write import y4m
from slowmo.paths import Location

IMAGE_RATE = Fraction(24)
_STILL_IMAGE_CODECS = {"png", "mjpeg", "webp", "bmp", "exr", "dpx", "ppm", "pgm"}
_LEVEL_SAMPLES = 5


@contextmanager
def open_clip(
    source: Location | Sequence[Location],
    input_fps: Fraction | None = None,
    salvage: bool = False,
    rereadable: bool = False,
    *,
    fields: str = "auto",
    times: Times = None,
    indexed: bool = True,
) -> Iterator[Clip]:
    """Open a video, an animated image, a folder or list of images, a TIFF stack, or `-` for a pipe.

    Piped y4m streams, unless `rereadable` is set; any other pipe is first stored in a file.
    Unless `indexed`, a long video may be opened from its first seconds, and is then salvaged.
    """
    check_fields(fields)
    files = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not files:
        raise UsageError("The list of images is empty: give two or more.")
    path, name, image_rate = Path(files[0]), str(files[0]), input_fps or IMAGE_RATE
    with ExitStack() as cleanup:
        if len(files) > 1:
            listed = images.ImageFiles(_checked_images(files), name, image_rate, salvage)
            yield with_levels(_timed(listed, fields, times))
            return
        if name == "-" or path.is_fifo():
            if name == "-":
                name, pipe = "The piped input", sys.stdin.buffer
            else:
                pipe = cleanup.enter_context(path.open("rb"))
            head = pipe.read(len(y4m.MAGIC))
            if head == y4m.MAGIC and not rereadable:
                yield _timed(PipedClip(head, pipe, name, salvage, fields), fields, times)
                return
            path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="slowmo-"))) / "in"
            with path.open("wb") as copy:
                copy.write(head)
                shutil.copyfileobj(pipe, copy)
        clip: Clip
        if not indexed and path.is_file() and (duration := stated_duration(path, name)):
            clip = UnindexedClip(path, name, fields, duration)
        else:
            clip = _open_path(path, name, image_rate, salvage, fields)
        yield with_levels(_timed(clip, fields, times))


def _checked_images(files: Sequence[Location]) -> list[Path]:
    paths = list(map(Path, files))
    for path in paths:
        if not path.exists():
            raise SlowmoError(f"{path} does not exist: check the path.")
        if path.suffix.lower() not in images.IMAGE_SUFFIXES or not path.is_file():
            raise UsageError(f"{path} is not an image: give only images to make one clip.")
    return paths


def _timed(clip: Clip, fields: str, times: Times) -> Clip:
    if fields in ("interlaced", "telecine") and not isinstance(clip, VideoClip | PipedClip):
        raise UsageError(f"--fields is for video, and {clip.name} holds images: leave it out.")
    if isinstance(clip, ImageSequence):
        clip.set_times(times)
    elif times is not None:
        raise UsageError(f"--times is for images, and {clip.name} has its own: leave it out.")
    return clip


def _open_path(path: Path, name: str, image_rate: Fraction, salvage: bool, fields: str) -> Clip:
    if not path.exists():
        raise SlowmoError(f"{name} does not exist: check the path.")
    try:
        if path.is_dir():
            return images.ImageFiles(images.image_files(path), name, image_rate, salvage)
        head = images.head_of(path)
    except OSError as error:
        raise SlowmoError(f"{name} can't be read ({error.strerror}): check the path.") from None
    if not head:
        raise SlowmoError(f"{name} is empty: get a whole copy.")
    if images.is_tiff(head):
        from slowmo.media.read.tiff import TiffStack  # Slow to import, and seldom needed.

        return TiffStack(path, name, image_rate, salvage)
    if images.is_animated_webp(head):
        return images.AnimatedWebP(path, name)
    named_as_image = path.suffix.lower() in images.IMAGE_SUFFIXES
    if images.is_jpeg(head) and named_as_image:
        return images.ImageFiles([path], name, image_rate, salvage)
    clip = VideoClip(path, name, salvage, fields)
    if clip.codec in _STILL_IMAGE_CODECS and named_as_image:
        return images.ImageFiles([path], name, image_rate, salvage)
    return clip


def with_levels(clip: Clip) -> Clip:
    """Deep grey and RGB data often fill little of their scale, or exceed it."""
    form = clip.info.form
    if form.bits > (12 if form.family == "yuv" else 8) and clip.duration:
        times = (clip.duration * n / _LEVEL_SAMPLES for n in range(_LEVEL_SAMPLES))
        if frames := [frame for time in times for frame in islice(clip.frames(time), 1)]:
            form = measured_format(frames)
            if ICC_PROFILE in clip.info.extras:  # A photograph, however dark.
                form = replace(form, low_range=False)
            clip.info = replace(clip.info, form=form)
    return clip
