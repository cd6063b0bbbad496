"""Reading pictures that are not in a video: folders, TIFF stacks and animated WebP."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import av
import numpy as np

from slowmo.errors import SlowmoError
from slowmo.frame import UNSPECIFIED, Form, Frame
from slowmo.media.clip import Clip, Picture, check_same_size, check_size, reading_image
from slowmo.media.demux import open_container
from slowmo.media.pixels import BT601, Converter, to_av
from slowmo.media.sidedata import picture_of
from slowmo.timeline import ZERO, Clock

IMAGE_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp"),
    *(".bmp", ".exr", ".dpx", ".ppm", ".pgm"),
}
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WEBP_ANIMATION_FLAG = 0x02


def is_tiff(head: bytes) -> bool:
    return head.startswith(_TIFF_MAGIC)


def is_animated_webp(head: bytes) -> bool:
    return head[8:16] == b"WEBPVP8X" and len(head) > 20 and bool(head[20] & _WEBP_ANIMATION_FLAG)


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], path.name


def image_files(folder: Path) -> list[Path]:
    """A folder's images in natural order, without hidden files and whatever else is there."""
    files = (
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    )
    return sorted(files, key=_natural_order)


def _widest(forms: Sequence[Form]) -> Form:
    """One form that holds them all; an optimiser may have saved some frames as grey or opaque."""
    if len(set(forms)) == 1:
        return forms[0]
    return replace(
        forms[0],
        family="grey" if all(form.family == "grey" for form in forms) else "rgb",
        bits=next(bits for bits in (8, 16, 32) if all(form.bits <= bits for form in forms)),
        alpha=any(form.alpha for form in forms),
        subsampling=(1, 1),
        full_range=True,
        matrix=UNSPECIFIED,
    )


def _tiff_image(path: Path) -> Frame | None:
    if not is_tiff(head_of(path)):
        return None
    from slowmo.media.tiff import first_page  # Slow to import, and seldom needed.

    return first_page(path)


def _decode_image(path: Path) -> av.VideoFrame:
    with reading_image(path), open_container(path, str(path)) as container:
        context = container.streams.video[0].codec_context
        check_size(str(path), context.width, context.height)
        context.options = {"err_detect": "explode"}
        return next(container.decode(video=0))


def _describe(path: Path) -> Picture:
    if frame := _tiff_image(path):
        return Picture(frame.width, frame.height, frame.form)
    image = _decode_image(path)
    picture = picture_of(image)
    form = picture.form
    if form.family == "yuv":  # JPEG and WebP use BT.601 at every size.
        form = replace(form, matrix=BT601)
    if image.format.has_palette:
        form = replace(form, alpha=bool(image.to_ndarray(format="rgba")[..., 3].min() < 255))
    return replace(picture, form=form)


class ImageFiles(Clip):
    """One frame in each file."""

    def __init__(self, files: Sequence[Path], name: str, rate: Fraction, salvage: bool) -> None:
        self.name, self.rate = name, rate
        self._files: dict[int, Path] = {}
        pictures: list[Picture] = []
        for number, path in enumerate(files):
            try:
                pictures.append(_describe(path))
            except SlowmoError:
                if not salvage:
                    raise
                self.damage = "has damaged images"
                continue
            check_same_size(str(path), pictures[0], pictures[-1].width, pictures[-1].height)
            self._files[number] = path
        if not pictures:
            raise SlowmoError(
                f"{name} has no image that can be read: give PNG, JPEG or TIFF files."
            )
        self.picture = replace(pictures[0], form=_widest([picture.form for picture in pictures]))
        self._count = len(files)
        self.duration = len(files) / rate
        self._all_files = list(files)

    @property
    def files(self) -> list[Path]:
        return self._all_files

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        form = self.picture.form
        converter = Converter(form, self.picture.width, self.picture.height)
        numbers = [*self._files, self._count]
        for (number, path), following in zip(self._files.items(), numbers[1:], strict=True):
            if following / self.rate <= start:
                continue
            if frame := _tiff_image(path):
                same = replace(frame.form, levels=form.levels) == form
                planes = frame.planes if same else converter.planes(to_av(frame))
            else:
                planes = converter.planes(_decode_image(path))
            yield Frame(planes, form, number / self.rate, (following - number) / self.rate)


class AnimatedWebP(Clip):
    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path
        delays = []
        for array, milliseconds in self._pages():
            delays.append(milliseconds)
            frame = Frame.from_array(array)
        self.picture = Picture(frame.width, frame.height, frame.form)
        stamps = [0, *accumulate(delays[:-1])]
        claimed_rate = Fraction(1000, delays[0])
        self._clock = Clock.from_stamps(stamps, Fraction(1, 1000), claimed_rate, delays[-1])
        self.rate, self.duration = self._clock.rate, self._clock.end
        self.variable_rate = not self._clock.constant

    def _pages(self) -> Iterator[tuple[np.ndarray, int]]:
        import imageio.v3 as imageio

        with (
            reading_image(self._path),
            self._path.open("rb") as handle,
            imageio.imopen(handle, "r", plugin="pillow") as file,
        ):
            for number, array in enumerate(file.iter()):
                # Browsers show a frame with no delay for a tenth of a second.
                yield array, file.metadata(index=number).get("duration") or 100

    def frames(self, start: Fraction = ZERO) -> Iterator[Frame]:
        for number, (array, _) in enumerate(self._pages()):
            time, end = self._clock.time(number), self._clock.time(number + 1)
            if end > start:
                yield Frame.from_array(array, time, end - time)
