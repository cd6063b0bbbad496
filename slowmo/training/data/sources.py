"""Finding the clips under some paths, and reading as much of each as a memory budget allows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from slowmo.errors import SlowmoError
from slowmo.frame import Frame, PixelFormat
from slowmo.media.clip import Clip, StreamInfo
from slowmo.media.read.folders import walk
from slowmo.render.options import Number, parse_rate
from slowmo.render.view import rgb_view
from slowmo.timeline import ZERO

Size = tuple[int, int]
"""Height, then width."""

ARRAY_SUFFIX = ".npy"
FEWEST_FRAMES = 9
"""A smaller share of a long clip is not worth reading."""


class ArrayClip(Clip):
    """A NumPy file of T x H x W x 3 uint8, mapped into memory. It needs no decoder."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        try:
            self.array = np.load(path, mmap_mode="c")
            count, height, width, colours = self.array.shape
        except OSError as error:
            raise SlowmoError(f"{path} can't be read ({error.strerror}): check the path.") from None
        except ValueError, EOFError, AttributeError:
            colours = 0
        if colours != 3 or self.array.dtype != "uint8" or not self.array.size:
            raise SlowmoError(f"{path} is not a clip: save frames as T x H x W x 3 uint8.")
        self.name, self.rate, self.duration = str(path), rate, count / rate
        self.info = StreamInfo(width, height, PixelFormat())

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        for number in range(int(start * self.rate), len(self.array)):
            yield Frame.from_array(self.array[number], number / self.rate, 1 / self.rate)


def _open(path: Path, rate: Fraction, cleanup: ExitStack) -> Clip:
    if path.suffix == ARRAY_SUFFIX:
        return ArrayClip(path, rate)
    from slowmo.media.inputs import open_clip  # Here, so that arrays need no av.

    return cleanup.enter_context(open_clip(path, rate, rereadable=True))


def _search(
    root: Path, rate: Fraction, cleanup: ExitStack, warn: Callable[[str], None]
) -> Iterator[Clip]:
    for folder, _, files in walk(root):
        paths = [file for file in files if file.suffix == ARRAY_SUFFIX]
        if files and not paths:
            from slowmo.media.read.images import image_files

            images = image_files(folder)
            paths = [folder] * (len(images) > 2) + sorted(set(files) - set(images))
        for path in paths:
            try:
                yield _open(path, rate, cleanup)
            except SlowmoError as error:
                warn(f"Skipped: {error}")


@contextmanager
def open_clips(
    paths: Sequence[Path], input_fps: Number | None, warn: Callable[[str], None]
) -> Iterator[list[Clip]]:
    """Each path's clip, or a folder's clips. What a folder holds besides is skipped."""
    rate = parse_rate(24 if input_fps is None else input_fps, "--input-fps")
    with ExitStack() as cleanup:
        clips: list[Clip] = []
        for path in paths:
            if not path.is_dir():
                clips.append(_open(path, rate, cleanup))
            elif found := list(_search(path, rate, cleanup, warn)):
                clips += found
            else:
                raise SlowmoError(f"{path} holds no videos or images: give a path that does.")
        yield clips


def length_of(clip: Clip) -> int:
    return round((clip.duration or 0) * clip.rate)


def allot(lengths: Sequence[int], costs: Sequence[float], budget: float) -> list[int]:
    """How many frames to take of each clip: equal shares, of which short clips leave the rest."""
    counts = [0] * len(lengths)
    order = sorted(range(len(lengths)), key=lambda index: lengths[index] * costs[index])
    for done, index in enumerate(order):
        count = min(lengths[index], int(budget / (len(order) - done) / costs[index]))
        if count >= min(lengths[index], FEWEST_FRAMES):
            counts[index] = count
            budget -= count * costs[index]
    return counts


def excerpts(clip: Clip, count: int, longest: int) -> Iterator[Iterator[Frame]]:
    """At most `count` frames: the whole clip, or stretches of up to `longest` spread over it."""
    length = length_of(clip)
    if count >= length:
        yield islice(clip, count)
        return
    parts = -(-count // longest)
    for part in range(parts):
        each = count // parts
        first = (length * part + (length - each * parts) // 2) // parts
        # Where the rate varies, a count alone could run on into the next stretch.
        end = (first + each) / clip.rate
        frames = islice(clip.frames(first / clip.rate), each)
        yield takewhile(lambda frame: frame.time < end, frames)  # noqa: B023


def as_bytes(frame: Frame, size: Size) -> Tensor:
    """The picture in which a network looks for motion, as H x W x 3 uint8."""
    return rgb_view(frame, size).mul_(255).round_().to(torch.uint8).permute(1, 2, 0)
